import assert from "node:assert/strict";
import { assertNothingLeft, assertServing } from "../e2e/checks.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, poolStack } from "../support/stack.js";
import { eventually } from "../support/waiting.js";
import { NEVER_BOOTS, single } from "./support.js";

describe("Ctrl-C", () => {
  it("pressed once stops a rollout, which has said how to stop it, and the next update finishes it", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    stack.declare(single("web"));
    await stack.up();
    const [old = ""] = await machineNames(sandbox);

    // The new node never counts, so only the interrupt can end this update.
    stack.declare(single("web", { version: NEW, health: { stableFor: "1h" } }));
    const up = stack.startUp();
    await up.line(/Creating web-/);
    const { code, output } = await up.kill("SIGINT");
    assert.notEqual(code, 0);
    assert.match(output, /`nodepools pause web`[^]*Replacing 1 machine[^]*Stopped work on pool web/);
    assert.ok((await machineNames(sandbox)).includes(old));

    stack.declare(single("web", { version: NEW }));
    await stack.up();
    await assertServing(sandbox, 1, NEW);
  });

  it("pressed twice in a first update leaves nothing that a destroy misses", async () => {
    const sandbox = await testSandbox(NEVER_BOOTS);
    const stack = await poolStack(sandbox);
    stack.declare(single("web"));
    const up = stack.startUp();
    await eventually(async () => (await sandbox.machines()).length);
    // Whether or not the second one comes before the update has ended, nothing may be left.
    await Promise.all([up.kill("SIGINT"), up.kill("SIGINT")]);
    await up.orphansEnd();
    await stack.cancel();
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
