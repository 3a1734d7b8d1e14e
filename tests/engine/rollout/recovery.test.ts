import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { assertSettled, configured, NEW, OLD, recorded, times, untilCordon } from "../../support/shorthand.js";

/** Kills `pulumi up` just before or after its nth write. False if it finishes first. */
async function killedAt(scene: Scene, changes: Parameters<Scene["startUp"]>[0], step: number) {
  const up = scene.startUp(changes);
  let steps = 0;
  up.connection.intercept(async ({ writes, port }, proceed) => {
    const counts = writes && port !== "leases";
    if (counts && steps++ === step) up.kill();
    const result = steps === step + 1 && counts ? undefined : proceed();
    if (counts && steps++ === step) up.kill();
    return result;
  });
  return scene.sim.run(Promise.race([up.done.then(() => false), up.connection.killed.then(() => true)]));
}

describe("a runner that is killed", () => {
  for (const [what, changes] of [
    ["finishes the rollout", NEW],
    ["restores the old revision after a revert", OLD],
  ] as const) {
    it(`at any write is followed by one that ${what}`, async () => {
      for (let step = 0; ; step++) {
        const scene = await Scene.ready({ nodeCount: 2 });
        await scene.app("api", 2);
        if (!(await killedAt(scene, NEW, step))) return assert.ok(step > 50);
        await scene.up(changes);
        assertSettled(scene, times(2, changes.version));
      }
    });
  }

  it("at any write of a creation leaves nothing that a destroy misses, or has to buy", async () => {
    for (let step = 0; ; step++) {
      const scene = new Scene({ nodeCount: 2 });
      scene.sim.cloud.listLag = MINUTE;
      if (!(await killedAt(scene, {}, step))) return assert.ok(step > 10);
      await scene.sim.advance(0);
      const bought = recorded(scene, "createMachine");
      await scene.destroy();
      await scene.sim.advance(5 * MINUTE);
      assert.deepEqual([scene.machines, scene.nodes, [...scene.sim.pools], bought], [[], [], [], []], `step ${step}`);
      scene.guard.assertNoLeak();
    }
  });

  it("does not cost a healthy node that joined while nobody watched", async () => {
    const scene = await Scene.ready();
    const up = scene.startUp(NEW);
    await scene.sim.advance(30 * SECOND);
    up.kill();
    await scene.sim.advance(2 * HOUR);
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
    assert.equal(scene.sim.cloud.history.length, 6);
  });

  it("does not restart a join timeout", async () => {
    const scene = await Scene.ready();
    const up = scene.startUp(configured({ image: "never-joins" }));
    await scene.sim.advance(14 * MINUTE);
    up.kill();
    scene.startUp();
    await scene.sim.advance(2 * MINUTE);
    assert.equal(scene.status.phase, "RolledBack");
  });
});

describe("a rollout", () => {
  it("is finished once by two runners, one of which was suspended", async () => {
    const scene = await Scene.ready();
    const sleeper = scene.startUp(NEW);
    await untilCordon(scene);
    const wake = sleeper.connection.suspend();
    const other = scene.startUp();
    await scene.sim.advance(MINUTE);
    wake();
    await scene.sim.run(Promise.all([sleeper.done, other.done]));
    assertSettled(scene, times(3, NEW.version));
    assert.equal(scene.sim.cloud.history.length, 6);
  });

  it("that is reverted halfway replaces only the new nodes", async () => {
    const scene = await Scene.ready({ nodeCount: 4 });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scene.status.progress === "2/4");
    up.kill();
    const kept = scene.machines.filter((it) => it.revision !== scene.status.record.target);
    await scene.up(OLD);
    assertSettled(scene, times(4, OLD.version));
    assert.deepEqual(
      kept.map((it) => it.goneAt),
      [undefined, undefined],
    );
  });

  it("that a third revision supersedes rolls back to the last healthy one", async () => {
    const scene = await Scene.ready();
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scene.status.progress === "1/3");
    up.kill();
    await scene.failingUp(configured({ image: "never-joins" }));
    assert.deepEqual([scene.status.phase, scene.versions], ["RolledBack", times(3, OLD.version)]);
  });

  for (const empty of [false, true]) {
    it(`changes nothing while its watch ${empty ? "shows an empty cluster" : "is stale"}`, async () => {
      const scene = await Scene.ready();
      await scene.app("api", 6);
      const up = scene.startUp(NEW);
      await untilCordon(scene);
      await scene.sim.advance(0);
      const restore = scene.sim.blind({ empty, unreachable: false });
      const stop = scene.sim.onEffect(({ kind }) => assert.fail(`${kind} while blind`));
      await scene.sim.advance(5 * MINUTE);
      assert.match(scene.text, /Nothing is changed until this passes: the watch is disconnected/);
      stop();
      restore();
      await scene.sim.run(up.done);
      assertSettled(scene, times(3, NEW.version));
    });
  }

  it("outlasts an API server that is down for a while", async () => {
    const scene = await Scene.ready();
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    const restore = scene.sim.blind();
    await scene.sim.advance(5 * MINUTE);
    restore();
    await scene.sim.run(up.done);
    assertSettled(scene, times(3, NEW.version));
  });

  it("buys and removes nothing extra when the cloud's list lags or fails", async () => {
    const scene = await Scene.ready({}, { latency: 50 });
    scene.sim.cloud.listLag = 10 * MINUTE;
    scene.sim.cloud.failNext("list", "transient", 3);
    await scene.up(NEW);
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
    assert.equal(scene.sim.cloud.history.length, 6);
  });

  it("removes nothing while most of a zone is unreachable", async () => {
    const scene = await Scene.ready({ drain: { timeout: "10m" } });
    const heal = scene.sim.partition(scene.names.slice(1));
    const deletions = recorded(scene, "deleteMachine");
    assert.match(await scene.failingUp(NEW), /Nothing is removed in us-central1-a while 2 of/);
    assert.equal(deletions.length, 0);
    heal();
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
  });
});
