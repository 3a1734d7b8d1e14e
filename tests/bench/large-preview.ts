/** `pulumi preview` of an upgrade of one large pool, which a scripted API server shows in the sandbox's place. */
import assert from "node:assert/strict";
import { withCluster } from "../../sdk/runner.js";
import { SECOND } from "../../sdk/spec/duration.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, pool, poolStack } from "../support/stack.js";
import { largePool, PODS_PER_NODE } from "./large-pool.js";
import { type Benchmark, type Measurement, median, timesOf } from "./measurement.js";
import { serveCopy } from "./served-copy.js";

const SIZES = [{ nodes: 20 }, { nodes: 200, target: 5 }, { nodes: 1000 }];
const RUNS = 3;

export const largePreview: Benchmark = async () => {
  const sandbox = await testSandbox();
  const stack = await poolStack(sandbox);
  stack.declare(pool("web"));
  await stack.up();
  const { id: clusterId } = await withCluster({ kubeconfig: sandbox.kubeconfigPath }, (it) => it.identify());
  const results: Measurement[] = [];
  for (const { nodes, target } of SIZES) {
    const { sim, input } = await largePool(nodes, { cloud: sandbox.cloud });
    const { nodeCount, nodeConfig, upgradeSettings } = input;
    const kubeconfig = await serveCopy(sim, { pools: true, clusterId });
    stack.declare(pool("web", { kubeconfig, nodeCount, nodeConfig, upgradeSettings, version: NEW }));
    const times = await timesOf(RUNS, async () =>
      assert.match((await stack.preview()).output, new RegExp(`It replaces ${nodes} nodes`)),
    );
    const name = `${nodes} nodes and ${nodes * PODS_PER_NODE} pods, median of ${RUNS}`;
    results.push({ name, value: median(times) / SECOND, unit: "s", target });
  }
  return results;
};
