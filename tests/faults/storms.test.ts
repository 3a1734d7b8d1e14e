import { classStorm } from "./class-storm.js";
import { batchesOf, seedsIn } from "./seeds.js";
import { storm } from "./storm.js";

for (const [what, run, usual] of [
  ["pool", storm, "1-100"],
  ["class", classStorm, "1-50"],
] as const) {
  describe(`a storm of faults, edits and commands over a ${what}`, () => {
    for (const { seeds, range } of batchesOf(seedsIn("STORMS", usual))) {
      it(`breaks no guarantee, and the ${what} settles after it, for seeds ${range}`, async () => {
        for (const seed of seeds) await run(seed);
      });
    }
  });
}
