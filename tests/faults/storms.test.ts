import { storm } from "./storm.js";

/** `STORMS=FIRST-LAST` runs other seeds. */
const [first = 1, last = first] = (process.env.STORMS ?? "1-200").split("-").map(Number);
const BATCH = 50;

describe("a storm of faults, edits and commands", () => {
  for (let from = first; from <= last; from += BATCH) {
    const to = Math.min(last, from + BATCH - 1);
    it(`breaks no guarantee, and the pool settles after it, for seeds ${from} to ${to}`, async () => {
      for (let seed = from; seed <= to; seed++) await storm(seed);
    });
  }
});
