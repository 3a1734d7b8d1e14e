/** Compute classes under the real scheduler, where the first prediction of a node is wrong or too cautious. */
import assert from "node:assert/strict";
import type { V1Node, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { ignoring, type KubeObject } from "../../sdk/kubernetes/client.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { withSession } from "../../sdk/runner.js";
import { applyClass } from "../../sdk/runtime/class/operations.js";
import type { ClassStatus } from "../../sdk/runtime/class/resource.js";
import { printing, runManager } from "../../sdk/runtime/run/manager.js";
import type { Machines, Owner } from "../../sdk/runtime/ports.js";
import type { Cloud } from "../../sdk/spec/cloud.js";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import { Annotation, Label } from "../../sdk/spec/names.js";
import { defer } from "../support/cleanup.js";
import { testSandbox } from "../support/sandbox.js";
import { ZONES } from "../support/stack.js";
import { watchUntil } from "../support/waiting.js";
import { follow } from "../support/watcher.js";
import { type AppOptions, workloads } from "../support/workloads.js";
import { HOSTNAME, selectorOf } from "./support.js";

const ASKING = {
  nodeSelector: { [Label.computeClass]: "batch" },
  tolerations: [{ key: Label.computeClass, value: "batch" }],
};
const FOUR = [{ machineType: "n2-standard-4" }];

/** A class with its controller running in this process. `changeDriver` alters what the driver knows. */
async function fieldClass(given: Partial<ClassInput>, changeDriver = (machines: Machines) => machines) {
  const sandbox = await testSandbox();
  const { client, kubeconfig, cloud } = sandbox;
  const apps = workloads(client);
  const input: ClassInput = {
    ...{ name: "batch", cloud, nodeLocations: ZONES.slice(0, 1), nodePoolAutoCreation: { enabled: true } },
    ...{ whenUnsatisfiable: "DoNotScaleUp", health: { stableFor: "1s" }, limits: { cores: 32 }, ...given },
  };
  const earlier = (await sandbox.history()).length;
  const stopping = new AbortController();
  const running = withSession("controller", { kubeconfig, signal: stopping.signal }, async (own) => {
    const machines = async (cloud: Cloud, owner: Owner) => changeDriver(await own.machines(cloud, owner));
    const session = { ...own, machines };
    await applyClass(session, input, { owner: "test" });
    await runManager(
      session,
      printing(session, () => {}, assert.fail),
    );
  });
  defer(() => {
    stopping.abort();
    return running;
  });

  const untilStatus = <T>(check: (status: ClassStatus) => T) =>
    watchUntil(
      client,
      pathOf("computeclasses"),
      {},
      ([doc]: (KubeObject & { status?: ClassStatus })[]) => doc?.status && check(doc.status),
    );
  const untilNodes = (count: number) =>
    watchUntil(client, pathOf("nodes"), {}, (nodes: V1Node[]) => nodes.length === count);
  await withSession("test", { kubeconfig }, ({ cluster }) => cluster.install());
  await untilStatus(Boolean);
  return {
    sandbox,
    client,
    apps,
    untilStatus,
    untilNodes,
    deploy: (name: string, options: AppOptions) =>
      apps.deploy(name, { ...options, spec: { ...ASKING, ...options.spec } }),
    bought: async () => new Set((await sandbox.history()).slice(earlier).map(({ name }) => name)).size,

    async create(path: string, object: { metadata: { name: string }; spec: object }) {
      await client.post(path, object);
      defer(() => client.delete(`${path}/${object.metadata.name}`).catch(ignoring(404)));
    },

    /** Dates each node's mark back, once the controller has set it, so that no test waits out the delay. */
    async skipDelay(count: number) {
      const isMarked = ({ metadata }: V1Node) => metadata?.annotations?.[Annotation.underusedSince];
      const nodes = await watchUntil(
        client,
        pathOf("nodes"),
        {},
        (all: V1Node[]) => all.filter(isMarked).length === count && all,
      );
      const annotations = { [Annotation.underusedSince]: new Date(0).toISOString().replace("1970", "2020") };
      for (const { metadata } of nodes || [])
        await client.patch(pathOf("nodes", { name: metadata?.name }), { metadata: { annotations } });
    },
  };
}

describe("a class whose first prediction is wrong", () => {
  it("buys a larger node once a LimitRange has made its DaemonSet's pod larger than the template", async () => {
    const batch = await fieldClass({ priorities: [{ machineFamily: "n2", minCores: 4 }] });
    const limits = [{ type: "Container", defaultRequest: { cpu: "1" } }];
    await batch.create("/api/v1/namespaces/default/limitranges", { metadata: { name: "defaults" }, spec: { limits } });
    const containers = [{ name: "agent", image: "agent" }];
    await batch.apps.daemonSet("agent", { spec: { ...ASKING, containers, priorityClassName: "system-node-critical" } });
    await batch.deploy("big", { replicas: 1, requests: { cpu: "3500m" }, wait: false });
    await batch.apps.ready("agent", 2);
    await batch.apps.ready("big", 1);
    await batch.untilStatus(({ phase, nodes }) => phase === "Ready" && nodes === 2);
    assert.equal(await batch.bought(), 2);
  });

  it("stops after one node that has joined with a taint which the pod does not tolerate", async () => {
    const batch = await fieldClass({ priorities: [{ machineFamily: "n2" }], nodeConfig: { image: "gpu-taint" } });
    await batch.deploy("app", { replicas: 1, wait: false });
    await batch.untilStatus(({ phase, message }) => phase === "Ready" && message.includes("does not tolerate"));
    assert.equal(await batch.bought(), 1);
  });

  it("buys a node for a pod that requests ephemeral storage", async () => {
    const batch = await fieldClass({ priorities: [{ machineFamily: "n2", storage: { bootDiskSize: 200 } }] });
    await batch.deploy("trial", { replicas: 1, requests: { "ephemeral-storage": "500Mi" } });
    assert.equal(await batch.bought(), 1);
  });

  it("buys a node for a disk that is tied to the CSI driver's zone label, from zero and beside a full node", async () => {
    const batch = await fieldClass({ priorities: FOUR });
    const key = "topology.gke.io/zone";
    const labelled = new Set<string | undefined>();
    await follow<V1Node>(batch.client, pathOf("nodes"), undefined, (nodes) => {
      for (const { metadata: { name } = {} } of nodes.filter(({ metadata }) => !labelled.has(metadata?.name))) {
        labelled.add(name);
        void batch.client
          .patch(pathOf("nodes", { name }), { metadata: { labels: { [key]: ZONES[0] } } })
          .catch(ignoring(404));
      }
    });
    for (const name of ["first", "second"]) {
      const nodeSelectorTerms = [{ matchExpressions: [{ key, operator: "In", values: ZONES.slice(0, 1) }] }];
      const disk = {
        csi: { driver: "pd.csi.storage.gke.io", volumeHandle: name },
        nodeAffinity: { required: { nodeSelectorTerms } },
      };
      const volumes = [await batch.apps.boundVolume(name, disk)];
      await batch.deploy(name, { replicas: 1, requests: { cpu: "3" }, spec: { volumes } });
    }
    assert.equal(await batch.bought(), 2);
  });

  it("scales from zero with a type that the cloud sells and the catalogue lacks", async () => {
    const forgetful = (machines: Machines) => ({
      ...machines,
      catalogue: machines.catalogue && { ...machines.catalogue, shapeOf: () => undefined },
    });
    const batch = await fieldClass({ priorities: FOUR }, forgetful);
    await batch.deploy("app", { replicas: 1 });
    assert.equal(await batch.bought(), 1);
  });

  it("buys a node for a pod that another scheduler has marked unschedulable", async () => {
    const batch = await fieldClass({ priorities: FOUR });
    await batch.apps.barePod("executor", { spec: { ...ASKING, schedulerName: "volcano" } });
    const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }];
    await batch.client.patch(`${pathOf("pods", { namespace: "default", name: "executor" })}/status`, {
      status: { conditions },
    });
    await batch.untilStatus(({ phase, nodes }) => phase === "Ready" && nodes === 1);
    assert.equal(await batch.bought(), 1);
  });

  it("keeps a new node that pods have filled before a DaemonSet's pod could be scheduled", async () => {
    const batch = await fieldClass({ priorities: FOUR, health: { stableFor: "5s" } });
    await batch.deploy("app", { replicas: 1, requests: { cpu: "3800m" } });
    await batch.apps.daemonSet("agent", { requests: { cpu: "500m" }, spec: ASKING });
    await batch.untilStatus(({ phase, nodes }) => phase === "Ready" && nodes === 1);
  });

  it("buys none for a pod whose claim is missing", async () => {
    // In a cluster with no node at all, the scheduler says only that.
    const batch = await fieldClass({ priorities: [{ machineFamily: "n2" }], minimumCapacity: { targetNodeCount: 1 } });
    await batch.untilNodes(1);
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "misspelt" } }];
    await batch.deploy("app", { replicas: 1, requests: { cpu: "6" }, spec: { volumes }, wait: false });
    await batch.untilStatus(({ message }) => message.includes("No node would help"));
    assert.equal(await batch.bought(), 1);
  });
});

describe("three nodes with one small pod each", () => {
  const spread = (whenUnsatisfiable: string) => ({
    topologySpreadConstraints: [
      { maxSkew: 1, topologyKey: HOSTNAME, whenUnsatisfiable, labelSelector: selectorOf("small") },
    ],
  });
  const cases: Record<string, Partial<V1PodSpec>> = {
    "under a hard spread over hostnames": spread("DoNotSchedule"),
    "with an emptyDir": { ...spread("ScheduleAnyway"), volumes: [{ name: "proxy-data", emptyDir: {} }] },
  };
  for (const [what, spec] of Object.entries(cases)) {
    it(`shrink to one ${what}, with no pod unschedulable and no machine bought`, async () => {
      const batch = await fieldClass({ priorities: FOUR });
      await batch.deploy("filler", { replicas: 3, requests: { cpu: "3" } });
      await batch.deploy("small", { replicas: 3, spec });
      const refused: V1Pod[] = [];
      await follow<V1Pod>(batch.client, pathOf("pods"), "app=small", (pods) => {
        refused.push(
          ...pods.filter(({ status }) => status?.conditions?.some(({ reason }) => reason === "Unschedulable")),
        );
      });
      await batch.client.delete(pathOf("deployments", { namespace: "default", name: "filler" }));
      await batch.skipDelay(3);
      await batch.untilNodes(1);
      await batch.apps.ready("small", 3);
      assert.deepEqual([refused.length, await batch.bought()], [0, 3]);
    });
  }
});
