import assert from "node:assert/strict";
import { splitClass } from "../../sdk/runtime/class/operations.js";
import { classSnapshotOf, describeClassForecast, forecastClass } from "../../sdk/simulator/class-forecast.js";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import { classOf, FOUR, MIGRATING, WHOLE } from "../engine/autoscaler/support.js";
import type { ClassScene } from "../support/class-scene.js";
import { NEW, OLD } from "../support/shorthand.js";

async function forecastOf({ sim, input }: ClassScene, changes: Partial<ClassInput>) {
  const snapshot = await sim.run(classSnapshotOf(sim.connect().cluster, input.name, async () => sim.settings));
  return forecastClass(snapshot, splitClass({ ...input, ...changes }));
}

describe("a class's forecast", () => {
  const CHANGES: Record<string, [Partial<ClassInput>, object, object]> = {
    "no change": [{}, {}, {}],
    "a new version": [NEW, { "n2-standard-4": 3 }, { "n2-standard-4": 3 }],
    "a floor": [{ minimumCapacity: { targetNodeCount: 5 } }, { "n2-standard-4": 2 }, {}],
    "new rules": [
      { priorities: [{ ...FOUR, spot: true }, FOUR], ...MIGRATING },
      { "Spot n2-standard-4": 3 },
      { "n2-standard-4": 3 },
    ],
  };
  for (const [what, [changes, bought, removed]] of Object.entries(CHANGES)) {
    it(`of ${what} gives the machines and the cost that the update then has`, async () => {
      const batch = classOf([FOUR], OLD);
      await batch.serve("app", 3, WHOLE);
      const said = await forecastOf(batch, changes);
      assert.deepEqual([said.bought, said.removed, batch.sim.cloud.history.length], [bought, removed, 3]);
      await batch.up(changes);
      assert.equal(said.cost.after, batch.status?.cost?.hourly);
    });
  }

  it("names a budget that would stop the rollout", async () => {
    const batch = classOf([FOUR], OLD);
    await batch.serve("app", 2, WHOLE);
    batch.sim.addBudget({ name: "app", minAvailable: 2 });
    assert.match(
      describeClassForecast(await forecastOf(batch, NEW)).join("\n"),
      /It would stop: .*budget default\/app/s,
    );
  });
});
