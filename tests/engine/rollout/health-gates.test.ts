import assert from "node:assert/strict";
import type { Probe } from "../../../sdk/runtime/pool/probe.js";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  blueGreen,
  configured,
  cordoned,
  first,
  NEW,
  OLD,
  recorded,
  running,
  times,
} from "../../support/shorthand.js";

const BROKEN = { ...NEW, ...configured({ image: "breaks-pods" }) };
const SOAKS = blueGreen({ batchSoakDuration: "5m" }, "30m");
const CHECKS = {
  http: { url: "http://127.0.0.1:1/healthz" },
  prometheus: { url: "http://127.0.0.1:1", query: "errors", max: 1 },
};

const green = (scene: Scene) => scene.nodes.filter((node) => node.version === NEW.version).map((node) => node.name);

function assertRolledBack(scene: Scene) {
  assert.deepEqual([scene.status.phase, scene.versions, cordoned(scene)], ["RolledBack", times(3, OLD.version), []]);
  scene.guard.assertNoLeak();
}

/** A pool with one check, which answers as `service.healthy` says. */
async function checked(check: keyof typeof CHECKS, input: Partial<PoolInput> = {}) {
  const service = { healthy: true };
  const probe: Probe = () => Promise.resolve({ passed: service.healthy, detail: "it answers 503" });
  const scene = await Scene.ready({ ...input, health: { ...input.health, [check]: CHECKS[check] } }, { probe });
  await scene.app("api", 6);
  return { scene, service };
}

for (const [strategy, input] of [
  ["surge", {}],
  ["blue-green", SOAKS],
] as const) {
  describe(`the health gates of ${strategy}`, () => {
    it("roll back to the very same machines when moved pods never get ready", async () => {
      const scene = await Scene.ready(input);
      await scene.app("api", 6);
      const old = scene.names;
      assert.match(
        await scene.failingUp(BROKEN),
        /gate failed: pod default\/api-\d+ is .* on new node web-.*rolled back/,
      );
      assertRolledBack(scene);
      assert.deepEqual(scene.names, old);
    });

    it("move no more than one pod of six, with no budget, to a revision that breaks them", async () => {
      const scene = await Scene.ready(input);
      await running(scene, { name: "api", replicas: 6 });
      const [old, evictions] = [scene.names, recorded(scene, "evict")];
      await scene.failingUp(BROKEN);
      assert.equal(evictions.filter(({ pod }) => old.includes(pod.node ?? "")).length, 1);
      assertRolledBack(scene);
    });

    it("roll back when a new node stops being Ready", async () => {
      const scene = await Scene.ready(input);
      await scene.app("api", 6);
      const up = scene.startUp(NEW);
      await scene.sim.until(() => cordoned(scene).length);
      scene.sim.partition([first(green(scene))], "False");
      assert.match(await scene.failure(up), /new node web-\S+ is no longer Ready/);
      assertRolledBack(scene);
    });

    it("pause instead by choice, with the old nodes open, until the next run", async () => {
      const { scene, service } = await checked("http", { ...input, health: { onFailure: "pause" } });
      const up = scene.startUp(NEW);
      await scene.sim.until(() => cordoned(scene).length);
      service.healthy = false;
      assert.match(await scene.failure(up), /http check fails.*paused/);
      assert.deepEqual([scene.status.paused, cordoned(scene)], [true, []]);
      service.healthy = true;
      await scene.up();
      assertSettled(scene, times(3, NEW.version));
    });

    for (const check of ["http", "prometheus"] as const) {
      it(`roll back at no cost in old nodes when the ${check} check starts to fail`, async () => {
        const { scene, service } = await checked(check, input);
        const old = scene.names;
        const up = scene.startUp(NEW);
        await scene.sim.until(() => scene.guard.moves.total);
        service.healthy = false;
        assert.match(await scene.failure(up), new RegExp(`the ${check} check fails: it answers 503`));
        assertRolledBack(scene);
        assert.deepEqual(scene.names, old);
      });
    }

    it("do not start while a check fails, and start once it passes", async () => {
      const { scene, service } = await checked("http", input);
      service.healthy = false;
      assert.match(await scene.failingUp(NEW), /http check fails before anything has changed.*startWhenFailing/);
      assert.equal(scene.sim.cloud.history.length, 3);
      service.healthy = true;
      await scene.up();
      assertSettled(scene, times(3, NEW.version));
    });

    it("excuse a workload that was failing before, and by choice a check", async () => {
      const { scene, service } = await checked("http", { ...input, health: { startWhenFailing: true } });
      await running(scene, { name: "broken", replicas: 3, neverReady: true });
      service.healthy = false;
      await scene.up(NEW);
      assert.match(scene.text, /http check fails already/);
      assertSettled(scene, times(3, NEW.version));
    });

    it("ignore trouble on another pool", async () => {
      const scene = await Scene.ready(input);
      await scene.app("api", 6, { placement: { nodeSelector: { "nodepools.internal/pool": "web" } } });
      const other = await Scene.ready({ name: "other", nodeCount: 2 }, { sim: scene.sim });
      await running(other, { name: "theirs", node: first(other.names) });
      const up = scene.startUp(NEW);
      await scene.sim.until(() => cordoned(scene).length);
      scene.sim.setConduct("theirs", { neverReady: true });
      scene.sim.partition(other.names.slice(1), "False");
      await scene.sim.run(up.done);
      assertSettled(scene, times(3, NEW.version));
    });
  });
}

describe("the soak", () => {
  async function soaking(input: Partial<PoolInput> = {}) {
    const { scene, service } = await checked("http", { ...SOAKS, ...input });
    const up = scene.startUp(NEW);
    await scene.untilPhase("Soaking");
    await scene.sim.advance(20 * MINUTE);
    return { scene, service, up };
  }

  it("rolls back when a moved workload begins to crash", async () => {
    const { scene, up } = await soaking();
    scene.sim.setConduct("api", { crashLoops: true });
    await scene.untilPhase("RollingBack");
    scene.sim.setConduct("api", { crashLoops: false });
    assert.match(await scene.failure(up), /is crash-looping on new node/);
    assertRolledBack(scene);
  });

  it("outlasts a failure that is shorter than health.failAfter", async () => {
    const { scene, service, up } = await soaking();
    service.healthy = false;
    await scene.sim.advance(30 * SECOND);
    service.healthy = true;
    await scene.sim.run(up.done);
    assertSettled(scene, times(3, NEW.version));
  });

  it("keeps blue when a later runner finds the time up and the check failing", async () => {
    const { scene, service, up } = await soaking();
    up.kill();
    service.healthy = false;
    await scene.sim.advance(HOUR);
    assert.match(await scene.failingUp(), /http check fails/);
    assertRolledBack(scene);
  });

  it("cordons blue again after a failed gate only once green is whole", async () => {
    const { scene, up } = await soaking({ health: { onFailure: "pause" } });
    const heal = scene.sim.partition([first(green(scene))], "False");
    await scene.failure(up);
    const again = scene.startUp();
    await scene.sim.advance(30 * SECOND);
    assert.deepEqual(cordoned(scene), []);
    heal();
    await scene.sim.run(again.done);
    assertSettled(scene, times(3, NEW.version));
  });

  it("leaves the decision to an operator who has paused", async () => {
    const { scene, service } = await soaking();
    await scene.command("pause");
    service.healthy = false;
    await scene.sim.advance(HOUR);
    assert.match(await scene.failingUp(), /Soaking.*paused at an operator's command/);
  });

  it("is not left by a detached run before the checks have been asked", async () => {
    const { scene, service } = await checked("http", { ...blueGreen({ batchNodeCount: 3 }), detach: true });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scene.guard.moves.total === 6);
    service.healthy = false;
    assert.match(await scene.failure(up), /http check fails/);
  });

  it("counts an excused check once it has passed", async () => {
    const { scene, service } = await checked("http", { ...SOAKS, health: { startWhenFailing: true } });
    service.healthy = false;
    const up = scene.startUp(NEW);
    await scene.untilPhase("Soaking");
    service.healthy = true;
    await scene.sim.advance(MINUTE);
    service.healthy = false;
    assert.match(await scene.failure(up), /http check fails/);
  });
});
