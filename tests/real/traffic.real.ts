import assert from "node:assert/strict";
import { rollUnderLoad } from "./traffic.js";

describe("real nodes that are replaced under 400 requests a second", function () {
  this.timeout("6m");

  for (const way of ["surgeReplicas, surge", "surgeReplicas, blue-green", "surgeReplicas, rollback"] as const) {
    it(`fail none with ${way}`, async () => {
      const { deleted, failures, output } = await rollUnderLoad(way);
      const failed = Object.entries(failures).flatMap(([app, all]) => all.map((it) => `${it} (${app})`));
      assert.ok(!failed.length, [`${failed.length} failed`, ...[...failed.slice(0, 30), ...output].sort()].join("\n"));
      assert.equal(deleted, 3);
    });
  }

  it("fail those of the single replica alone under the default settings", async () => {
    const { single = [], ...others } = (await rollUnderLoad("default settings, surge")).failures;
    assert.ok(single.length > 0);
    assert.deepEqual(others, { replicated: [], ingress: [], stateful: [] });
  });
});
