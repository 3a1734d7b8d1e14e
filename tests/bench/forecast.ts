/** How long a forecast takes, once the cluster has been read. */
import assert from "node:assert/strict";
import { join } from "node:path";
import type * as Source from "../../sdk/simulator/forecast.js";
import { CHECKOUT } from "../support/environment.js";
import { previewOf } from "../support/forecasting.js";
import { NEW } from "../support/shorthand.js";
import { largePool, PODS_PER_NODE } from "./large-pool.js";
import type { Benchmark, Measurement } from "./measurement.js";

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
