/** `npm run bench -- [NAME...] [--json]`. To add a benchmark, write a `Benchmark` and list it here. */
import { availableParallelism } from "node:os";
import { Argument, program } from "commander";
import { table } from "../../sdk/cli/table.js";
import { cleanUp } from "../support/cleanup.js";
import { stopSharedSandbox } from "../support/sandbox.js";
import { adopting } from "./adopting.js";
import { cost } from "./cost.js";
import { classForecast, forecast } from "./forecast.js";
import { importing } from "./importing.js";
import { largePreview } from "./large-preview.js";
import { type Benchmark, type Measurement, type Options, verdictOn } from "./measurement.js";
import { manyPools } from "./many-pools.js";
import { previewing } from "./previewing.js";
import { reaction } from "./reaction.js";
import { accuracy } from "./rollout/accuracy.js";
import { rollout } from "./rollout/rollout.js";
import { scale } from "./scale.js";
import { planning, scaling } from "./scaling.js";
import { traffic } from "./traffic.js";

const BENCHMARKS: Record<string, Benchmark> = {
  rollout,
  accuracy,
  reaction,
  scaling,
  planning,
  cost,
  importing,
  previewing,
  "many-pools": manyPools,
  "large-preview": largePreview,
  adopting,
  forecast,
  "class-forecast": classForecast,
  scale,
  traffic,
};

program
  .name("npm run bench --")
  .addArgument(new Argument("[name...]", "default: all").choices(Object.keys(BENCHMARKS)))
  .option("--json", "print JSON")
  .option(
    "--seed <text>",
    "chooses the workloads of rollout, and more for cost; with a list, rollout gives medians",
    "1",
  )
  .option("--at-once <count>", "the runs of rollout that share the machine", Number, availableParallelism())
  .option(
    "--only <pattern>",
    'the runs of rollout, cost or traffic to make, such as "boot-limited ours"',
    (it) => new RegExp(it),
    /./,
  )
  .parse();
// Without `--`, npm keeps the flag for itself and passes it on in the environment.
const json = program.opts().json ?? process.env.npm_config_json === "true";

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(130));
const results: (Measurement & { benchmark: string })[] = [];
try {
  for (const [benchmark, measure] of Object.entries(BENCHMARKS)) {
    if (program.args.length && !program.args.includes(benchmark)) continue;
    results.push(...(await measure(program.opts<Options>()).finally(cleanUp)).map((it) => ({ benchmark, ...it })));
  }
} finally {
  await stopSharedSandbox();
}

const rounded = (value: number) => String(Number(value.toFixed(2)));
const cellsOf = (it: (typeof results)[number]) => [it.benchmark, it.name, `${rounded(it.value)} ${it.unit}`];
const HEAD = ["BENCHMARK", "MEASUREMENT", "VALUE"];

function tables() {
  const plain = results.filter((it) => !it.columns);
  const wide = Map.groupBy(
    results.filter((it) => it.columns),
    (it) => it.benchmark,
  )
    .values()
    .map((rows) => {
      const titles = Object.keys(rows[0]?.columns ?? {}).map((key) => key.replace(/[A-Z]/g, " $&").toUpperCase());
      return [
        [...HEAD, ...titles],
        ...rows.map((it) => [...cellsOf(it), ...Object.values(it.columns ?? {}).map(rounded)]),
      ];
    });
  return [...wide, [[...HEAD, "TARGET"], ...plain.map((it) => [...cellsOf(it), verdictOn(it)])]].flatMap((rows) =>
    rows.length > 1 ? table(rows) : [],
  );
}

console.log(json ? JSON.stringify(results, undefined, 2) : tables().join("\n\n"));
