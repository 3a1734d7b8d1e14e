import assert from "node:assert/strict";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { assertNothingLeft, assertRefused } from "../e2e/checks.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, poolStack } from "../support/stack.js";
import { workloads } from "../support/workloads.js";
import {
  askFor,
  component,
  EMPTY,
  killUpAt,
  kubeconfigFile,
  NEVER_BOOTS,
  poolsWithMachines,
  single,
  smallClass,
  startDestroy,
  stopAsking,
  withOptions,
} from "./support.js";

describe("`pulumi destroy`", () => {
  it("deletes the machines of a first update that was killed, except those that are retained", async () => {
    const sandbox = await testSandbox(NEVER_BOOTS);
    const stack = await poolStack(sandbox);
    await askFor(sandbox, "batch");
    stack.declare(
      component("group"),
      single("web", {}, "{ parent: group, dependsOn: [group] }"),
      single("kept", {}, "{ retainOnDelete: true }"),
      smallClass("batch"),
    );
    await killUpAt(3, sandbox, stack);
    await stopAsking(sandbox, "batch");
    await stack.destroy();
    assert.deepEqual(await poolsWithMachines(sandbox), ["kept"]);
    assert.equal(await stack.kubectl("get", "computeclasses", "-o", "name"), "");
  });

  it("deletes the machines of a replacement, a rename and a change of name that were killed", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    stack.declare(single("web"), single("old", { name: "renamed" }), single("moved"));
    await stack.up();
    await sandbox.timings(NEVER_BOOTS);
    stack.declare(
      single("web", { nodeCount: 2 }),
      single("young", { name: "renamed", nodeCount: 2 }, `{ aliases: [{ name: "old" }] }`),
      single("moved", { name: "elsewhere" }),
    );
    await killUpAt(6, sandbox, stack, "--replace", "**::web");
    await stack.destroy();
    assert.deepEqual(await poolsWithMachines(sandbox), []);
    await assertNothingLeft(sandbox);
  });

  it("deletes without a drain what has `deletedWith`, and leaves what was abandoned for a later resource", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    await askFor(sandbox, "batch");
    stack.declare(
      component("cluster"),
      component("group", "{ deletedWith: cluster }"),
      single("own", {}, "{ deletedWith: cluster }"),
      single("inherited", {}, "{ parent: group }"),
      withOptions(smallClass("batch"), "{ deletedWith: cluster }"),
      single("kept", {}, "{ deletedWith: cluster, retainOnDelete: true }"),
      single("forgotten"),
    );
    await stack.up();
    const spec = { nodeSelector: { "nodepools.internal/pool": "own" } };
    await workloads(sandbox.client).deploy("app", { replicas: 1, budget: { maxUnavailable: 0 }, spec });
    const urn = "urn:pulumi:test::test::pulumi-nodejs:dynamic/nodepools:NodePool::forgotten";
    await stack.start("state", "delete", "--yes", urn).succeeds();
    await stack.destroy();
    assert.deepEqual(await poolsWithMachines(sandbox), ["forgotten", "kept"]);

    const machines = await machineNames(sandbox);
    stack.declare(single("kept"), single("found", { name: "forgotten" }));
    await stack.up();
    assert.deepEqual(await machineNames(sandbox), machines);
  });

  it("finds in the cloud the pools that a class has made since its last update, and no others", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const kubeconfig = kubeconfigFile(sandbox, stack);
    const names = ["batch", "batch-gpu", "lost"];
    stack.declare(
      smallClass("batch", { kubeconfig: kubeconfig.path }),
      withOptions(smallClass("batch-gpu"), "{ retainOnDelete: true }"),
      smallClass("lost"),
    );
    await stack.up();
    for (const name of names) await askFor(sandbox, name);
    await stack.nodepools("run", "--once").succeeds();
    assert.deepEqual(await poolsWithMachines(sandbox), names);

    // One class loses its cluster, and another the custom resource of its pool.
    await kubeconfig.silence();
    const pools = (await stack.kubectl("get", "nodepools", "-o", "name")).split("\n");
    await stack.kubectl("delete", ...pools.filter((name) => name.includes("/lost-")));
    await assertRefused(startDestroy(stack), /NODEPOOLS_TEARDOWN=/);
    assert.deepEqual(await poolsWithMachines(sandbox), names);
    stack.env.NODEPOOLS_TEARDOWN = "batch,lost";
    await stack.destroy();
    assert.deepEqual(await poolsWithMachines(sandbox), ["batch-gpu"]);
  });

  it("does not take a cluster that refuses for one that is gone, also with `teardown`", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const kubeconfig = kubeconfigFile(sandbox, stack);
    const common = { kubeconfig: kubeconfig.path };
    stack.declare(
      single("empty", { ...common, ...EMPTY }),
      single("web", { ...common, teardown: true }),
      smallClass("batch", { ...common, teardown: true }),
    );
    await stack.up();
    for (const status of [401, 403, 503]) {
      await kubeconfig.answerWith(status);
      const refusals = ["empty", "web", "batch"].map((name) => new RegExp(`${name} cannot be deleted: .*${status}`));
      await assertRefused(startDestroy(stack, "--continue-on-error"), ...refusals);
    }
    assert.deepEqual(await poolsWithMachines(sandbox), ["web"]);
    assert.equal((await sandbox.client.list(pathOf("nodepools"))).length, 2);

    stack.env.NODEPOOLS_CLUSTER_GONE = "web";
    await stack.destroy("--target", "**::web");
    assert.deepEqual(await poolsWithMachines(sandbox), []);
    await kubeconfig.silence();
    await stack.destroy();
  });
});
