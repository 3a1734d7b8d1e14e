import assert from "node:assert/strict";
import { NAMESPACE } from "../../sdk/spec/names.js";
import { assertNothingLeft, nodesOf } from "../e2e/checks.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, poolStack } from "../support/stack.js";
import { askFor, single, smallClass, stopAsking } from "./support.js";

describe("what someone has changed in the cluster", () => {
  it("is named by a preview and put back by an update, and does not hold up a destroy", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const taints = [{ key: "only", value: "shop", effect: "NoSchedule" }];
    const nodeConfig = { machineType: "n2-standard-4", labels: { team: "shop" }, taints };
    await askFor(sandbox, "batch");
    stack.declare(
      ...["sealed", "labelled", "tainted"].map((name) => single(name, { nodeConfig })),
      smallClass("batch"),
      smallClass("idle"),
    );
    await stack.up();
    const machines = await machineNames(sandbox);
    const marks = async () => (await nodesOf(sandbox)).map(({ metadata, spec }) => [metadata?.labels, spec?.taints]);
    const before = await marks();

    const created = (await stack.kubectl("get", "nodepools", "-o", "name")).match(/batch-\w+/)?.[0];
    await stack.kubectl("delete", "secret", "-n", NAMESPACE, "pool-sealed", `pool-${created}`, "class-idle");
    await stack.kubectl("label", "node", "-l", "nodepools.internal/pool=labelled", "--overwrite", "team=other");
    await stack.kubectl("taint", "node", "-l", "nodepools.internal/pool=tainted", "only-");
    const { output } = await stack.preview();
    const expected = [
      /sealed: Secret \S+pool-sealed is missing/,
      /labelled: Node \S+ lacks the label team/,
      /tainted: Node \S+ lacks the taint only/,
      /batch: Secret \S+pool-batch-\w+ is missing/,
      /idle: Secret \S+class-idle is missing/,
    ];
    assert.deepEqual(
      expected.filter((line) => !line.test(output)),
      [],
      output,
    );
    await stack.up("--refresh");
    assert.deepEqual([await marks(), await machineNames(sandbox)], [before, machines]);
    await stack.preview("--expect-no-changes");

    await stopAsking(sandbox, "batch");
    await stack.kubectl("delete", "namespace", NAMESPACE);
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
