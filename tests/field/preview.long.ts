import assert from "node:assert/strict";
import { assertRefused } from "../e2e/checks.js";
import { single } from "../leaks/support.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, pool, poolStack } from "../support/stack.js";
import { workloads } from "../support/workloads.js";

describe("a change that would strand pods", () => {
  it("is refused at preview, unless the same update adds a pool", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    stack.declare(pool("web"));
    await stack.up();
    await workloads(sandbox.client).deploy("big", { replicas: 2, requests: { cpu: "3" } });
    const machines = await machineNames(sandbox);

    stack.declare(pool("web", { nodeCount: 1 }));
    await assertRefused(stack.start("preview"), /Cannot shrink: default\/big-\S+ is without room/);
    await assertRefused(stack.startUp(), /Cannot shrink/);

    stack.declare(pool("web", { name: "other", nodeCount: undefined, autoscaling: { maxNodeCount: 3 } }));
    await assertRefused(stack.start("preview"), /Cannot drain: default\/big-/);
    assert.deepEqual(await machineNames(sandbox), machines);

    const extra = pool("extra", { nodeCount: 1 }).replace("outputsOf(", "(");
    stack.declare(extra.replace("export ", ""), single("web", {}, "{ dependsOn: [extra] }"));
    await stack.preview();
    await stack.up();
    assert.equal((await sandbox.machines()).length, 2);
  });
});
