/** The part of `npm run bench -- traffic` that runs inside the rig. It takes a pattern of runs, and prints JSON. */
import { SECOND } from "../../sdk/spec/duration.js";
import type { Measurement } from "../bench/measurement.js";
import { cleanUp } from "../support/cleanup.js";
import { rollUnderLoad, WAYS } from "./traffic.js";

const RUNS = 3;

const only = new RegExp(process.argv[2] ?? "");
const results: Measurement[] = [];
for (const way of Object.keys(WAYS).filter((it) => only.test(it)) as (keyof typeof WAYS)[]) {
  for (let run = 1; run <= RUNS; run++) {
    console.error(`${way}, run ${run}`);
    const { duration, sent, failures } = await rollUnderLoad(way).finally(cleanUp);
    const counts = Object.fromEntries(Object.entries(failures).map(([app, all]) => [app, all.length]));
    const value = Object.values(failures).flat().length;
    const columns = { ...counts, sent, seconds: Math.round(duration / SECOND) };
    results.push({ name: `${way}, run ${run}`, value, unit: "failed", columns });
  }
}
process.stdout.write(JSON.stringify(results), () => process.exit(0));
