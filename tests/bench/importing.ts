import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { type Benchmark, type Measurement, median } from "./measurement.js";

const RUNS = 7;
const ENTRIES = ["pulumi-nodepools", "pulumi-nodepools/sandbox", "pulumi-nodepools/components"];

/** In a new process that has loaded Pulumi, as every program has. */
async function importTime(entry: string) {
  const program = `
    await import("@pulumi/pulumi");
    const start = performance.now();
    await import("${entry}");
    console.log(String(performance.now() - start));
  `;
  const node = new Command(process.execPath, ["--input-type=module", "--eval", program], { cwd: CHECKOUT });
  return parseFloat((await node.succeeds()).stdout);
}

export const importing: Benchmark = async () => {
  const results: Measurement[] = [];
  for (const entry of ENTRIES) {
    const times = [];
    for (let run = 0; run < RUNS; run++) times.push(await importTime(entry));
    results.push({ name: `added by ${entry}, median of ${RUNS}`, value: median(times), unit: "ms", target: 300 });
  }
  return results;
};
