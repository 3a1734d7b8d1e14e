import assert from "node:assert/strict";
import type { V1Job, V1Node, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { assertServing } from "../e2e/checks.js";
import { NEW } from "../support/stack.js";
import { watchUntil } from "../support/waiting.js";
import { type PodOptions, podTemplate } from "../support/workloads.js";
import { type FieldPool, fieldPool, HOSTNAME, ownedBy, sandboxAnnotation, selectorOf, UPGRADE } from "./support.js";

const PODS = pathOf("pods", { namespace: "default" });
const BUDGETS = pathOf("poddisruptionbudgets", { namespace: "default" });
const JOBS = "/apis/batch/v1/namespaces/default/jobs";

const mounting = (path: string, { readOnly = false, type = "Directory" } = {}): PodOptions => ({
  spec: {
    volumes: [{ name: "host", hostPath: { path, type } }],
    containers: [{ name: "main", image: "app", volumeMounts: [{ name: "host", mountPath: "/host", readOnly }] }],
  },
});

async function job({ client, apps }: FieldPool, name: string, annotations: Record<string, string>) {
  const template = podTemplate(name, { annotations, spec: { restartPolicy: "Never" } });
  await client.post(JOBS, { metadata: { name }, spec: { backoffLimit: 0, template } });
  await apps.ready(name, 1);
}

async function failedBudget({ client }: FieldPool, app: string) {
  await client.post(BUDGETS, { metadata: { name: app }, spec: { selector: selectorOf(app), maxUnavailable: "0%" } });
  await watchUntil(client, BUDGETS, {}, ([budget]: V1PodDisruptionBudget[]) =>
    budget?.status?.conditions?.some(({ reason }) => reason === "SyncFailed"),
  );
}

/** Has the pod end once its node is cordoned. */
const endAtCordon = (pool: FieldPool, app: string) =>
  pool.operate<V1Node>(pathOf("nodes"), async (nodes) => {
    for (const { metadata, spec } of await pool.apps.pods(app)) {
      if (!nodes.some((node) => node.metadata?.name === spec?.nodeName && node.spec?.unschedulable)) continue;
      await pool.client.patch(`${PODS}/${metadata?.name}`, {
        metadata: { annotations: { [sandboxAnnotation("run-time")]: "8s" } },
      });
    }
  });

describe("data on a node's disk", () => {
  it("keeps a running machine whose Node has been deleted", async () => {
    const pool = await fieldPool();
    const [name = ""] = pool.first;
    await pool.apps.localVolume("data", name);
    await pool.client.delete(pathOf("nodes", { name }));
    assert.match(await pool.failingUp(UPGRADE), /default\/data is a claim on a local volume/);
    assert.ok((await pool.machines()).includes(name));
  });

  it("in a writable hostPath is a blocker, until a rule consents", async () => {
    const pool = await fieldPool();
    await pool.apps.deploy("store", { replicas: 1, ...mounting("/srv/store") });
    assert.match(await pool.failingUp(UPGRADE), /default\/store-\S+ is writing to hostPath \/srv\/store/);
    await pool.assertUntouched();
    await pool.up({ drain: { rules: [{ matchLabels: { app: "store" }, behavior: "evict" }] } });
    await assertServing(pool.sandbox, 2, NEW);
  });

  it("in a DaemonSet's local volume is a blocker", async () => {
    const pool = await fieldPool({ nodeCount: 1 });
    const volumes = [await pool.apps.localVolume("data", pool.first[0] ?? "")];
    await pool.apps.daemonSet("agent", { spec: { volumes } });
    await pool.apps.ready("agent", 1);
    assert.match(
      await pool.failingUp({ ...UPGRADE, health: { joinTimeout: "5s" } }),
      /default\/agent-\S+ is using local volume data/,
    );
    await pool.assertUntouched();
  });

  it("is not a socket, a read-only path, the node's logs or a DaemonSet's hostPath", async () => {
    const pool = await fieldPool();
    await pool.apps.deploy("socket", { replicas: 1, ...mounting("/srv/agent", { type: "Socket" }) });
    await pool.apps.deploy("reader", { replicas: 1, ...mounting("/srv/store", { readOnly: true }) });
    await pool.apps.deploy("logger", { replicas: 1, ...mounting("/var/log/app") });
    await pool.apps.daemonSet("agent", mounting("/srv/agent"));
    await pool.up(UPGRADE);
    await assertServing(pool.sandbox, 2, NEW);
  });
});

describe("a pod that is bound to its node", () => {
  it("by a selector goes with that node", async () => {
    const pool = await fieldPool({ drain: { timeout: "10s" } });
    await pool.apps.deploy("collector", { replicas: 1, spec: { nodeSelector: { [HOSTNAME]: pool.first[0] ?? "" } } });
    await pool.up(UPGRADE);
    await assertServing(pool.sandbox, 2, NEW);
  });

  it("by an operator waits for that operator's budget, which a wildcard names", async () => {
    const pool = await fieldPool();
    for (const nodeName of pool.first) {
      const name = `manager-${nodeName}`;
      const { metadata, spec } = podTemplate(name, { spec: { nodeName } });
      await pool.client.post(PODS, {
        metadata: { ...metadata, name, ownerReferences: ownedBy("Manager", name) },
        spec,
      });
      await pool.apps.ready(name, 1);
      await pool.apps.budget(name, { minAvailable: 1 }, { healthy: 1 });
    }
    await pool.operate<V1Node>(pathOf("nodes"), async (nodes) => {
      const cordoned = nodes.filter(({ spec }) => spec?.unschedulable);
      await Promise.all(cordoned.map(({ metadata }) => pool.client.delete(`${BUDGETS}/manager-${metadata?.name}`)));
    });
    assert.match(await pool.failingUp(UPGRADE), /drain.operatorBudgets/);
    await pool.up({ drain: { operatorBudgets: ["*/manager-*"] } });
    await assertServing(pool.sandbox, 2, NEW);
  });
});

describe("work that runs to completion", () => {
  it("is left to finish under Karpenter's annotation", async () => {
    const pool = await fieldPool({ nodeCount: 1 });
    await job(pool, "report", { "karpenter.sh/do-not-disrupt": "true" });
    await endAtCordon(pool, "report");
    await pool.up(UPGRADE);
    const status = await watchUntil(
      pool.client,
      JOBS,
      {},
      ([it]: V1Job[]) => (it?.status?.succeeded ?? it?.status?.failed) && it.status,
    );
    assert.deepEqual([status.succeeded, status.failed], [1, undefined]);
  });

  it("is awaited under an operator whose budget cannot be counted", async () => {
    const pool = await fieldPool({ nodeCount: 1 });
    const annotations = { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" };
    const { metadata, spec } = podTemplate("match", { annotations, spec: { restartPolicy: "Never" } });
    await pool.client.post(PODS, {
      metadata: { ...metadata, name: "match", ownerReferences: ownedBy("GameServer", "match") },
      spec,
    });
    await pool.apps.ready("match", 1);
    await failedBudget(pool, "match");
    await endAtCordon(pool, "match");
    await pool.up(UPGRADE);
    await assertServing(pool.sandbox, 1, NEW);
  });

  it("under a budget that cannot be counted is a blocker, in the words of the budget's controller", async () => {
    const pool = await fieldPool({ nodeCount: 1, drain: { timeout: "5s" } });
    await job(pool, "report", {});
    await failedBudget(pool, "report");
    assert.match(await pool.failingUp(UPGRADE), /budget default\/report, which allows nothing.*scale subresource/);
    await pool.assertUntouched();
  });
});

describe("filler with a low priority", () => {
  for (const value of [-10, 0]) {
    it(`of ${value} takes the new node, and does not stall a surge`, async () => {
      const pool = await fieldPool({ drain: { timeout: "30s" } });
      for (const [name, priority] of [
        ["filler", value],
        ["real", 1000],
      ] as const)
        await pool.create("/apis/scheduling.k8s.io/v1/priorityclasses", { metadata: { name }, value: priority });
      const requests = { cpu: "1" };
      await pool.apps.deploy("app", { replicas: 2, requests, spec: { priorityClassName: "real" } });
      await pool.apps.deploy("filler", { replicas: 12, requests, wait: false, spec: { priorityClassName: "filler" } });
      await pool.apps.ready("filler", 4);
      await pool.up({ ...UPGRADE, health: { stableFor: "1s" } });
      await assertServing(pool.sandbox, 2, NEW);
      assert.equal((await pool.readyPods("app")).length, 2);
    });
  }
});

describe("a new node", () => {
  it("counts although the pods of a DaemonSet are refused", async () => {
    const pool = await fieldPool({ nodeCount: 1 });
    await pool.apps.daemonSet("agent", { spec: { serviceAccountName: "missing" } });
    await pool.up({ ...UPGRADE, health: { joinTimeout: "25s" } });
    await assertServing(pool.sandbox, 1, NEW);
  });
});
