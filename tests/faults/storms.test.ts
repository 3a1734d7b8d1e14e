import { classStorm } from "./class-storm.js";
import { storm } from "./storm.js";

const BATCH = 50;

for (const [what, run, seeds] of [
  ["pool", storm, "1-200"],
  ["class", classStorm, "1-50"],
] as const) {
  /** `STORMS=FIRST-LAST` runs other seeds. */
  const [first = 1, last = first] = (process.env.STORMS ?? seeds).split("-").map(Number);
  describe(`a storm of faults, edits and commands over a ${what}`, () => {
    for (let from = first; from <= last; from += BATCH) {
      const to = Math.min(last, from + BATCH - 1);
      it(`breaks no guarantee, and the ${what} settles after it, for seeds ${from} to ${to}`, async () => {
        for (let seed = from; seed <= to; seed++) await run(seed);
      });
    }
  });
}
