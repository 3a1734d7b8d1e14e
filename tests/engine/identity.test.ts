import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../sdk/spec/duration.js";
import { Scene } from "../support/scene.js";
import {
  assertSettled,
  configured,
  first,
  NEW,
  OLD,
  recorded,
  running,
  times,
  untilCordon,
} from "../support/shorthand.js";

describe("a machine that takes another's name", () => {
  it("inherits nothing of its predecessor's drain", async () => {
    const scene = await Scene.ready(configured({ spot: true }));
    await running(scene, { name: "slow", replicas: 3, gracePeriod: HOUR, stop: 20 * MINUTE });
    const up = scene.startUp(NEW);
    const name = await untilCordon(scene);
    await scene.sim.advance(MINUTE);
    scene.sim.cloud.recreate(name);
    const { id } = first(scene.machines.filter((it) => it.name === name));
    await scene.sim.advance(20 * SECOND);
    assert.ok(scene.status.record.retirements.every((it) => it.name !== name || it.id === id));
    await scene.sim.run(up.done);
    assertSettled(scene, times(3, NEW.version));
  });

  it("does not count on its predecessor's Ready condition", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.recreate(first(scene.names));
    const since = scene.sim.elapsed;
    await scene.up();
    assert.equal(scene.sim.elapsed - since, scene.sim.settings.boot + 30 * SECOND);
  });

  it("keeps its Node when a lagging list still shows its predecessor", async () => {
    const scene = await Scene.ready();
    await scene.sim.advance(10 * MINUTE);
    scene.sim.cloud.listLag = 5 * MINUTE;
    scene.sim.cloud.recreate(first(scene.names));
    await scene.sim.advance(2 * MINUTE);
    const deletions = recorded(scene, "deleteNode");
    await scene.up();
    assert.deepEqual([deletions, scene.sim.cloud.history.length], [[], 4]);
    assertSettled(scene, times(3, OLD.version));
  });
});
