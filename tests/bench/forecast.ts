/** How long a forecast takes, once the cluster has been read. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { splitClass } from "../../sdk/runtime/class/operations.js";
import type * as ClassSource from "../../sdk/simulator/class-forecast.js";
import type * as Source from "../../sdk/simulator/forecast.js";
import { classOf, FOUR } from "../engine/autoscaler/support.js";
import { CHECKOUT } from "../support/environment.js";
import { previewOf } from "../support/forecasting.js";
import { NEW, OLD } from "../support/shorthand.js";
import { largePool, PODS_PER_NODE } from "./large-pool.js";
import { type Benchmark, type Measurement, median, timesOf } from "./measurement.js";

const SIZES = [
  { nodes: 100, target: 2 },
  { nodes: 1000, target: 25 },
];

export const forecast: Benchmark = async () => {
  // The built code is what users run, and building the pool has not warmed it up.
  const built: typeof Source = await import(join(CHECKOUT, "dist/sdk/simulator/forecast.js"));
  const results: Measurement[] = [];
  for (const { nodes, target } of SIZES) {
    const preview = await previewOf(await largePool(nodes), NEW);
    const [start, usage] = [performance.now(), process.cpuUsage()];
    const { certain } = await built.forecast(...preview);
    const [value, { user, system }] = [(performance.now() - start) / 1000, process.cpuUsage(usage)];
    assert.equal(certain.replaced, nodes);
    const name = `${nodes} nodes and ${nodes * PODS_PER_NODE} pods`;
    results.push({ name, value, unit: "s", target }, { name: `${name}, CPU`, value: (user + system) / 1e6, unit: "s" });
  }
  return results;
};

/** A new version for a class whose nodes each hold ten pods. */
export const classForecast: Benchmark = async () => {
  const built: typeof ClassSource = await import(join(CHECKOUT, "dist/sdk/simulator/class-forecast.js"));
  const results: Measurement[] = [];
  for (const nodes of [20, 200]) {
    const batch = classOf([FOUR], { ...OLD, limits: { cores: 100_000 } });
    for (let app = 1; app < nodes; app++) batch.ask(`app-${app}`, 10, 380);
    await batch.serve("app-0", 10, 380);
    const { sim, input } = batch;
    const snapshot = await sim.run(built.classSnapshotOf(sim.connect().cluster, input.name, async () => sim.settings));
    const times = await timesOf(1, async () =>
      assert.deepEqual((await built.forecastClass(snapshot, splitClass({ ...input, ...NEW }))).removed, {
        [FOUR.machineType]: nodes,
      }),
    );
    results.push({ name: `${nodes} nodes and ${10 * nodes} pods`, value: median(times) / 1000, unit: "s" });
  }
  return results;
};
