import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1Node } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { GROUP, Label } from "../../sdk/spec/names.js";
import { CHECKOUT } from "../support/environment.js";
import { gkeOf } from "../support/gke.js";
import { type TestSandbox, testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, OLD, pool, poolStack } from "../support/stack.js";
import { startMeasuring, startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";

const PAGE = readFileSync(join(CHECKOUT, "docs/moving.md"), "utf8");
const [, PROGRAM = ""] = /^```ts\n(.*?)^```/ms.exec(PAGE) ?? [];

const evictionsIn = async (box: TestSandbox) =>
  (await box.requests()).filter(({ resource, code }) => resource === "pods/eviction" && code < 300).length;

describe("moving in and out", () => {
  it("follows the manual: check, adopt, upgrade, abandon, and adopt from a second stack", async () => {
    const box = await testSandbox();
    const { container } = gkeOf(box);
    const stack = await poolStack(box);
    await stack.nodepools("sandbox", "foreign-pool", "legacy", "3", "--node-version", OLD).succeeds();
    await container.setAutoscaling("legacy", { enabled: true, minNodeCount: 1, maxNodeCount: 5 });
    const settingsOf = async () => {
      const { autoscaling, management, config } = (await container.nodePool("legacy")) ?? {};
      return { autoscaling, management, labels: { ...config?.labels } };
    };
    const [settings, original] = [await settingsOf(), await machineNames(box)];
    await workloads(box.client).deploy("app", { replicas: 4, budget: { maxUnavailable: 1 } });
    const earlier = await evictionsIn(box);
    assert.match(
      (await stack.nodepools("check", "-l", `${Label.gkeNodePool}=legacy`).succeeds()).stdout,
      /^Checked 3 nodes and the 4 pods/,
    );

    const adopting = await startMeasuring(box);
    stack.write(PROGRAM);
    assert.match((await stack.preview()).output, /Adopts 3 nodes: .*none is replaced/);
    assert.deepEqual(await settingsOf(), settings);
    await stack.up();
    await stack.up("--expect-no-changes");
    const { autoscaling, management } = await settingsOf();
    assert.deepEqual([autoscaling?.enabled, management?.autoRepair], [undefined, undefined]);
    assert.deepEqual((await adopting.stop()).fewestReady, { app: 4 });
    assert.deepEqual([await machineNames(box), await evictionsIn(box)], [original, earlier]);

    const upgrading = await startWatcher(box, { pool: "web" });
    upgrading.adopted("legacy", "web", (await settingsOf()).labels[Label.revision] ?? "");
    stack.write(PROGRAM.replace(OLD, NEW));
    await stack.up();
    const { machines, nodesRemoved } = await upgrading.stop();
    assert.deepEqual([machines.most, nodesRemoved], [4, 3]);

    const [upgraded, evictions] = [await machineNames(box), await evictionsIn(box)];
    const leaving = await startMeasuring(box);
    await stack.destroy();
    assert.deepEqual(await settingsOf(), settings);
    const nodes = await box.client.list<V1Node>(pathOf("nodes"));
    assert.doesNotMatch(
      JSON.stringify(nodes.map(({ metadata }) => [metadata?.labels, metadata?.annotations])),
      new RegExp(GROUP),
    );

    const second = await poolStack(box);
    const nodePool = nodes[0]?.metadata?.labels?.[Label.gkeNodePool];
    second.write(PROGRAM.replace(OLD, NEW).replace('"web"', '"next"').replace('"legacy"', `"${nodePool}"`));
    await second.up();
    assert.equal((await box.client.list(pathOf("nodes"), { labelSelector: `${Label.pool}=next` })).length, 3);
    assert.deepEqual((await leaving.stop()).fewestReady, { app: 4 });
    assert.deepEqual([await machineNames(box), await evictionsIn(box)], [upgraded, evictions]);
  });

  it("refuses a deletion with PREVENT, and hands plain instances to another pool with ABANDON", async () => {
    const box = await testSandbox();
    const stack = await poolStack(box);
    const nodeConfig = { machineType: "n2-standard-4", labels: { team: "a" } };
    stack.declare(pool("web", { nodeConfig, deletionPolicy: "PREVENT" }));
    await stack.up();
    const original = await machineNames(box);
    assert.match((await stack.start("destroy", "--yes").fails()).output, /has deletionPolicy "PREVENT"/);
    stack.declare(pool("web", { name: "renamed", nodeConfig, deletionPolicy: "PREVENT" }));
    assert.match((await stack.startUp().fails()).output, /has deletionPolicy "PREVENT"/);

    stack.declare(pool("web", { nodeConfig, deletionPolicy: "ABANDON" }));
    await stack.up();
    await stack.destroy();
    assert.deepEqual(
      (await box.machines()).map(({ labels }) => labels),
      [{}, {}],
    );

    stack.declare(pool("next", { nodeConfig, adopt: { nodeSelector: nodeConfig.labels } }));
    await stack.up();
    assert.deepEqual(await machineNames(box), original);
    await stack.destroy();
    assert.deepEqual([await box.machines(), await box.client.list(pathOf("nodes"))], [[], []]);
  });

  it("tells of a GKE node pool of the same name, and of the pods that would block a drain", async () => {
    const box = await testSandbox();
    const stack = await poolStack(box);
    await box.foreignPool("web", 2, { version: OLD });
    const apps = workloads(box.client);
    await apps.deploy("pinned", { replicas: 2, spec: { nodeSelector: { [Label.gkeNodePool]: "web" } } });
    await apps.deploy("closed", { replicas: 2, budget: { maxUnavailable: 0 } });
    await apps.deploy("single", { replicas: 1 });

    const earlier = (await box.requests("observer")).length;
    const { stdout } = await stack
      .nodepools("check", "--json", "--kubeconfig", box.kubeconfigPathOf("observer"))
      .fails();
    const { findings } = JSON.parse(stdout) as { findings: { severity: string; subjects: string[]; remedy: string }[] };
    const found = findings.map(
      ({ severity, subjects }) => `${severity} ${/closed|pinned|single/.exec(String(subjects))?.[0]}`,
    );
    assert.deepEqual(found, ["blocker closed", "blocker pinned", "outage single"]);
    assert.ok(findings.every(({ remedy }) => remedy));
    assert.deepEqual([...new Set((await box.requests("observer")).slice(earlier).map(({ verb }) => verb))], ["list"]);

    stack.write(PROGRAM.replace(/ *adopt:.*\n/, ""));
    assert.match((await stack.preview()).output, /GKE has a node pool of this name, with 2 nodes/);
    stack.write(PROGRAM.replace('"legacy"', '"web"').replace("nodeCount: 3", "nodeCount: 1"));
    assert.match((await stack.start("preview").fails()).output, /raise nodeCount to 2/);
  });
});
