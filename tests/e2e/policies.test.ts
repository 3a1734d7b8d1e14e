import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../support/environment.js";
import { testSandbox } from "../support/sandbox.js";
import { code, computeClass, pool, poolStack, secret } from "../support/stack.js";
import { assertRefused } from "./checks.js";

describe("`pulumi preview --policy-pack policies`", () => {
  it("stops a violating program, and passes one whose values are partly unknown", async () => {
    const stack = await poolStack(await testSandbox());
    const config = join(stack.dir, "policy.json");
    writeFileSync(config, JSON.stringify({ "pool-size": { maxNodes: 5 }, "no-forced-drain": "mandatory" }));
    const pack = ["--policy-pack", join(CHECKOUT, "policies"), "--policy-pack-config", config];

    const nodeConfig = {
      machineType: "n2-standard-4",
      labels: { "cloud.google.com/compute-class": secret("hunter2") },
    };
    stack.declare(pool("web", { nodeCount: 6, nodeConfig, drain: { onTimeout: "force" } }));
    const output = await assertRefused(
      stack.start("preview", ...pack),
      /nodeCount allows 6 nodes in all zones, and the limit is 5/,
      /drain.onTimeout is "force"/,
      /lacks the taint/,
    );
    assert.doesNotMatch(output, /hunter2/);

    stack.declare(pool("web"), computeClass("batch", { priorities: [{ nodepools: ["wbe"] }] }));
    await assertRefused(stack.start("preview", ...pack), /names "wbe", which is no pool of this stack/);

    stack.declare(
      pool("web"),
      pool("api", { nodeCount: code("web.updatedNodes") }),
      computeClass("batch", { priorities: [{ machineFamily: "n2", spot: true }] }),
    );
    const passed = await stack.preview(...pack);
    assert.match(passed.output, /priorities are all Spot/);
    assert.doesNotMatch(passed.output, /pool-size|can't run policy/);
  });
});
