import assert from "node:assert/strict";
import type { V1Pod, V1PodSpec } from "@kubernetes/client-node";
import * as fc from "fast-check";
import { Packing } from "../../sdk/engine/scheduling/fit.js";
import { toPod } from "../../sdk/kubernetes/convert/workloads.js";
import { connect } from "../../sdk/kubernetes/index.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { Label } from "../../sdk/spec/names.js";
import { addMachine, realRig, RIG_FOLDER } from "../real/rig/rig.js";
import { defer } from "../support/cleanup.js";
import { testSandbox } from "../support/sandbox.js";
import { Changes, watchUntil } from "../support/waiting.js";

const SEED = Number(process.env.FIT_SEED ?? 1);
const [NODES, PODS] = RIG_FOLDER ? [5, 150] : [12, 250];

const oneOf = fc.constantFrom;
const sometimes = <T>(value: fc.Arbitrary<T>, oneIn = 4) =>
  fc.oneof({ arbitrary: value, weight: 1 }, { arbitrary: fc.constant(undefined), weight: oneIn - 1 });
const few = <T>(value: fc.Arbitrary<T>) => fc.array(value, { minLength: 1, maxLength: 2 });

const app = oneOf("a", "b", "c", "d", "e", "f");
const disk = oneOf("ssd", "hdd");
const team = oneOf("red", "blue");
const topologyKey = oneOf(Label.zone, Label.hostname, "disk");

const nodes = fc.record({
  labels: fc.record({ [Label.zone]: oneOf("a", "b", "c"), disk: sometimes(disk, 2), tier: oneOf("1", "2", "3") }),
  taint: sometimes(
    fc.record({ key: oneOf("team"), value: team, effect: oneOf("NoSchedule", "NoExecute", "PreferNoSchedule") }),
    2,
  ),
  room: fc.record({
    cpu: oneOf("1930m", "4", "8"),
    memory: oneOf("4Gi", "8e9", "16Gi"),
    pods: oneOf("8", "110"),
    "nvidia.com/gpu": sometimes(oneOf("2")),
  }),
});

const requirement = fc.oneof(
  fc.record({ key: oneOf("disk"), operator: oneOf("In", "NotIn"), values: few(disk) }),
  fc.record({ key: oneOf("disk"), operator: oneOf("Exists", "DoesNotExist") }),
  fc.record({ key: oneOf("tier"), operator: oneOf("Gt", "Lt"), values: fc.tuple(oneOf("2")) }),
);
const labelSelector = fc.record({ matchLabels: fc.record({ app }) });
const required = <T>(value: fc.Arbitrary<T>, oneIn?: number) =>
  sometimes(fc.record({ requiredDuringSchedulingIgnoredDuringExecution: value }), oneIn);
const podTerms = few(fc.record({ labelSelector, topologyKey }));

const container = (name: string, more = {}) =>
  fc.record({
    name: oneOf(name),
    image: oneOf("app"),
    resources: fc.record({
      requests: fc.record({ cpu: oneOf("0", "50m", "0.2", "700m"), memory: oneOf("0", "100M", "256Mi", "1.5Gi") }),
      limits: sometimes(fc.constant({ "nvidia.com/gpu": "1" }), 20),
    }),
    ...more,
  });
const ports = sometimes(
  fc.tuple(fc.record({ containerPort: oneOf(80), hostPort: oneOf(80, 81), protocol: oneOf("TCP", "UDP") })),
  6,
);

const pods = fc.record({
  app,
  pick: fc.nat(),
  spec: fc.record({
    containers: fc.tuple(container("main", { ports })),
    initContainers: sometimes(
      fc.tuple(...["first", "second"].map((name) => container(name, { restartPolicy: sometimes(oneOf("Always"), 2) }))),
    ),
    nodeSelector: sometimes(fc.record({ disk }), 6),
    tolerations: sometimes(
      few(
        fc.oneof(
          fc.record({ key: oneOf("team"), value: team, effect: sometimes(oneOf("NoSchedule", "NoExecute"), 2) }),
          fc.record({ key: sometimes(oneOf("team"), 2), operator: oneOf("Exists") }),
        ),
      ),
      2,
    ),
    affinity: fc.record({
      nodeAffinity: required(fc.record({ nodeSelectorTerms: few(fc.record({ matchExpressions: few(requirement) })) })),
      podAffinity: required(podTerms, 6),
      podAntiAffinity: required(podTerms, 10),
    }),
    topologySpreadConstraints: sometimes(
      fc.tuple(
        fc.record({
          labelSelector,
          topologyKey,
          maxSkew: oneOf(1, 2),
          whenUnsatisfiable: oneOf("DoNotSchedule"),
          minDomains: sometimes(oneOf(2, 4)),
          nodeAffinityPolicy: oneOf("Honor", "Ignore"),
          nodeTaintsPolicy: oneOf("Honor", "Ignore"),
        }),
      ),
      3,
    ),
  }),
});

/** A resource that one node alone has pins a pod there. A selector would also change the domains of its spread. */
const pinOf = (node: string) => `example.com/${node}`;
const pinned = (node: string, { containers = [], ...spec }: Partial<V1PodSpec>) => ({
  ...spec,
  containers: [...containers, { name: "pin", image: "app", resources: { limits: { [pinOf(node)]: "1" } } }],
});

describe("fit, against the real scheduler", () => {
  it("says yes only where the scheduler binds the pod, and where its kubelet, if real, admits it", async () => {
    const rig = RIG_FOLDER ? await realRig() : undefined;
    const { client, kubeconfig } = rig ?? (await testSandbox());
    const cluster = connect({ kubeconfig });
    defer(cluster.close);
    const changes = new Changes();
    const { view } = await cluster.watch(changes.notify);
    const path = pathOf("pods", { namespace: "default" });
    const create = async (body: object, dryRun?: "All") =>
      toPod(await client.request<V1Pod>("POST", path, { body, query: { dryRun } }));
    const sample = async <T>(values: fc.Arbitrary<T>, numRuns: number) =>
      (await fc.sample(fc.noBias(values), { seed: SEED, numRuns })).entries();

    const joining = [...(await sample(nodes, NODES))].map(async ([index, { labels, taint, room }]) => {
      const name = `node-${index}`;
      const allocatable = { ...room, [pinOf(name)]: "1000" };
      const metadata = { name, labels: { ...labels, [Label.hostname]: name } };
      const spec = { taints: taint ? [taint] : [] };
      if (rig) {
        // A real node has the room that its kubelet reports.
        await addMachine(rig, name);
        await client.patch(pathOf("nodes", { name }), { metadata, spec });
        await client.patch(`${pathOf("nodes", { name })}/status`, { status: { capacity: { [pinOf(name)]: "1000" } } });
      } else {
        const status = { capacity: allocatable, allocatable, conditions: [{ type: "Ready", status: "True" }] };
        await client.post(pathOf("nodes"), { metadata, spec, status });
      }
      // Once this is bound, the scheduler has seen the node lose the taint that it was born with.
      const tolerations = [{ key: "team", operator: "Exists" }];
      const { uid } = await create({ metadata: { name }, spec: pinned(name, { tolerations }) });
      await changes.until(() => view.pods.get(uid)?.node);
    });
    await Promise.all(joining);

    const misfits = new Set<string | undefined>();
    let bound = 0;
    for (const [index, { app, pick, spec }] of await sample(pods, PODS)) {
      const metadata = { name: `pod-${index}`, labels: { app } };
      const pod = await create({ metadata, spec }, "All");
      const packing = new Packing(view);
      const all = view.nodes.all().sort((a, b) => a.name.localeCompare(b.name));
      for (const node of all) misfits.add(packing.misfit(pod, node));
      const fitting = all.filter((node) => !packing.misfit(pod, node));
      const node = fitting[pick % fitting.length]?.name;
      if (!node) continue;

      const { uid } = await create({ metadata, spec: pinned(node, spec as V1PodSpec) });
      await changes.until(() => view.pods.get(uid)?.node ?? view.pods.get(uid)?.unschedulable);
      if (view.pods.get(uid)?.node !== node) {
        const { status } = await client.get<V1Pod>(`${path}/${metadata.name}`);
        assert.fail(`FIT_SEED=${SEED}, ${node}: ${status?.conditions?.[0]?.message}\n${JSON.stringify({ app, spec })}`);
      }
      if (rig) {
        const isJudged = ([it]: V1Pod[]) => (it?.status?.startTime || it?.status?.phase === "Failed") && it;
        const { status } = await watchUntil(
          client,
          path,
          { fieldSelector: `metadata.name=${metadata.name}` },
          isJudged,
        );
        assert.notEqual(status?.phase, "Failed", status?.message);
      }
      bound++;
    }
    assert.ok(bound > PODS / 4, `only ${bound} pods were tried`);
    for (const misfit of ["taint", "selector", "room", "ports", "affinity", "spread"])
      assert.ok(misfits.has(misfit), `no pod met a limit of the kind ${misfit}`);
  });
});
