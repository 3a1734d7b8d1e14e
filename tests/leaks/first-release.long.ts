import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { withSession } from "../../sdk/runner.js";
import { runUntilSettled } from "../../sdk/runtime/run/until-settled.js";
import { applyPool } from "../../sdk/runtime/pool/operations.js";
import { assertNothingLeft, assertRefused } from "../e2e/checks.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, pool, poolStack } from "../support/stack.js";

const stored = JSON.parse(readFileSync(join(import.meta.dirname, "../formats/state-1.json"), "utf8"));

/** A stack and a cluster that hold the stored pool, moved to the sandbox's cloud. */
async function storedStack() {
  const sandbox = await testSandbox();
  const stack = await poolStack(sandbox);
  const { cloud } = sandbox;
  const { __provider, owner, ...given } = { ...stored.inputs, cloud };
  const clusterId = await withSession("pulumi", { kubeconfig: sandbox.kubeconfig }, async (session) => {
    await applyPool(session, given, { owner, incarnation: stored.outputs.incarnation });
    await runUntilSettled(session, given.name, { print: () => {} });
    return session.clusterId;
  });

  const type = "pulumi:providers:pulumi-nodejs";
  const provider = { urn: `urn:pulumi:test::test::${type}::default`, type, id: "default", custom: true };
  const resources = [
    provider,
    {
      ...stored,
      urn: owner,
      custom: true,
      provider: `${provider.urn}::${provider.id}`,
      inputs: { ...stored.inputs, cloud },
      outputs: { ...stored.outputs, cloud, clusterId },
    },
  ];
  writeFileSync(join(stack.dir, "state.json"), JSON.stringify({ version: 3, deployment: { resources } }));
  await stack.start("stack", "import", "--file", "state.json").succeeds();
  const program = pool("web", given);
  stack.declare(program);
  return { sandbox, stack, program };
}

describe("a stack in state format 1", () => {
  it("is refreshed and destroyed with no update first", async () => {
    const { sandbox, stack } = await storedStack();
    await stack.refresh();
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });

  it("is refused to another backend, and gains a claim with no machine changing", async () => {
    const { sandbox, stack, program } = await storedStack();
    const machines = await machineNames(sandbox);
    const other = await poolStack(sandbox);
    other.declare(program);
    await assertRefused(other.startUp(), /another Pulumi state/);
    await other.destroy();

    await stack.up("--target", "**::web");
    assert.match((await stack.up()).output, /web-claim.* created/);
    await stack.up("--replace", "**::web");
    await stack.preview("--expect-no-changes");
    assert.deepEqual(await machineNames(sandbox), machines);
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
