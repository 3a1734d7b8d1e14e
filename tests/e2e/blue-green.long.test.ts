import assert from "node:assert/strict";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, OLD, pool, poolStack } from "../support/stack.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertRefused, assertServing } from "./checks.js";

const blueGreen = (nodePoolSoakDuration: string, batchSoakDuration = "0s") => ({
  upgradeSettings: {
    strategy: "BLUE_GREEN",
    blueGreenSettings: { nodePoolSoakDuration, standardRolloutPolicy: { batchNodeCount: 1, batchSoakDuration } },
  },
});

async function servingStack() {
  const sandbox = await testSandbox();
  const stack = await poolStack(sandbox);
  stack.declare(pool("web"));
  await stack.up();
  await workloads(sandbox.client).deploy("app", { replicas: 4, budget: { maxUnavailable: 1 } });
  const status = async () => JSON.parse((await stack.nodepools("status", "web", "--json").succeeds()).stdout);
  return { sandbox, stack, status, blue: await machineNames(sandbox) };
}

describe("a blue-green upgrade", () => {
  it("is paused and rolled back from a second terminal, started again, and completed in its soak", async () => {
    const { sandbox, stack, status, blue } = await servingStack();
    const watcher = await startWatcher(sandbox, { pool: "web" });
    stack.declare(pool("web", { version: NEW, ...blueGreen("3600s", "600s") }));
    const up = stack.startUp();
    await up.line(/Draining batch 1/);
    await stack.nodepools("cancel", "web").succeeds();
    assert.deepEqual(await status().then(({ phase, paused }) => [phase, paused]), ["DrainingBlue", true]);
    await assertRefused(
      stack.nodepools("complete", "web"),
      /only a blue-green upgrade in phase Soaking.*resume, rollback/,
    );
    await stack.nodepools("rollback", "web").succeeds();
    await assertRefused(up, /rolled back at an operator's command. `nodepools resume web`/);
    assert.deepEqual(await assertServing(sandbox, 2, OLD), blue);

    stack.declare(pool("web", { version: NEW, ...blueGreen("3600s") }));
    await assertRefused(stack.startUp(), /nodepools resume web/);
    assert.match((await stack.nodepools("resume", "web").succeeds()).stdout, /web is Soaking/);
    assert.match((await stack.nodepools("complete", "web").succeeds()).stdout, /web is Ready/);
    await assertServing(sandbox, 2, NEW);
    const { machines, usableNodes, fewestReady } = await watcher.stop();
    assert.deepEqual([machines.most, usableNodes.fewest, fewestReady], [4, 2, { app: 3 }]);
  });

  it("rolls back by itself when the app never gets ready, and keeps its soak's deadline across a kill", async () => {
    const { sandbox, stack, status, blue } = await servingStack();
    const nodeConfig = { machineType: "n2-standard-4", image: "breaks-pods" };
    stack.declare(pool("web", { nodeConfig, health: { stableFor: "0s", readyTimeout: "2s" }, ...blueGreen("3600s") }));
    await assertRefused(stack.startUp(), /pod default\/app-\S+ is not ready on new node web-.*rolled back/);
    assert.deepEqual(await assertServing(sandbox, 2, OLD), blue);

    stack.declare(pool("web", { version: NEW, ...blueGreen("12s") }));
    const up = stack.startUp();
    await up.line(/The pool soaks until/);
    await up.kill();
    await up.orphansEnd();
    const { until } = await status();
    await stack.cancel();
    const { output } = await stack.up();
    assert.deepEqual(
      [...output.matchAll(/soaks until (\S+)/g)].filter(([, time]) => time !== until),
      [],
    );
    await assertServing(sandbox, 2, NEW);
  });
});

describe("a flex-start pool", () => {
  it("takes a new revision at once, and replaces no machine for it", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const nodeConfig = { machineType: "g2-standard-4", flexStart: true };
    stack.declare(pool("gpu", { nodeConfig }));
    await stack.up();
    const before = await machineNames(sandbox);
    stack.declare(pool("gpu", { nodeConfig, version: NEW }));
    await stack.up();
    assert.deepEqual(await stack.outputs(), { gpu: { phase: "Converging", nodes: before, updatedNodes: 0 } });
  });
});
