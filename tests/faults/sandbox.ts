/** Faults on a real control plane, and one large rollout. `npm run test:faults` runs these. */
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { assertServing, nodesOf } from "../e2e/checks.js";
import { controllerAccount } from "../support/controller.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, pool, poolStack } from "../support/stack.js";
import { eventually } from "../support/waiting.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { scenarioOf } from "./scenarios/generate.js";
import { onSandbox } from "./scenarios/on-sandbox.js";
import { play } from "./scenarios/play.js";
import { seedsIn } from "./seeds.js";

const seed = Number(process.env.FAULT_SEED ?? 1);

describe("a generated scenario on the sandbox", function () {
  this.timeout("15m");

  for (const seed of seedsIn("SCENARIOS", "1-12")) {
    it(`breaks no guarantee, and finishes if it safely can, for seed ${seed}`, async () => {
      await play(await scenarioOf(seed), await onSandbox());
    });
  }
});

describe("a rollout on the sandbox", function () {
  this.timeout("30m");

  it(`outlasts an API server restart, a new token, kills and the loss of its record, with seed ${seed}`, async () => {
    const sandbox = await testSandbox({ boot: "1s", podStart: "500ms" });
    const stack = await poolStack(sandbox);
    const settings = { nodeCount: 12, upgradeSettings: { maxSurge: 1 } };
    stack.declare(pool("web", settings));
    await stack.up();
    await workloads(sandbox.client).deploy("app", { replicas: 24, budget: { maxUnavailable: 1 } });
    const account = await controllerAccount(sandbox, stack);
    let controller = await account.start();
    const watcher = await startWatcher(sandbox, { pool: "web" });
    stack.declare(pool("web", { ...settings, version: NEW }));
    let up = stack.startUp();
    async function upAgain() {
      await up.kill();
      await up.orphansEnd();
      await stack.start("cancel", "--yes").ended;
      up = stack.startUp();
    }

    const faults = [
      async () => {
        await eventually(async () => (await nodesOf(sandbox)).some((node) => node.spec?.unschedulable));
        await account.replaceToken();
        await sandbox.restartApiServer();
      },
      async () => {
        await controller.kill();
        controller = await account.start();
      },
      upAgain,
      async () => {
        await sandbox.client.delete(pathOf("nodepools", { name: "web" }));
        await upAgain();
      },
    ];
    const [order = []] = await fc.sample(fc.shuffledSubarray(faults, { minLength: faults.length }), {
      seed,
      numRuns: 1,
    });
    for (const fault of order) {
      // Pulumi's provider outlives a `pulumi` that is killed before it has called one of our hooks, although it does nothing.
      await up.line(/web \[\d+\/12/);
      // Each strikes right after the cloud's next change, so the rollout is known to be moving again.
      const before = (await sandbox.history()).length;
      await eventually(async () => (await sandbox.history()).length > before);
      await fault();
    }

    await up.succeeds();
    await assertServing(sandbox, 12, NEW);
    const { machines, usableNodes, fewestReady } = await watcher.stop();
    assert.deepEqual([machines.most, usableNodes.fewest, fewestReady], [13, 12, { app: 23 }]);
  });

  it("replaces 300 nodes under 3,000 pods within every budget", async () => {
    const sandbox = await testSandbox({ boot: "2s", podStart: "500ms" });
    sandbox.spoil();
    const stack = await poolStack(sandbox);
    const settings = { nodeCount: 300, upgradeSettings: { maxSurge: 20 } };
    stack.declare(pool("web", settings));
    await stack.up();
    const apps = Array.from({ length: 60 }, (_, index) => `app-${index}`);
    for (const app of apps)
      await workloads(sandbox.client).deploy(app, { replicas: 50, budget: { maxUnavailable: 5 } });

    const watcher = await startWatcher(sandbox, { pool: "web" });
    stack.declare(pool("web", { ...settings, version: NEW }));
    console.log(`      ${/updated \(.*?\)/.exec((await stack.up()).output)}`);
    await assertServing(sandbox, 300, NEW);
    const { machines, usableNodes, fewestReady } = await watcher.stop();
    assert.deepEqual([machines.most, usableNodes.fewest], [320, 300]);
    assert.deepEqual(
      apps.filter((app) => (fewestReady[app] ?? 0) < 45),
      [],
    );
  });
});
