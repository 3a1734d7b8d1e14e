import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { startSandbox } from "../../sdk/sandbox/index.js";
import { defer } from "../support/cleanup.js";
import { temporaryFolder } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, OLD, pool, poolStack } from "../support/stack.js";
import { assertRefused, assertServing } from "./checks.js";

describe("a pool's ownership", () => {
  it("is refused to a second resource and to another cluster, and a lost cluster needs a teardown", async () => {
    const sandbox = await testSandbox();
    const [stack, other] = await Promise.all([poolStack(sandbox), startSandbox({ dir: temporaryFolder() })]);
    defer(other.down);
    const kubeconfig = join(stack.dir, "kubeconfig");
    copyFileSync(sandbox.kubeconfigPath, kubeconfig);
    const destroy = () => stack.start("destroy", "--yes", "--skip-preview");
    stack.declare(pool("web", { kubeconfig }));
    await stack.up();
    const machines = await machineNames(sandbox);

    stack.declare(pool("web", { kubeconfig }), pool("rival", { name: "web", nodeCount: 1 }));
    await assertRefused(stack.startUp(), /Pool web belongs to urn:pulumi:\S+::web\./);

    stack.declare(pool("web", { kubeconfig }));
    copyFileSync(other.kubeconfigPath, kubeconfig);
    await assertRefused(stack.start("preview"), /the kubeconfig leads to cluster/);
    await assertRefused(destroy(), /the kubeconfig leads to cluster/);

    await other.down();
    await assertRefused(stack.start("refresh", "--yes", "--skip-preview"), /web: Not refreshed/);
    await assertRefused(destroy(), /cannot be drained/, /NODEPOOLS_TEARDOWN=web/);
    assert.deepEqual(await assertServing(sandbox, 2, OLD), machines);
    stack.env.NODEPOOLS_TEARDOWN = "web";
    await stack.destroy("--refresh");
    assert.deepEqual(await sandbox.machines(), []);
  });
});
