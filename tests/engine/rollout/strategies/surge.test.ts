import assert from "node:assert/strict";
import { MINUTE } from "../../../../sdk/spec/duration.js";
import { Label } from "../../../../sdk/spec/names.js";
import { A, B, Scene } from "../../../support/scene.js";

const NEW = { version: "1.34.1" };
const all = (count: number, version = NEW.version) => Array(count).fill(version);

describe("a surge upgrade", () => {
  it("keeps 5 nodes between 4 and 7 with maxSurge 2 and maxUnavailable 1", async () => {
    const scene = await Scene.ready({ nodeCount: 5, upgradeSettings: { maxSurge: 2, maxUnavailable: 1 } });
    await scene.app("api", 10);
    await scene.up(NEW);
    assert.deepEqual(scene.versions, all(5));
    assert.deepEqual([scene.guard.fewestUsable, scene.guard.peakMachines], [4, 7]);
    scene.guard.assertNoLeak();
  });

  for (const [maxSurge, maxUnavailable, fewest, peak] of [
    [1, 0, 25, 26],
    [0, 20, 5, 25],
    [20, 0, 25, 45],
    [0, 1, 24, 25],
  ] as const) {
    it(`uses all of its budget and no more with maxSurge ${maxSurge} and maxUnavailable ${maxUnavailable}`, async () => {
      const scene = await Scene.ready({ nodeCount: 25, upgradeSettings: { maxSurge, maxUnavailable } });
      await scene.up(NEW);
      assert.deepEqual(scene.versions, all(25));
      assert.deepEqual([scene.guard.fewestUsable, scene.guard.peakMachines], [fewest, peak]);
    });
  }

  it("replaces no more than maxParallel nodes at once", async () => {
    const scene = await Scene.ready({ nodeCount: 30, upgradeSettings: { maxSurge: 25 } });
    await scene.up(NEW);
    assert.equal(scene.guard.peakMachines, 50);
  });

  it("finishes one zone before it starts the next", async () => {
    const scene = await Scene.ready({ nodeLocations: [A, B], upgradeSettings: { maxSurge: 2 } });
    await scene.up(NEW);
    assert.deepEqual(
      scene.sim.cloud.history.slice(6).map((it) => it.zone),
      [A, A, A, B, B, B],
    );
    assert.equal(scene.guard.peakMachines, 8);
  });

  it("boots the next zone's first machines while the last ones of a zone boot, and drains in one zone at a time", async () => {
    const scene = await Scene.ready({ nodeLocations: [A, B], upgradeSettings: { maxSurge: 1, maxUnavailable: 2 } });
    await scene.app("api", 6);
    const booting = () => new Set(scene.status.record.launches.map(({ zone }) => zone));
    const up = scene.startUp(NEW);
    await scene.sim.until(() => booting().size === 2, 10 * MINUTE);
    assert.deepEqual(
      [scene.nodes.filter((node) => node.unschedulable && node.labels[Label.zone] === B), scene.machines.length],
      [[], 7],
    );
    await scene.sim.run(up.done);
    assert.equal(scene.guard.peakMachines, 7);
  });

  it("waits with every old node serving while there is no capacity, and goes on when there is", async () => {
    const scene = await Scene.ready({ upgradeSettings: { maxSurge: 1, maxUnavailable: 1 } });
    scene.sim.cloud.stock("n2", 0);
    const up = scene.startUp(NEW);
    await scene.sim.advance(20 * MINUTE);
    assert.match(scene.status.message, /lacks 1 machine.*stockout/);
    assert.equal(scene.guard.fewestUsable, 3);
    scene.sim.cloud.stock("n2", 10);
    await scene.sim.run(up.done);
    assert.deepEqual(scene.versions, all(3));
  });

  it("rolls back a revision whose machines never join, with every old node still serving", async () => {
    const scene = await Scene.ready({ nodeCount: 6, upgradeSettings: { maxSurge: 3, maxUnavailable: 1 } });
    const before = scene.names;
    const error = await scene.failingUp({ nodeConfig: { machineType: "n2-standard-4", image: "never-joins" } });
    assert.match(error, /RolledBack.*still waited for its node to register after 15m/s);
    assert.deepEqual(scene.names, before);
    assert.deepEqual([scene.guard.fewestUsable, scene.sim.cloud.history.length], [6, 9]);
    scene.guard.assertNoLeak();
  });

  it("keeps every old machine when pods do not run on the new revision", async () => {
    const scene = await Scene.ready({ upgradeSettings: { maxSurge: 2 } });
    await scene.app("api", 6);
    const before = scene.names;
    const error = await scene.failingUp({ nodeConfig: { machineType: "n2-standard-4", image: "breaks-pods" } });
    assert.match(error, /pod default\/api-\d+ is crash-looping on new node/);
    assert.deepEqual(scene.names, before);
    await scene.destroy(true);
    assert.deepEqual([scene.machines, scene.nodes, [...scene.sim.pools]], [[], [], []]);
  });
});
