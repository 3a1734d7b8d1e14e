import assert from "node:assert/strict";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, OLD, pool, poolStack } from "../support/stack.js";
import { eventually } from "../support/waiting.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertServing } from "./checks.js";

describe("`kill -9` of pulumi", () => {
  it("stops the provider, and the next up finishes a create, undoes a reverted rollout and finishes another", async () => {
    const sandbox = await testSandbox({ boot: "1s" });
    const stack = await poolStack(sandbox);
    async function killUpWhen(isMidway: (machines: string[]) => boolean) {
      const up = stack.startUp();
      await eventually(async () => isMidway(await machineNames(sandbox)));
      await up.kill();
      await up.orphansEnd();
      await stack.cancel();
    }
    const declare = (version: string) => stack.declare(pool("web", { nodeCount: 3, version }));

    declare(OLD);
    await killUpWhen((machines) => machines.length > 0);
    await stack.up();
    let old = await assertServing(sandbox, 3, OLD);
    assert.equal((await sandbox.history()).filter(({ name }) => old.includes(name)).length, 3);
    await sandbox.timings({ boot: "300ms" });
    await workloads(sandbox.client).deploy("app", { replicas: 3, budget: { maxUnavailable: 1 } });
    const watcher = await startWatcher(sandbox, { pool: "web" });
    const oneIsReplaced = (machines: string[]) => old.some((name) => !machines.includes(name));

    declare(NEW);
    await killUpWhen(oneIsReplaced);
    const { stdout } = await stack.nodepools("status").succeeds();
    assert.match(stdout, /web +Surging[^]*No runner is present/);
    declare(OLD);
    await stack.up();
    old = await assertServing(sandbox, 3, OLD);

    declare(NEW);
    await killUpWhen(oneIsReplaced);
    await stack.up();
    await assertServing(sandbox, 3, NEW);
    const { machines, usableNodes, fewestReady } = await watcher.stop();
    assert.deepEqual([machines.most, usableNodes.fewest, fewestReady], [4, 3, { app: 2 }]);
  });
});
