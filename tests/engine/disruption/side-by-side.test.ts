import assert from "node:assert/strict";
import { isServing } from "../../../sdk/engine/workloads/pods.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { Scene } from "../../support/scene.js";
import { assertSettled, first, NEW, running } from "../../support/shorthand.js";

/** Two pools of one node, which one `pulumi up` rolls in step. */
async function twoPools(input: Partial<PoolInput> = {}, latency = 20) {
  const left = await Scene.ready({ name: "left", nodeCount: 1, ...input }, { latency });
  const { sim } = left;
  const pools = [left, await Scene.ready({ name: "right", nodeCount: 1, ...input }, { sim })];
  async function roll() {
    await sim.run(Promise.all(pools.map((pool) => pool.startUp(NEW).done)));
    for (const pool of pools) assertSettled(pool, [NEW.version]);
  }
  return { sim, left, roll, nodes: pools.map(({ names }) => first(names)) };
}

describe("pools that roll side by side", () => {
  for (const latency of [0, 20, 400]) {
    it(`leave a workload with no budget a ready pod, at a latency of ${latency} ms`, async () => {
      const { sim, left, roll, nodes } = await twoPools({}, latency);
      await running(left, { name: "api", replicas: 2 });
      assert.deepEqual(new Set(sim.podsOf("api").map(({ node }) => node)), new Set(nodes));
      sim.onStep(() => assert.ok(sim.podsOf("api").some(isServing)));
      await roll();
    });
  }

  it("both stay in the load balancers while their draining nodes are the last backends", async () => {
    const upgradeSettings = { maxSurge: 0, maxUnavailable: 1 };
    const { sim, left, roll, nodes } = await twoPools({ upgradeSettings });
    for (const node of nodes) await running(left, { name: node, node, stop: 25 * SECOND });
    let lastExcluded = 0;
    const since = sim.elapsed;
    sim.onStep(() => {
      const excluded = sim.view.nodes.all().some(({ labels }) => Label.excludeFromLoadBalancers in labels);
      if (excluded) lastExcluded = sim.elapsed - since;
    });
    await roll();
    // Pools that decide in the same instant learn of each other one write later.
    assert.ok(lastExcluded < SECOND, `a node was excluded after ${lastExcluded} ms`);
  });
});
