import assert from "node:assert/strict";
import type { WorkloadSpec } from "../../../sdk/simulator/index.js";
import { DAY, HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Annotation } from "../../../sdk/spec/names.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  autoscaledBlueGreen,
  blueGreen,
  cordoned,
  first,
  FOR_DAYS,
  NEW,
  OLD,
  recorded,
  request,
  running,
  timeOfPhase,
  times,
  untilCordon,
} from "../../support/shorthand.js";
import { WHOLE } from "./support.js";

const BIG = { placement: { requests: { cpu: WHOLE } } };
const AT_ONCE = autoscaledBlueGreen({ waitForDrainDuration: "0s" });

const colours = ({ machines }: Scene) =>
  [OLD, NEW].map(({ version }) => machines.filter((it) => it.request?.template.version === version).length);

/** A pool of three with this on one node. */
async function poolWith(pod: Partial<WorkloadSpec>, input: Partial<PoolInput> = autoscaledBlueGreen()) {
  const scene = await Scene.ready(input, FOR_DAYS);
  await running(scene, { name: "work", ...BIG, ...pod });
  return scene;
}

describe("autoscaled blue-green", () => {
  it("starts green empty, lets idle blue go below the minimum, and drains the rest after its wait", async () => {
    const scene = await poolWith({ safeToEvict: false }, autoscaledBlueGreen({ waitForDrainDuration: "5h" }));
    const { done } = scene.startUp(NEW);
    const waiting = await timeOfPhase(scene, "WaitingToDrain");
    await scene.sim.advance(HOUR);
    assert.deepEqual([colours(scene), cordoned(scene).length], [[1, 0], 1]);
    assert.equal((await timeOfPhase(scene, "DrainingBlue")) - waiting, 5 * HOUR);
    await scene.sim.run(done, HOUR);
    assert.doesNotMatch(scene.text, /Soak/);
    assertSettled(scene, times(3, NEW.version));
  });

  it("ends as soon as a protected job has succeeded", async () => {
    const scene = await poolWith({ kind: "Job", safeToEvict: false, run: 5 * MINUTE });
    const evictions = recorded(scene, "evict");
    await scene.sim.run(scene.startUp(NEW).done, 10 * MINUTE);
    assert.deepEqual([evictions, scene.versions], [[], times(3, NEW.version)]);
  });

  it("grows and shrinks green during the wait, within the maximum, and never grows blue", async () => {
    const scene = await poolWith({}, autoscaledBlueGreen({}, { minNodeCount: 1, maxNodeCount: 3 }));
    scene.startUp(NEW);
    await scene.untilPhase("WaitingToDrain");
    scene.sim.deploy({ name: "burst", replicas: 5, ...BIG });
    await scene.sim.advance(5 * MINUTE);
    assert.deepEqual(colours(scene), [1, 3]);
    scene.sim.scale("burst", 0);
    await scene.sim.advance(20 * MINUTE);
    assert.deepEqual(colours(scene), [1, 1]);
  });

  for (const [does, safeToEvict, blue] of [
    ["moves the pods of an underused blue node to room in green", undefined, 0],
    ["leaves an underused blue node whose pod is not safe to evict", false, 1],
  ] as const) {
    it(does, async () => {
      const scene = await poolWith({ safeToEvict, placement: {} });
      scene.startUp(NEW);
      await scene.untilPhase("WaitingToDrain");
      scene.sim.deploy({ name: "new", ...BIG });
      await scene.sim.advance(30 * MINUTE);
      assert.equal(colours(scene)[0], blue);
    });
  }

  it("drains twenty nodes at a time", async () => {
    const scene = await poolWith({ replicas: 22 }, { ...AT_ONCE, autoscaling: { minNodeCount: 22, maxNodeCount: 22 } });
    let most = 0;
    scene.sim.onStep(() => (most = Math.max(most, scene.status.record.retirements.length)));
    await scene.up(NEW);
    assert.deepEqual([most, colours(scene)], [20, [0, 22]]);
  });

  it("keeps pods on blue while green is sold out", async () => {
    const scene = await poolWith({}, AT_ONCE);
    scene.sim.cloud.stock("n2", 0);
    const evictions = recorded(scene, "evict");
    const { done } = scene.startUp(NEW);
    await scene.sim.advance(30 * MINUTE);
    assert.deepEqual(evictions, []);
    scene.sim.cloud.stock("n2", 10);
    await scene.sim.run(done, HOUR);
    assertSettled(scene, times(3, NEW.version));
  });

  it("with force, respects a budget for an hour and a grace period for a day", async () => {
    const input = { ...AT_ONCE, drain: { onTimeout: "force" as const } };
    const scene = await poolWith({ replicas: 2, gracePeriod: 2 * DAY, stop: 2 * DAY }, input);
    scene.sim.addBudget({ name: "work", maxUnavailable: 0 });
    const deletions = recorded(scene, "deletePod");
    scene.startUp(NEW);
    const draining = await timeOfPhase(scene, "DrainingBlue");
    await scene.sim.until(() => deletions.length, 2 * HOUR);
    assert.equal(Math.round((first(deletions).at - draining) / MINUTE), 60);
    assert.equal(scene.sim.podsOf("work").find((pod) => pod.deletingAt)?.deletingAt, scene.sim.clock.now() + DAY);
  });

  it("gives a pod its three hours of grace", async () => {
    const scene = await poolWith({ gracePeriod: 3 * HOUR, stop: 3 * HOUR }, AT_ONCE);
    await scene.up(NEW);
    assert.equal(Math.round(scene.sim.elapsed / HOUR), 3);
  });

  it("can be paused past its wait and resumed, but neither rolled back nor completed", async () => {
    const scene = await poolWith({}, autoscaledBlueGreen({ waitForDrainDuration: "1h" }));
    await scene.up({ ...NEW, detach: true });
    await scene.command("pause");
    for (const verb of ["rollback", "complete"] as const)
      assert.match(await scene.failure(scene.startCommand(verb)), /resume/);
    await scene.sim.advance(2 * HOUR);
    await scene.once();
    assert.deepEqual(colours(scene), [1, 0]);
    await scene.command("resume");
    assert.deepEqual(colours(scene), [0, 3]);
  });

  it("goes back to the old version when the program is reverted", async () => {
    const scene = await poolWith({});
    await scene.up({ ...NEW, detach: true });
    await scene.up({ ...OLD, detach: false });
    assertSettled(scene, times(3, OLD.version));
  });

  it("keeps all of blue when the program is reverted before green has a node", async () => {
    const scene = await Scene.ready(autoscaledBlueGreen({}, { minNodeCount: 0, maxNodeCount: 5 }), FOR_DAYS);
    scene.startController();
    scene.sim.deploy({ name: "work", replicas: 2, ...BIG });
    await scene.sim.advance(10 * MINUTE);
    const before = scene.names;
    await scene.up({ ...NEW, detach: true });
    await scene.up(OLD);
    assert.deepEqual([before.length, scene.names, scene.status.state], [2, before, "settled"]);
  });

  it("stops at green that never joins, and opens blue again", async () => {
    const scene = await poolWith({ replicas: 3 }, AT_ONCE);
    scene.sim.cloud.behave(() => ({ neverJoins: true }));
    const evictions = recorded(scene, "evict");
    await scene.failingUp(NEW);
    assert.deepEqual([evictions, cordoned(scene), colours(scene)], [[], [], [3, 0]]);
  });
});

describe("the autoscaler during standard blue-green", () => {
  async function rolling(soak: "1h" | "10m") {
    const autoscaling = { minNodeCount: 1, maxNodeCount: 8 };
    const scene = await Scene.ready(
      { autoscaling, ...blueGreen({ batchNodeCount: 1, batchSoakDuration: "15m" }, soak) },
      FOR_DAYS,
    );
    scene.startController();
    await scene.app("work", 4, BIG);
    await scene.sim.until(() => scene.status.state === "settled");
    scene.startUp(NEW);
    await scene.untilPhase("CreatingGreen");
    return scene;
  }

  it("grows only green, spares it while it is empty, and shrinks it from the soak on", async () => {
    const scene = await rolling("1h");
    await scene.untilPhase("DrainingBlue");
    await scene.sim.advance(14 * MINUTE);
    assert.deepEqual(colours(scene), [4, 4]);
    scene.sim.deploy({ name: "burst", replicas: 5, ...BIG });
    await scene.sim.advance(5 * MINUTE);
    const [blue, green = 0] = colours(scene);
    assert.ok(blue === 4 && green >= 6, `${blue} blue and ${green} green`);
    scene.sim.scale("burst", 0);
    await scene.untilPhase("Soaking");
    assert.deepEqual(colours(scene), [4, green]);
    await scene.sim.advance(20 * MINUTE);
    assert.deepEqual(colours(scene), [4, 4]);
    await scene.untilPhase("Ready");
    await scene.sim.advance(MINUTE);
    assert.ok(scene.nodes.every((node) => !node.annotations[Annotation.scaleDownDisabled]));
  });

  it("gives green room for both the pods of blue and those that arrive while it is created", async () => {
    const scene = await rolling("10m");
    scene.sim.deploy({ name: "burst", replicas: 2, ...BIG });
    await scene.untilPhase("Soaking");
    assert.deepEqual(colours(scene), [4, 6]);
    assert.ok(scene.sim.podsOf("work").every((pod) => pod.ready));
  });

  it("grows green for a recycled node's pods, when that node holds green's place in the budget", async () => {
    const scene = await Scene.ready({ autoscaling: { minNodeCount: 1, maxNodeCount: 3 }, ...blueGreen({}, "1m") });
    const old = first(scene.names);
    await running(scene, { name: "work", ...BIG });
    scene.sim.addBudget({ name: "work", maxUnavailable: 0 });
    const controller = scene.startController();
    request(scene, "recycle", [old]);
    await untilCordon(scene);
    controller.stop();
    await running(scene, { name: "rival", ...BIG });
    scene.sim.removeBudget("work");
    scene.startUp(NEW);
    await scene.untilPhase("CreatingGreen");
    scene.startController();
    await scene.sim.until(() => String(colours(scene)) === "0,2", HOUR);
  });

  it("grows blue in a rollback, for the pods that green had gained", async () => {
    const scene = await rolling("1h");
    await scene.untilPhase("Soaking");
    await scene.app("burst", 2, BIG);
    await scene.command("rollback");
    await scene.untilPhase("RolledBack");
    assert.deepEqual(colours(scene), [6, 0]);
  });
});
