/** A stack and a cluster that the real package of the first release has written, under this one. It needs git's history. */
import assert from "node:assert/strict";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { assertNothingLeft } from "../e2e/checks.js";
import { askFor, stopAsking } from "../leaks/support.js";
import { install, tarball } from "../package/install.js";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { temporaryFolder } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { computeClass, machineNames, NEW, OLD, pool, poolStack } from "../support/stack.js";
import { workloads } from "../support/workloads.js";

const RELEASED = "f786277";

const SOAKING = { upgradeSettings: { strategy: "BLUE_GREEN" }, detach: true, nodeCount: 1 };

async function releasedTarball() {
  const dir = temporaryFolder();
  const run = (program: string, ...args: string[]) => new Command(program, args, { cwd: dir }).succeeds();
  await run("git", "-C", CHECKOUT, "archive", "--output", join(dir, "source.tar"), RELEASED);
  await run("tar", "--extract", "--file", "source.tar");
  await run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund");
  await run("npm", "run", "build");
  return tarball(dir);
}

describe("what the first release has written", function () {
  this.timeout("15m");

  it("opens at rest and in a soak, rolls nothing, and can be steered and destroyed", async () => {
    const sandbox = await testSandbox();
    // The first release must be the one to install the definitions.
    sandbox.spoil();
    const stack = await poolStack(sandbox, { modules: await install(await releasedTarball(), []) });
    const declare = (version: string) =>
      stack.declare(
        pool("resting", { nodeCount: 1, drain: { timeout: "1.5h" } }),
        pool("kept", { ...SOAKING, version }),
        pool("undone", { ...SOAKING, version }),
        computeClass("batch", { priorities: [{ machineType: "n2-standard-4" }], version: OLD }),
      );
    await askFor(sandbox, "batch");
    declare(OLD);
    await stack.up();
    await workloads(sandbox.client).deploy("app", { replicas: 3, budget: { maxUnavailable: 1 } });
    declare(NEW);
    await stack.up();
    const statusOf = async (name: string) =>
      JSON.parse((await stack.nodepools("status", name, "--json").succeeds()).stdout);
    const formats = () =>
      stack.kubectl("get", "nodepools.nodepools.internal", "kept", "-o", "jsonpath={.status.record.format}");
    const before = { machines: await machineNames(sandbox), history: await sandbox.history() };
    const { phase, until } = await statusOf("kept");
    assert.deepEqual([await formats(), phase, before.machines.length], ["1", "Soaking", 6]);

    rmSync(join(stack.dir, "node_modules"));
    symlinkSync(await install(await tarball(), []), join(stack.dir, "node_modules"));
    assert.equal((await statusOf("resting")).state, "settled");
    await stack.preview();
    await stack.refresh();
    await stack.up();
    assert.deepEqual({ machines: await machineNames(sandbox), history: await sandbox.history() }, before);
    assert.deepEqual([await formats(), (await statusOf("kept")).until], ["2", until]);
    await stack.kubectl("wait", "--for=condition=Ready", "pnp/resting", "pcc/batch");

    await stack.nodepools("complete", "kept").succeeds();
    await stack.nodepools("rollback", "undone").succeeds();
    const versions = await Promise.all(
      ["kept", "undone"].map(async (name) => (await statusOf(name)).nodes.map((it: { version: string }) => it.version)),
    );
    assert.deepEqual(versions, [[NEW], [OLD]]);

    await stopAsking(sandbox, "batch");
    await stopAsking(sandbox, "app");
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
