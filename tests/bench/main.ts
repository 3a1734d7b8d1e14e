/** `npm run bench -- [NAME...] [--json]`. To add a benchmark, write a `Benchmark` and list it here. */
import { Argument, program } from "commander";
import { table } from "../../sdk/cli/table.js";
import { cleanUp } from "../support/cleanup.js";
import { stopSharedSandbox } from "../support/sandbox.js";
import { importing } from "./importing.js";
import type { Benchmark, Measurement } from "./measurement.js";
import { reaction } from "./reaction.js";
import { planning, scaling } from "./scaling.js";

const BENCHMARKS: Record<string, Benchmark> = { reaction, scaling, planning, importing };

program
  .name("npm run bench --")
  .addArgument(new Argument("[name...]", "default: all").choices(Object.keys(BENCHMARKS)))
  .option("--json", "print JSON")
  .parse();
// Without `--`, npm keeps the flag for itself and passes it on in the environment.
const json = program.opts().json ?? process.env.npm_config_json === "true";

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(130));
const results: (Measurement & { benchmark: string })[] = [];
try {
  for (const [benchmark, measure] of Object.entries(BENCHMARKS)) {
    if (program.args.length && !program.args.includes(benchmark)) continue;
    results.push(...(await measure().finally(cleanUp)).map((it) => ({ benchmark, ...it })));
  }
} finally {
  await stopSharedSandbox();
}

const rows = results.map(({ benchmark, name, value, unit, target }) => [
  benchmark,
  name,
  `${Number(value.toFixed(2))} ${unit}`,
  target === undefined ? "" : `under ${target} ${unit}: ${value < target ? "met" : "MISSED"}`,
]);
console.log(
  json ? JSON.stringify(results, undefined, 2) : table([["BENCHMARK", "MEASUREMENT", "VALUE", "TARGET"], ...rows]),
);
