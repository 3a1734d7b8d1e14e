import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Annotation } from "../../../sdk/spec/names.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  first,
  heldPod,
  NEW,
  OLD,
  recorded,
  running,
  times,
  untilCordon,
} from "../../support/shorthand.js";

describe("a drain", () => {
  it("evicts critical pods only when the others have gone, and leaves DaemonSet and mirror pods", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    await running(scene, { name: "dns", critical: true });
    await running(scene, { name: "agent", kind: "DaemonSet" });
    await running(scene, { name: "static", kind: "Node", mirror: true });
    await running(scene, { name: "api", stop: 20 * SECOND });
    const evictions = recorded(scene, "evict");
    await scene.up(NEW);
    assert.deepEqual(
      evictions.map(({ pod, at }) => [pod.owner?.name, at - first(evictions).at]),
      [
        ["api", 0],
        ["dns", 20 * SECOND],
      ],
    );
  });

  it("keeps the last ready pod of a workload with no budget until its replacement is ready", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    await running(scene, { name: "api", replicas: 2 });
    let fewest = 2;
    scene.sim.onStep(
      () => (fewest = Math.min(fewest, scene.sim.podsOf("api").filter((it) => it.ready && !it.deletingAt).length)),
    );
    await scene.up(NEW);
    assert.equal(fewest, 1);
  });

  it("evicts the moment that a budget opens", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    const open = await heldPod(scene, first(scene.names));
    const evictions = recorded(scene, "evict");
    scene.startUp(NEW);
    await untilCordon(scene);
    await scene.sim.advance(47 * SECOND);
    open();
    await scene.sim.advance(0);
    assert.equal(evictions.length, 1);
  });

  it("keeps asking an operator's webhook, shows its answer, and goes on once the operator has moved the pod", async () => {
    const scene = await Scene.ready({ drain: { operatorBudgets: ["default/kafka"] } });
    await running(scene, { name: "kafka", kind: "StatefulSet", replicas: 3 });
    scene.sim.addBudget({ name: "kafka", maxUnavailable: 0 });
    let asked = 0;
    scene.sim.onEviction(() => (asked++ ? "the operator will roll this pod" : "Internal Server Error"));
    const pod = first(scene.sim.podsOf("kafka"));
    scene.sim.annotate(pod.node ?? "", { [Annotation.recycle]: "true" });
    const up = scene.startUp();
    await untilCordon(scene);
    await scene.sim.advance(90 * SECOND);
    assert.match(scene.status.message, /kafka-0 is refused eviction with "the operator will roll this pod"/);
    assert.ok(asked > 2 && asked < 10, `asked ${asked} times`);
    scene.sim.deletePod(pod.name);
    await scene.sim.run(up.done);
    assert.ok(!scene.names.includes(pod.node ?? ""));
    assertSettled(scene, times(3, OLD.version));
  });

  it("leaves alone a pod that has come back elsewhere under the same name", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "db", kind: "StatefulSet", replicas: 3 });
    scene.sim.addBudget({ name: "db", maxUnavailable: 0 });
    const pod = first(scene.sim.podsOf("db"));
    scene.sim.annotate(pod.node ?? "", { [Annotation.recycle]: "true" });
    const evictions = recorded(scene, "evict");
    const up = scene.startUp();
    await untilCordon(scene);
    scene.sim.deletePod(pod.name, 0);
    scene.sim.addBudget({ name: "db" });
    await scene.sim.run(up.done);
    assert.deepEqual(evictions, []);
    assert.ok(!scene.names.includes(pod.node ?? ""));
  });

  it("drains a pod that was bound just after the cordon", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    const evictions = recorded(scene, "evict");
    const up = scene.startUp(NEW);
    const node = await untilCordon(scene);
    await scene.sim.advance(SECOND / 2);
    scene.sim.deploy({ name: "late", node });
    await scene.sim.run(up.done);
    assert.deepEqual(
      evictions.map(({ pod }) => pod.owner?.name),
      ["late"],
    );
  });

  for (const [ready, waits] of [
    ["Unknown", false],
    ["False", true],
  ] as const) {
    it(`${waits ? "waits" : "does not wait"} for pods and disks on a node that is Ready=${ready}`, async () => {
      const scene = await Scene.ready();
      await running(scene, { name: "db", kind: "StatefulSet", gracePeriod: HOUR, volume: {} });
      const node = first(scene.sim.podsOf("db")).node ?? "";
      scene.sim.partition([node], ready);
      scene.sim.annotate(node, { [Annotation.recycle]: "true" });
      const isThere = () => scene.machines.some(({ name }) => name === node);
      scene.sim.onEffect(({ kind }) =>
        assert.ok(!["deletePod", "deleteNode"].includes(kind) || !isThere(), "a second writer could start"),
      );
      const up = scene.startUp();
      await scene.sim.advance(30 * MINUTE);
      assert.equal(isThere(), waits);
      await scene.sim.run(up.done);
      assertSettled(scene, times(3, OLD.version));
    });
  }

  for (const [what, detach, waited] of [
    ["until the evicted pod's disk detaches, but not for a DaemonSet's", 40 * SECOND, 40 * SECOND],
    ["no longer than volumeTimeout for a disk that never detaches", Infinity, 2 * MINUTE],
  ] as const) {
    it(`waits ${what}`, async () => {
      const scene = await Scene.ready({ nodeCount: 2 });
      await running(scene, { name: "csi", kind: "DaemonSet", volume: {} });
      await running(scene, { name: "db", kind: "StatefulSet", stop: 0, volume: { detach } });
      scene.sim.annotate(first(scene.sim.podsOf("db")).node ?? "", { [Annotation.recycle]: "true" });
      const [evictions, deletions] = [recorded(scene, "evict"), recorded(scene, "deleteMachine")];
      const up = scene.startUp({ drain: { volumeTimeout: "2m" } });
      if (detach === Infinity) assert.match(await scene.failure(up), /has not recovered in time: pod default\/db-0/);
      else await scene.sim.run(up.done);
      assert.equal(first(deletions).at - first(evictions).at, waited);
      assert.equal(scene.text.includes("did not detach"), detach === Infinity);
    });
  }
});
