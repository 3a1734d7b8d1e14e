import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Annotation, Label } from "../../../sdk/spec/names.js";
import { A, B, Scene } from "../../support/scene.js";
import {
  assertSettled,
  configured,
  cordoned,
  first,
  heldPod,
  NEW,
  OLD,
  recorded,
  request,
  running,
  times,
  untilCordon,
  untilGone,
  untilReplaced,
} from "../../support/shorthand.js";

async function controlled(...args: Parameters<typeof Scene.ready>) {
  const scene = await Scene.ready(...args);
  scene.startController();
  await scene.sim.advance(SECOND);
  return { scene, sim: scene.sim, node: first(scene.names) };
}

describe("recycling a node", () => {
  it("has its extra machine counted against the surge of a rollout that interrupts it", async () => {
    // The runner dies at each moment around the new node's initialization.
    for (let offset = 0; offset <= 200; offset += 20) {
      const scene = await Scene.ready({}, { latency: 20 });
      await scene.app("api", 6);
      request(scene, "recycle", [first(scene.names)]);
      const up = scene.startUp();
      await scene.sim.until(() => scene.nodes.length === 4);
      await scene.sim.advance(30 * SECOND + offset);
      up.kill();
      await scene.up(NEW);
      assert.equal(scene.guard.peakMachines, 4);
    }
  });

  it("buys at once, and drains only when the replacement has been healthy for 30 seconds", async () => {
    const { scene, sim, node } = await controlled();
    await scene.app("api", 6);
    const [bought, askedAt] = [recorded(scene, "createMachine"), sim.elapsed];
    request(scene, "recycle", [node]);
    assert.equal(await untilCordon(scene), node);
    assert.deepEqual([first(bought).at, sim.elapsed], [askedAt, askedAt + sim.settings.boot + 30 * SECOND]);
    await untilReplaced(scene, [node]);
    assertSettled(scene, times(3, OLD.version));
    assert.deepEqual([bought.length, scene.guard.peakMachines, scene.guard.fewestUsable], [1, 4, 3]);
  });

  it("takes only the value true for a request", async () => {
    const { scene, sim, node } = await controlled();
    request(scene, "recycle", [node], "false");
    await sim.advance(10 * MINUTE);
    assert.equal(sim.cloud.history.length, 3);
  });

  it("leaves a node that is in no pool, whatever its labels claim", async () => {
    const { scene, sim } = await controlled();
    sim.addNode({ name: "stray" });
    sim.addNode({ name: "brought", labels: { [Label.pool]: "web", [Label.recyclingPool]: "web" } });
    for (const what of ["recycle", "delete"] as const) request(scene, what, ["stray", "brought"]);
    await scene.up({ nodeCount: 2 });
    await sim.advance(HOUR);
    assert.deepEqual([sim.cloud.history.length, scene.machines.length], [3, 2]);
    for (const name of ["stray", "brought"])
      assert.equal(sim.view.nodes.get(name)?.annotations[Annotation.recycle], "true");
  });

  it("waits for a budget without limit, even where an upgrade would force", async () => {
    const { scene, sim, node } = await controlled({ drain: { timeout: "5m", onTimeout: "force" } });
    const release = await heldPod(scene, node);
    request(scene, "recycle", [node]);
    await sim.advance(3 * HOUR);
    assert.deepEqual([cordoned(scene), first(sim.podsOf("held")).node], [[node], node]);
    assert.match(`${scene.status.state}: ${scene.status.message}`, /^stuck: .*default\/held/);
    release();
    await untilReplaced(scene, [node]);
  });

  it("buys nothing for a node that cannot be emptied without loss, and goes on to the next", async () => {
    const { scene, sim, node } = await controlled();
    await running(scene, { name: "bare", kind: "Pod", node });
    const others = scene.names.slice(1);
    request(scene, "recycle", scene.names);
    await untilGone(scene, others);
    await sim.advance(10 * MINUTE);
    assert.deepEqual([scene.status.state, sim.cloud.history.length], ["stuck", 5]);
    assert.match(scene.status.message, /default\/bare/);
  });

  for (const ready of ["Unknown", "False"] as const) {
    it(`that is Ready=${ready} ${ready === "Unknown" ? "skips" : "keeps"} the wait for its pods and disks`, async () => {
      const { scene, sim, node } = await controlled();
      await running(scene, { name: "db", kind: "StatefulSet", volume: {}, gracePeriod: HOUR, node });
      const { uid } = first(sim.podsOf("db"));
      sim.onStep(() => assert.ok(sim.view.pods.get(uid) ?? !scene.machines.some((it) => it.name === node)));
      sim.partition([node], ready);
      request(scene, "recycle", [node]);
      await sim.advance(4 * MINUTE);
      assert.equal(scene.names.includes(node), ready === "False");
    });
  }

  it("keeps the node, and one extra machine, while its replacements never join", async () => {
    const { scene, sim, node } = await controlled({ upgradeSettings: { maxSurge: 3 } });
    const mend = sim.cloud.behave(() => ({ neverJoins: true }));
    request(scene, "recycle", [node]);
    await sim.advance(30 * MINUTE);
    assert.deepEqual([cordoned(scene), sim.cloud.history.length], [[], 5]);
    mend();
    await untilReplaced(scene, [node]);
    assert.equal(scene.guard.peakMachines, 4);
  });

  it("buys one replacement for a node that is preempted meanwhile", async () => {
    const { scene, sim, node } = await controlled();
    request(scene, "recycle", [node]);
    await sim.advance(10 * SECOND);
    sim.cloud.preempt(node);
    await untilReplaced(scene, [node]);
    assertSettled(scene, times(3, OLD.version));
    assert.equal(sim.cloud.history.length, 4);
  });
});

describe("recycling many nodes", () => {
  it("is done to the last of a pool by one `pulumi up`, which moves each pod once", async () => {
    const scene = await Scene.ready({ upgradeSettings: { maxSurge: 3 } });
    await scene.app("api", 6);
    const old = scene.nodes.filter((node) => node.labels[Label.recyclingPool] === "web").map((node) => node.name);
    request(scene, "recycle", old);
    await scene.up();
    assertSettled(scene, times(3, OLD.version));
    assert.deepEqual([old.length, scene.names.filter((name) => old.includes(name))], [3, []]);
    assert.deepEqual([scene.guard.peakMachines, scene.guard.fewestUsable, scene.guard.moves.mostPerPod], [4, 3, 1]);
  });

  it("names the pool whose dead runner has the turn, and asks for a person", async () => {
    const web = await Scene.ready();
    const other = await Scene.ready({ name: "other" }, { sim: web.sim });
    request(web, "recycle", [first(web.names)]);
    const killed = web.startUp();
    await web.sim.until(() => web.machines.length === 4);
    killed.kill();
    request(other, "recycle", [first(other.names)]);
    assert.match(await other.failingUp(), /recycle in pool web to end, which no runner is working on/);
  });

  it("keeps the turn between a pool's nodes, although another pool's runner is quicker", async () => {
    const scene = await Scene.ready();
    const { sim } = scene;
    const other = await Scene.ready({ name: "other" }, { sim });
    const bought = recorded(scene, "createMachine");
    request(scene, "recycle", [...scene.names, ...other.names]);
    const slow = scene.startUp();
    slow.connection.intercept(async ({ port }, proceed) => {
      if (port === "leases") await new Promise<void>((resolve) => sim.clock.after(SECOND, resolve));
      return proceed();
    });
    await sim.until(() => bought.length);
    await sim.run(Promise.all([slow.done, other.startUp().done]));
    assert.deepEqual(
      bought.map((it) => it.owner.pool),
      [...times(3, "web"), ...times(3, "other")],
    );
  });

  for (const latency of [0, 40]) {
    it(`takes one pool after another with one extra machine in the cluster, at ${latency} ms a call`, async () => {
      const { scene, sim } = await controlled({ nodeLocations: [A, B], nodeCount: 2 }, { latency });
      for (const name of ["batch", "system"]) await Scene.ready({ name, nodeCount: 2 }, { sim });
      const [old, bought] = [sim.view.nodes.all().map((node) => node.name), recorded(scene, "createMachine")];
      sim.onStep(() => assert.ok(sim.cloud.machines.length <= 9, "two extra machines"));
      request(scene, "recycle", old);
      await untilReplaced(scene, old);
      const turns = bought.map((it) => it.owner.pool).filter((pool, index, all) => pool !== all[index - 1]);
      assert.deepEqual([bought.length, turns.sort()], [8, ["batch", "system", "web"]]);
    });
  }
});

describe("a recycle request that is withdrawn", () => {
  it("runs to the end once its replacement is provisioning, and spares the nodes behind it", async () => {
    const { scene, sim } = await controlled();
    const old = scene.names;
    request(scene, "recycle", old);
    await sim.advance(SECOND);
    request(scene, "recycle", old, null);
    await sim.advance(HOUR);
    assertSettled(scene, times(3, OLD.version));
    assert.equal(scene.names.filter((name) => old.includes(name)).length, 2);
  });

  it("is dropped while it waits for another pool", async () => {
    const { scene, sim, node } = await controlled();
    const other = await Scene.ready({ name: "other" }, { sim });
    request(scene, "recycle", [node]);
    await sim.advance(SECOND);
    const kept = other.names;
    request(other, "recycle", kept);
    await sim.advance(10 * SECOND);
    assert.match(other.status.message, /waits for the recycle in pool web/);
    request(other, "recycle", kept, null);
    await sim.advance(HOUR);
    assert.deepEqual(other.names, kept);
  });

  it("is dropped while its replacement is sold out, and frees the turn", async () => {
    const { scene, sim, node } = await controlled();
    sim.cloud.stock("n2", 0);
    request(scene, "recycle", [node]);
    await sim.advance(10 * MINUTE);
    assert.match(scene.status.message, /lacks 1 machine/);
    request(scene, "recycle", [node], null);
    await sim.advance(MINUTE);
    sim.cloud.stock("n2", 5);
    await sim.advance(HOUR);
    assertSettled(scene, times(3, OLD.version));
    assert.deepEqual([sim.cloud.history.length, scene.status.record.recycling], [3, undefined]);
  });
});

describe("recycling in a full reservation", () => {
  async function reserved(recycleDeletesFirst: boolean) {
    const reservationAffinity = { consumeReservationType: "SPECIFIC_RESERVATION" as const, values: ["gpus"] };
    const scene = new Scene({ nodeCount: 4, recycleDeletesFirst, ...configured({ reservationAffinity }) });
    scene.sim.cloud.reserve({ name: "gpus", zone: A, machineType: "n2-standard-4", count: 4 });
    await scene.up();
    request(scene, "recycle", scene.names);
    return { scene, old: scene.names, bought: recorded(scene, "createMachine") };
  }

  it("says so before it asks for anything, and holds up no other pool", async () => {
    const { scene, old, bought } = await reserved(false);
    assert.match(await scene.failingUp(), /reservation gpus leaves 0.*recycleDeletesFirst: true/);
    assert.deepEqual([bought, scene.names], [[], old]);
    const other = await Scene.ready({ name: "other", nodeCount: 1 }, { sim: scene.sim });
    const names = other.names;
    request(other, "recycle", names);
    await scene.once();
    assert.notDeepEqual(other.names, names);
  });

  it("deletes first when told to, and takes no second node while the slot is slow to free", async () => {
    const { scene, old } = await reserved(true);
    scene.sim.cloud.failNext("create", "reservation", 3);
    await scene.up({ capacityTimeout: "10m" });
    assertSettled(scene, times(4, OLD.version));
    assert.deepEqual(
      scene.names.filter((name) => old.includes(name)),
      [],
    );
    assert.deepEqual([scene.guard.peakMachines, scene.guard.fewestUsable], [4, 3]);
  });
});

describe("a recycle, a scale-down and an upgrade", () => {
  for (const seconds of [0, 20, 80, 92, 100, 120]) {
    it(`share one budget when the program changes ${seconds} seconds into the recycle`, async () => {
      const { scene, sim, node } = await controlled({ nodeCount: 4 });
      await scene.app("api", 6);
      const deleted = recorded(scene, "deleteMachine");
      for (const what of ["recycle", "delete"] as const) request(scene, what, [node]);
      await sim.advance(seconds * SECOND);
      await scene.up({ nodeCount: 3, ...NEW });
      assertSettled(scene, times(3, NEW.version));
      assert.deepEqual([scene.guard.peakMachines, deleted.filter((it) => it.machine.name === node).length], [5, 1]);
      assert.ok(scene.guard.fewestUsable >= 3);
    });
  }

  it("leave the removal to the node that is marked for it", async () => {
    const scene = await Scene.ready();
    const [recycled = "", marked = "", kept = ""] = scene.names;
    request(scene, "recycle", [recycled]);
    request(scene, "delete", [marked]);
    await scene.up({ nodeCount: 2 });
    assertSettled(scene, times(2, OLD.version));
    assert.deepEqual(
      [recycled, marked, kept].filter((name) => scene.names.includes(name)),
      [kept],
    );
  });
});
