import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { A, B, C, Scene } from "../../support/scene.js";
import { assertSettled, first, OLD, recorded, times, untilReplaced } from "../../support/shorthand.js";

async function controlled(input: Partial<PoolInput> = {}) {
  const scene = await Scene.ready(input);
  scene.startController();
  await scene.sim.advance(SECOND);
  return { scene, sim: scene.sim, bought: recorded(scene, "createMachine"), deleted: recorded(scene, "deleteMachine") };
}

/** A pool that grows by one machine, while none joins. */
async function growing(input?: Partial<PoolInput>) {
  const run = await controlled(input);
  const mend = run.sim.cloud.behave(() => ({ neverJoins: true }));
  run.scene.startUp({ nodeCount: 4 });
  return { ...run, mend };
}

describe("a machine that never becomes a node", () => {
  for (const [minutes, health] of [
    [25, {}],
    [3, { joinTimeout: "2m", reclaimAfter: "1m" }],
  ] as const) {
    it(`is deleted after ${minutes} minutes with ${JSON.stringify(health)}, and replaced in the same pass`, async () => {
      const { scene, sim, bought, deleted, mend } = await growing({ health });
      await sim.advance(MINUTE);
      mend();
      await sim.until(() => scene.status.state === "settled", HOUR);
      const due = first(bought).at + sim.settings.provision + minutes * MINUTE;
      assert.deepEqual([deleted.map((it) => it.at), bought.slice(1).map((it) => it.at)], [[due], [due]]);
      assertSettled(scene, times(4, OLD.version));
    });
  }

  it("is gone before its replacement is bought where no surge is allowed", async () => {
    const { scene, sim, bought } = await growing({ upgradeSettings: { maxSurge: 0, maxUnavailable: 1 } });
    await sim.advance(26 * MINUTE);
    assert.deepEqual([bought.length, scene.guard.peakMachines], [2, 4]);
  });

  it("is kept if it joins late, before it is reclaimed", async () => {
    const { scene, sim, deleted } = await controlled();
    sim.cloud.behave(() => ({ boot: 20 * MINUTE }));
    scene.startUp({ nodeCount: 4 });
    await sim.advance(HOUR);
    assert.deepEqual([scene.names.length, deleted], [4, []]);
  });

  it("trips a breaker at the third round, which then allows one try an hour", async () => {
    const { scene, sim, bought, mend } = await growing();
    await sim.advance(2 * HOUR);
    assert.deepEqual([bought.length, scene.machines.length, scene.status.state], [3, 3, "stuck"]);
    assert.match(scene.status.message, /3 rounds of machines never joined/);
    await sim.advance(HOUR);
    assert.equal(bought.length, 4);
    mend();
    await scene.up();
    assertSettled(scene, times(4, OLD.version));
  });
});

describe("the controller replaces", () => {
  const MISHAPS: Record<string, (scene: Scene, name: string) => void> = {
    "a machine that has vanished": ({ sim }, name) => sim.cloud.preempt(name),
    "a machine that was stopped": ({ sim }, name) => sim.cloud.preempt(name, { stop: true }),
    "a machine whose Node was deleted": ({ sim }, name) => sim.deleteNode(name),
  };
  for (const [what, happen] of Object.entries(MISHAPS)) {
    it(`${what}, and leaves nothing of it`, async () => {
      const { scene, sim, bought } = await controlled();
      await scene.app("api", 6);
      const name = first(scene.names);
      happen(scene, name);
      await sim.until(() => bought.length, HOUR);
      await untilReplaced(scene, [name]);
      assertSettled(scene, times(3, OLD.version));
      assert.equal(bought.length, 1);
    });
  }

  it("a whole pool that was preempted at once, which is no outage", async () => {
    const { scene, sim } = await controlled();
    const old = scene.names;
    for (const name of old) sim.cloud.preempt(name);
    await untilReplaced(scene, old);
    assertSettled(scene, times(3, OLD.version));
  });
});

describe("a stopped machine with a local volume", () => {
  it("is kept, also once its pod has been evicted, and is replaced when someone deletes it", async () => {
    const { scene, sim, deleted } = await controlled();
    await scene.app("search", 1, { kind: "StatefulSet", volume: { local: true } });
    const name = first(sim.podsOf("search")).node ?? "";
    sim.cloud.preempt(name, { stop: true });
    await sim.advance(30 * MINUTE);
    assert.deepEqual([deleted, scene.status.state], [[], "stuck"]);
    assert.match(scene.status.message, /has stopped, and is kept.*data-search-0/);
    const machine = first(scene.machines);
    const machines = sim.connect().machines(machine.owner);
    await sim.run(machines.get({ name, zone: A }).then((it) => it && machines.delete(it)));
    await untilReplaced(scene, [name]);
    assertSettled(scene, times(3, OLD.version));
  });
});

describe("an outage", () => {
  const ZONES = { nodeLocations: [A, B, C] };
  const namesIn = ({ machines }: Scene, zone: string) => machines.flatMap((it) => (it.zone === zone ? it.name : []));

  it("of one zone costs no machine there, even when the pool shrinks", async () => {
    const { scene, sim, bought, deleted } = await controlled(ZONES);
    const heal = sim.partition(namesIn(scene, C));
    await sim.advance(30 * MINUTE);
    assert.deepEqual([bought, deleted], [[], []]);
    const up = scene.startUp({ nodeCount: 2 });
    await sim.advance(30 * MINUTE);
    assert.deepEqual(deleted.map((it) => it.machine.zone).sort(), [A, B]);
    assert.match(scene.status.message, /Nothing is removed in us-central1-c while 3 of 3/);
    heal();
    await sim.run(up.done);
    assertSettled(scene, times(6, OLD.version));
  });

  it("no longer protects a zone that is taken out of the pool", async () => {
    const { scene, sim } = await controlled(ZONES);
    sim.partition(namesIn(scene, C));
    await scene.up({ nodeLocations: [A, B] });
    assertSettled(scene, times(6, OLD.version));
  });

  it("in which every Node disappears reclaims no machine", async () => {
    const { scene, sim, bought, deleted } = await controlled(ZONES);
    scene.names.forEach(sim.deleteNode);
    await sim.advance(2 * HOUR);
    assert.deepEqual([bought, deleted, scene.status.state], [[], [], "stuck"]);
  });

  for (const empty of [false, true]) {
    it(`of the API server, ${empty ? "with an empty watch" : "with a stale watch"}, is outlasted`, async () => {
      const { scene, sim, bought, deleted } = await controlled(ZONES);
      const restore = sim.blind({ empty, unreachable: !empty });
      await sim.advance(40 * MINUTE);
      restore();
      await sim.advance(MINUTE);
      assert.deepEqual([bought, deleted], [[], []]);
      const name = first(scene.names);
      sim.cloud.preempt(name);
      await untilReplaced(scene, [name]);
    });
  }
});
