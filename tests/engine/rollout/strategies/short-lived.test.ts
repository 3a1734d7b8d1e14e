import assert from "node:assert/strict";
import { DAY, HOUR } from "../../../../sdk/spec/duration.js";
import { Scene } from "../../../support/scene.js";
import { assertSettled, configured, cordoned, first, FOR_DAYS, NEW, OLD, times } from "../../../support/shorthand.js";

const FLEX = configured({ flexStart: true });

/** One old machine has gone early, and its replacement has the new revision. */
async function mixed() {
  const scene = await Scene.ready(FLEX, FOR_DAYS);
  await scene.up(NEW);
  await scene.sim.advance(DAY);
  scene.sim.cloud.preempt(first(scene.names));
  await scene.up();
  return scene;
}

describe("a short-lived upgrade", () => {
  it("returns at once, evicts nothing, and has converged after seven days", async () => {
    const scene = await Scene.ready(FLEX, FOR_DAYS);
    await scene.app("train", 3);
    const since = scene.sim.elapsed;
    await scene.up(NEW);
    assert.deepEqual([scene.sim.elapsed, scene.status.phase, cordoned(scene)], [since, "Converging", []]);
    await scene.sim.advance(7 * DAY);
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
    assert.equal(scene.guard.moves.total, 0);
  });

  it("gives the new revision to a machine that replaces a lost one", async () => {
    const scene = await mixed();
    assert.deepEqual([scene.versions, scene.status.progress], [[OLD.version, OLD.version, NEW.version], "1/3"]);
  });

  it("returns at once from a revert too, and lets the new machines run out", async () => {
    const scene = await mixed();
    const [since, names] = [scene.sim.elapsed, scene.names];
    await scene.up(OLD);
    assert.deepEqual([scene.sim.elapsed, scene.names], [since, names]);
    await scene.sim.advance(7 * DAY);
    await scene.up();
    assertSettled(scene, times(3, OLD.version));
  });

  it("tells a later `pulumi up` at once that an operator has rolled it back", async () => {
    const scene = await mixed();
    await scene.command("rollback");
    const since = scene.sim.elapsed;
    assert.match(await scene.failingUp(), /being rolled back at an operator's command/);
    assert.equal(scene.sim.elapsed, since);
    await scene.command("resume");
    assert.deepEqual([scene.status.phase, scene.status.version], ["Converging", NEW.version]);
  });

  it("shrinks by old machines first", async () => {
    const scene = await mixed();
    await scene.up({ nodeCount: 1 });
    assertSettled(scene, [NEW.version]);
  });

  it("rolls back when a machine of the new revision never joins", async () => {
    const scene = await Scene.ready(FLEX, FOR_DAYS);
    scene.sim.cloud.behave(({ template }) => ({ neverJoins: template.version === NEW.version }));
    assert.match(await scene.failingUp({ ...NEW, nodeCount: 4 }), /health gate failed.*rolled back/);
    assert.deepEqual(scene.versions, times(4, OLD.version));
  });

  it("is not used for machines that would never run out", async () => {
    const scene = await Scene.ready();
    await scene.up(FLEX);
    assert.match(scene.text, /by surge/);
    assert.ok(scene.machines.every(({ expiresAt = 0 }) => expiresAt > scene.sim.clock.now() + HOUR));
  });
});
