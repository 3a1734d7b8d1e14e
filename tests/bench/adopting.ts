/** What it takes to adopt the nodes of a GKE node pool on the sandbox. */
import assert from "node:assert/strict";
import { SECOND } from "../../sdk/spec/duration.js";
import { Label } from "../../sdk/spec/names.js";
import { testSandbox } from "../support/sandbox.js";
import { code, OLD, pool, poolStack } from "../support/stack.js";
import { type Benchmark, type Measurement, median, timesOf } from "./measurement.js";

export const adopting: Benchmark = async () => {
  const sandbox = await testSandbox();
  const results: Measurement[] = [];
  for (const nodeCount of [3, 50]) {
    const [stack, name] = [await poolStack(sandbox), `legacy${nodeCount}`];
    await stack.nodepools("sandbox", "foreign-pool", name, String(nodeCount), "--node-version", OLD).succeeds();
    const adopt = { nodeSelector: { [Label.gkeNodePool]: name } };
    stack.declare(pool(`web${nodeCount}`, { cloud: code("sandbox({ kind: 'gke' }).cloud"), adopt, nodeCount }));
    const previews = await timesOf(3, async () => assert.match((await stack.preview()).output, /none is replaced/));
    results.push(
      { name: `preview, ${nodeCount} nodes, median of 3`, value: median(previews) / SECOND, unit: "s" },
      { name: `up, ${nodeCount} nodes`, value: median(await timesOf(1, stack.up)) / SECOND, unit: "s" },
    );
  }
  return results;
};
