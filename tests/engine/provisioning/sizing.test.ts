import assert from "node:assert/strict";
import { MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { A, B, C, Scene } from "../../support/scene.js";
import { assertSettled, configured, first, heldPod, NEW, OLD, recorded, times } from "../../support/shorthand.js";

const zonesOf = (scene: Scene) => scene.machines.map((it) => it.zone).sort();

describe("a pool's size", () => {
  it("grows and shrinks with no machine replaced and no budget broken", async () => {
    const scene = await Scene.ready();
    await scene.app("api", 6);
    await scene.up({ nodeCount: 5 });
    await scene.up({ nodeCount: 2 });
    assertSettled(scene, times(2, OLD.version));
    assert.equal(scene.sim.cloud.history.length, 5);
  });

  it("gives up nodes that do not count yet before any that does", async () => {
    const scene = await Scene.ready({ health: { stableFor: "10m" } });
    const before = scene.names;
    const up = scene.startUp({ nodeCount: 5 });
    await scene.sim.advance(2 * MINUTE);
    up.kill();
    await scene.up({ nodeCount: 3 });
    assert.deepEqual(scene.names, before);
  });

  it("takes a draining node back when the shrink is reverted", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { timeout: "5m" } });
    const before = scene.names;
    await heldPod(scene, first(before));
    scene.sim.addNode({ name: "elsewhere" });
    assert.match(await scene.failingUp({ nodeCount: 0 }), /budget default\/held/);
    await scene.up({ nodeCount: 1 });
    assertSettled(scene, [OLD.version]);
    assert.deepEqual(scene.names, before);
  });

  it("adds the new capacity first when the count halves and the machines double", async () => {
    const scene = await Scene.ready({ nodeCount: 6 });
    await scene.app("api", 6, { placement: { requests: { cpu: 3000 } } });
    scene.sim.onStep(() => assert.ok(!scene.sim.podsOf("api").some((pod) => pod.unschedulable)));
    await scene.up({ nodeCount: 3, ...configured({ machineType: "n2-standard-8" }) });
    assertSettled(scene, times(3, OLD.version));
  });

  it("is the live one when an autoscaled pool rolls", async () => {
    const scene = await Scene.ready({ autoscaling: { minNodeCount: 8, maxNodeCount: 10 } });
    await scene.app("ingress", 3);
    await scene.up({ autoscaling: { minNodeCount: 1, maxNodeCount: 10 }, ...NEW });
    assert.deepEqual(scene.versions, times(8, NEW.version));
  });

  it("is restored after a preemption", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.preempt(first(scene.names));
    scene.sim.cloud.preempt(scene.names[1] ?? "", { stop: true });
    await scene.up();
    assertSettled(scene, times(3, OLD.version));
  });
});

describe("a pool's zones", () => {
  it("fill a new zone before they drain one that was removed", async () => {
    const scene = await Scene.ready({ nodeLocations: [A, B], nodeCount: 2 });
    await scene.app("api", 4);
    await scene.up({ nodeLocations: [A, C] });
    assert.deepEqual([zonesOf(scene), scene.guard.peakMachines], [[A, A, C, C], 6]);
    scene.guard.assertNoLeak();
  });

  it("keep what a half-failed creation gave, and add the rest at the next run", async () => {
    const scene = new Scene({ nodeLocations: [A, B, C], nodeCount: 2 });
    scene.sim.cloud.stock("n2", 0, { zone: C });
    assert.match(await scene.failingUp(), /4 of 6.*us-central1-c lacks 2 machines/s);
    scene.sim.cloud.stock("n2", 2, { zone: C });
    await scene.up();
    assertSettled(scene, times(6, OLD.version));
    assert.equal(scene.sim.cloud.history.length, 6);
  });

  it("are tried afresh by the next run, however long the last one had backed off", async () => {
    const scene = new Scene({ capacityTimeout: "20m" });
    scene.sim.cloud.stock("n2", 0);
    await scene.failingUp();
    await scene.sim.advance(10 * SECOND);
    scene.sim.cloud.stock("n2", 3);
    await scene.up({ capacityTimeout: "5s" });
    assertSettled(scene, times(3, OLD.version));
  });

  async function withZonalDisks() {
    const scene = await Scene.ready({ nodeLocations: [A, B, C], nodeCount: 1, capacityTimeout: "5m" });
    await scene.app("consul", 3, { kind: "StatefulSet", volume: {}, placement: { requests: { cpu: 2500 } } });
    scene.sim.onStep(() => assert.ok(!scene.sim.podsOf("consul").some((pod) => pod.unschedulable)));
    return scene;
  }

  it("each wait for a replacement of their own", async () => {
    const scene = await withZonalDisks();
    scene.sim.cloud.stock("n2", 0, { zone: C });
    assert.match(await scene.failingUp(NEW), /2 of 3.*us-central1-c lacks 1 machine/s);
    assert.deepEqual(zonesOf(scene), [A, B, C]);
  });

  it("keep the last node that a pod's disk can reach", async () => {
    const scene = await withZonalDisks();
    const evictions = recorded(scene, "evict");
    assert.match(await scene.failingUp({ nodeLocations: [A, B] }), /Cannot shrink: default\/consul-\d/);
    assert.deepEqual([zonesOf(scene), evictions], [[A, B, C], []]);
  });
});
