import assert from "node:assert/strict";
import { join } from "node:path";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { classWith, fixture, saved } from "./files.js";

const node = (...args: string[]) => new Command(process.execPath, args, { cwd: fixture(".") });
const validate = (...args: string[]) => node(join(CHECKOUT, "dist/sdk/cli/main.js"), "validate", ...args);

describe("nodepools validate", () => {
  it("succeeds for classes that are valid for GKE, and says which it cannot run", async () => {
    const { stdout } = await validate("classes.yaml", "gke-only.yaml").succeeds();
    assert.match(stdout, /^classes.yaml:2: batch is valid for GKE, and nodepools can run it$/m);
    assert.match(stdout, /training is valid for GKE, but nodepools cannot run it\n {2}gke-only.yaml:9: \S+\.tpu /);
  });

  it("exits with 1 for an invalid or missing file, and still judges the others", async () => {
    const file = saved(classWith("priorities: 3"));
    const { code, stdout } = await validate(file, "missing.yaml", "gke-only.yaml", "--json").ended;
    const [invalid, missing, gkeOnly] = JSON.parse(stdout);
    assert.equal(code, 1);
    assert.deepEqual(invalid.classes[0].problems, [
      { file, line: 5, field: "spec.priorities", message: "must be a list (given: 3)" },
    ]);
    assert.match(missing.problems[0].message, /cannot be read/);
    assert.deepEqual([gkeOnly.valid, gkeOnly.classes[0].validForGke, gkeOnly.classes[0].runnable], [true, true, false]);
  });
});

describe("the package's loadComputeClasses", () => {
  for (const [type, load] of [
    ["commonjs", "require"],
    ["module", "await import"],
  ]) {
    it(`works from a ${type} program`, async () => {
      const program = `console.log((${load}("pulumi-nodepools")).loadComputeClasses("classes.yaml")[1].name)`;
      assert.equal((await node(`--input-type=${type}`, "--eval", program).succeeds()).stdout, "web\n");
    });
  }
});
