import assert from "node:assert/strict";
import { assertNothingLeft } from "../e2e/checks.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, poolStack } from "../support/stack.js";
import { component, poolsWithMachines, single, smallClass } from "./support.js";

describe("a pool or class that is in a Pulumi state", () => {
  it("is refused to a stack of the same name in another backend, until the user hands it over", async () => {
    const sandbox = await testSandbox();
    const [first, second] = await Promise.all([poolStack(sandbox), poolStack(sandbox)]);
    first.declare(single("web", { nodeCount: 2 }), smallClass("batch"));
    await first.up();
    const machines = await machineNames(sandbox);

    second.declare(single("web"), smallClass("batch"));
    const { output } = await second.startUp("--continue-on-error").fails();
    assert.match(output, /Pool web belongs to .* another Pulumi state/);
    assert.match(output, /Compute class batch belongs to .* another Pulumi state/);
    await second.destroy();
    await first.preview("--expect-no-changes");

    second.env.NODEPOOLS_TAKE_OVER = "web,batch";
    second.declare(single("web", { nodeCount: 2 }), smallClass("batch"));
    await second.up();
    await first.destroy();
    assert.deepEqual(await machineNames(sandbox), machines);
    await second.destroy();
    await assertNothingLeft(sandbox);
  });

  it("keeps its machines through targeted updates, renames, new parents and replacements", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const cluster = component("cluster");
    stack.declare(cluster, single("web", {}, "{ deletedWith: cluster }"), single("db", {}, "{ protect: true }"));
    const targets = ["cluster", "web", "db"].flatMap((name) => ["--target", `**::${name}`]);
    await stack.start("up", "--yes", ...targets).succeeds();
    const machines = await machineNames(sandbox);
    assert.equal(machines.length, 2);
    await stack.up();

    const kubeconfig = sandbox.kubeconfigPathOf("runner");
    const oldUrn = "urn:pulumi:test::test::pulumi-nodejs:dynamic/nodepools:NodePool::db";
    const declare = (name: string) =>
      stack.declare(
        cluster,
        component("group", "{ deletedWith: cluster }"),
        single("web", { kubeconfig }, "{ parent: group, aliases: [{ parent: pulumi.rootStackResource }] }"),
        single("data", { name }, `{ parent: cluster, aliases: ["${oldUrn}"] }`),
      );
    declare("db");
    await stack.up();
    await stack.up("--replace", "**::web");
    await stack.up("--target-replace", "**::*web-claim");
    assert.deepEqual(await machineNames(sandbox), machines);

    declare("store");
    await stack.up();
    assert.deepEqual(await poolsWithMachines(sandbox), ["store", "web"]);
    await stack.preview("--refresh", "--expect-no-changes");
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
