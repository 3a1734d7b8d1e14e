import assert from "node:assert/strict";
import { testSandbox } from "../support/sandbox.js";
import { NEW, OLD, pool, poolStack } from "../support/stack.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertNothingLeft, assertRefused, assertServing, nodesOf } from "./checks.js";

describe("a pool under `pulumi up`", () => {
  it("is created, surges within its limits, replaces no machine without cause, and is drained before it goes", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const web = { nodeCount: 5, upgradeSettings: { maxSurge: 2, maxUnavailable: 1 } };
    stack.declare(pool("web", web));
    await stack.up();
    await assertServing(sandbox, 5, OLD);
    await workloads(sandbox.client).deploy("app", { replicas: 5, budget: { maxUnavailable: 1 } });

    const watcher = await startWatcher(sandbox, { pool: "web" });
    stack.declare(pool("web", { ...web, version: NEW }));
    assert.match((await stack.up()).output, /web \[\d\/5, about .+ left\] Draining web-/);
    const seen = await watcher.stop();
    assert.deepEqual(
      [seen.machines.most, seen.fewestReady, seen.nodesRemoved, seen.unbroken],
      [7, { app: 4 }, 5, true],
    );
    assert.ok(seen.usableNodes.fewest >= 4 && seen.nodes.most <= 7, JSON.stringify(seen));
    const nodes = await assertServing(sandbox, 5, NEW);
    assert.deepEqual(await stack.outputs(), { web: { phase: "Ready", nodes, updatedNodes: 5 } });

    const text = await stack.nodepools("status", "web").succeeds();
    assert.match(text.stdout, /^web +Ready +5\/5 +1\.34\.1/m);
    const { phase, paused } = JSON.parse((await stack.nodepools("status", "web", "--json").succeeds()).stdout);
    assert.deepEqual({ phase, paused }, { phase: "Ready", paused: false });
    await assertRefused(stack.nodepools("status", "wbe"), /no pool wbe. It has: web/);
    assert.match(await stack.kubectl("get", "nodepools"), /^web +Ready .*5\/5/m);
    assert.match(await stack.kubectl("get", "events", "-A"), /nodepool\/web +Replacing 5 machines by surge/);

    await stack.up("--expect-no-changes");
    await stack.up("--refresh", "--expect-no-changes");

    const nodeConfig = { machineType: "n2-standard-4", labels: { team: "shop" } };
    const kubeconfig = sandbox.kubeconfigPathOf("runner");
    stack.declare(pool("web", { ...web, version: NEW, nodeConfig, kubeconfig }));
    await stack.up();
    assert.notDeepEqual(await sandbox.requests("runner"), []);
    for (const { metadata } of await nodesOf(sandbox)) assert.equal(metadata?.labels?.team, "shop");
    assert.match((await stack.up("--replace", "**::web")).output, /1 replaced/);
    assert.deepEqual(await assertServing(sandbox, 5, NEW), nodes);

    await assertRefused(
      stack.start("destroy", "--yes", "--skip-preview"),
      /still has 5 nodes.*default\/app/,
      /NODEPOOLS_TEARDOWN/,
    );
    assert.deepEqual(await assertServing(sandbox, 5, NEW), nodes);
    stack.env.NODEPOOLS_TEARDOWN = "web";
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
