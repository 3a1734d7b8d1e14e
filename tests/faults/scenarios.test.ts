import assert from "node:assert/strict";
import * as fc from "fast-check";
import { drawing, scenarios } from "./scenarios/generate.js";
import { onSimulator } from "./scenarios/on-simulator.js";
import { play } from "./scenarios/play.js";
import { batchesOf, seedsIn } from "./seeds.js";

/** Shrinking plays hundreds of scenarios, so it is for a seed that is run by itself. */
async function failureOf(seed: number, shrink: boolean) {
  const property = fc.property(scenarios, async (it) => void (await play(it, onSimulator(it))));
  try {
    await fc.assert(property, { ...drawing(seed), endOnFailure: !shrink });
    return [];
  } catch (error) {
    const { message } = ((error as Error).cause ?? error) as Error;
    return [`SCENARIOS=${seed}: ${shrink ? message : message.split("\n")[0]}`];
  }
}

describe("a generated scenario on the simulator", () => {
  const all = seedsIn("SCENARIOS", "1-200");
  for (const { seeds, range } of batchesOf(all)) {
    it(`breaks no guarantee, and finishes if it safely can, for seeds ${range}`, async () => {
      const failures = [];
      for (const seed of seeds) failures.push(await failureOf(seed, all.length === 1));
      assert.ok(!failures.flat().length, failures.flat().join("\n"));
    });
  }
});
