import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  blueGreen,
  cordoned,
  first,
  heldPod,
  NEW,
  OLD,
  recorded,
  request,
  times,
  untilCordon,
  untilReplaced,
} from "../../support/shorthand.js";

type Runner = ReturnType<Scene["runner"]>;

/** The calls that the runner starts from now on, as `port.method`. */
function callsOf({ connection }: Runner) {
  const calls: string[] = [];
  connection.intercept(({ port, method }, proceed) => (calls.push(`${port}.${method}`), proceed()));
  return calls;
}

describe("controllers", () => {
  for (const seconds of [0, 3, 60, 91, 95, 104, 110]) {
    it(`and a \`pulumi up\` do nothing twice, with the leader killed at ${seconds} s and the next suspended`, async () => {
      const scene = await Scene.ready({}, { latency: 20 });
      const { sim } = scene;
      await scene.app("api", 6);
      const leader = scene.startController();
      await sim.advance(SECOND);
      const standby = scene.startController();
      const [bought, evicted] = [recorded(scene, "createMachine"), recorded(scene, "evict")];
      const up = scene.startUp(NEW);
      await sim.advance(seconds * SECOND);
      assert.deepEqual([leader.leading, standby.leading], [true, false]);
      leader.kill();
      await sim.until(() => standby.leading, MINUTE);

      await sim.advance(seconds * SECOND);
      const holder = sim.plane.leases.all.get("pool-web")?.spec.holder;
      const wake = (holder?.startsWith("pulumi") ? up : standby).connection.suspend();
      await sim.advance(2 * MINUTE);
      wake();
      await sim.run(up.done, HOUR);
      assertSettled(scene, times(3, NEW.version));
      assert.deepEqual(
        [bought.length, new Set(evicted.map((it) => it.pod.uid)).size, scene.failures],
        [3, evicted.length, []],
      );
    });
  }

  for (const [done, last] of [
    ["recorded a launch", "replaceStatus"],
    ["issued its join token", "issueJoinToken"],
  ]) {
    it(`that wake past their lease act on nothing, though they had ${done}`, async () => {
      const scene = await Scene.ready();
      const { sim } = scene;
      const sleeper = scene.startController();
      await sim.advance(SECOND);
      const standby = scene.startController();
      let wake: (() => void) | undefined;
      sleeper.connection.intercept(async ({ method }, proceed) => {
        const result = await proceed();
        if (method === last && scene.status.record.launches.length) wake ??= sleeper.connection.suspend();
        return result;
      });
      const node = first(scene.names);
      request(scene, "recycle", [node]);
      await untilReplaced(scene, [node]);
      const calls = callsOf(sleeper);
      wake?.();
      await sim.advance(MINUTE);
      assert.deepEqual([[...new Set(calls)], sleeper.leading, standby.leading], [["leases.get"], false, true]);
      assertSettled(scene, times(3, OLD.version));
    });
  }

  it("hand over without waiting for a lease to expire", async () => {
    const scene = await Scene.ready({}, { leaseDuration: HOUR });
    const { sim } = scene;
    await scene.app("api", 6);
    const leader = scene.startController();
    const old = scene.names;
    request(scene, "recycle", old);
    await untilCordon(scene);
    leader.stop();
    assert.equal(await sim.run(leader.done, SECOND), "aborted");
    const holders = ["controller", "pool-web"].map((name) => sim.plane.leases.all.get(name)?.spec.holder);
    assert.deepEqual([holders, leader.leading], [["", ""], false]);
    const successor = scene.startController();
    await sim.until(() => successor.leading, SECOND);
    await untilReplaced(scene, old);
    assert.equal(sim.cloud.history.length, 6);
  });

  it("make no call when idle but lease renewals and the slow resync", async () => {
    const scene = await Scene.ready();
    await scene.app("api", 6);
    const leader = scene.startController();
    await scene.sim.advance(MINUTE);
    const standby = scene.startController();
    await scene.sim.advance(SECOND);
    const [calls, asks] = [callsOf(leader), callsOf(standby)];
    scene.sim.scale("api", 9);
    await scene.sim.advance(HOUR);
    assert.deepEqual(
      calls.filter((call) => call !== "leases.replaceSpec"),
      times(12, "machines.list"),
    );
    assert.deepEqual([...new Set(asks)], ["leases.get"]);
  });

  it("take up a pool that is made later, and let go of one that is deleted", async () => {
    const scene = new Scene();
    scene.startController();
    await scene.up();
    await scene.destroy();
    await scene.sim.advance(MINUTE);
    assert.deepEqual([[...scene.sim.plane.leases.all.keys()], scene.failures], [["controller"], []]);
  });

  it("report a loop that gives up, and start it again", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.failNext("list", "denied");
    scene.startController();
    const node = first(scene.names);
    request(scene, "recycle", [node]);
    await untilReplaced(scene, [node]);
    assert.match(String(scene.failures), /^pool-web: Pool web cannot go on: .*denied$/);
  });
});

describe("a single run over all pools", () => {
  it("ends at once in a cluster that has none", () => new Scene().once());

  it("serves every request in every pool before it ends", async () => {
    const scene = await Scene.ready();
    const other = await Scene.ready({ name: "other" }, { sim: scene.sim });
    request(scene, "recycle", [...scene.names, ...other.names]);
    await scene.once();
    for (const it of [scene, other]) assertSettled(it, times(3, OLD.version));
    assert.equal(scene.sim.cloud.history.length, 12);
  });

  it("leaves at a soak, which a later one ends", async () => {
    const scene = await Scene.ready({ ...blueGreen({}, "1h"), detach: true });
    await scene.up(NEW);
    await scene.once();
    assert.equal(scene.status.phase, "Soaking");
    await scene.sim.advance(HOUR);
    await scene.once();
    assertSettled(scene, times(3, NEW.version));
  });

  it("leaves a recycle that a budget holds past drain.timeout, and the pools behind it", async () => {
    const scene = await Scene.ready({ drain: { timeout: "5m" } });
    const other = await Scene.ready({ name: "other" }, { sim: scene.sim });
    const node = first(scene.names);
    const release = await heldPod(scene, node);
    request(scene, "recycle", [node]);
    await scene.once();
    request(other, "recycle", other.names);
    await scene.once();
    assert.deepEqual([cordoned(scene), scene.sim.cloud.history.length], [[node], 7]);
    release();
    await scene.once();
    for (const it of [scene, other]) assertSettled(it, times(3, OLD.version));
    assert.equal(scene.sim.cloud.history.length, 10);
  });

  it("takes over from a runner that died while the pool was at rest", async () => {
    const scene = await Scene.ready();
    const controller = scene.startController();
    await scene.sim.advance(MINUTE);
    controller.kill();
    await scene.sim.advance(MINUTE);
    const node = first(scene.names);
    request(scene, "recycle", [node]);
    await scene.once();
    assert.ok(!scene.names.includes(node));
  });

  it("ends beside a live controller whose clock is far behind", async () => {
    const scene = await Scene.ready();
    const controller = scene.startController(-HOUR);
    await scene.sim.advance(MINUTE);
    await scene.once();
    assert.ok(controller.leading);
  });
});
