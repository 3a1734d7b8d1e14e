import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { assertSettled, blueGreen, first, NEW, recorded, running, times } from "../../support/shorthand.js";

const ruled = (behavior: "skip" | "wait" | "evict") => ({
  drain: { rules: [{ namespace: "def*", matchLabels: { app: "special" }, behavior }] },
});

describe("a rule in drain.rules", () => {
  it("lets a pod go with its node, unevicted, whatever its budget says", async () => {
    const scene = await Scene.ready(ruled("skip"));
    await running(scene, { name: "special", kind: "Pod" });
    scene.sim.addBudget({ name: "special", minAvailable: 1 });
    const evictions = recorded(scene, "evict");
    await scene.up(NEW);
    assert.deepEqual(evictions, []);
    assertSettled(scene, times(3, NEW.version));
  });

  it("keeps a node until its pod has ended", async () => {
    const scene = await Scene.ready(ruled("wait"));
    await running(scene, { name: "special", kind: "Job", run: 40 * MINUTE });
    const evictions = recorded(scene, "evict");
    await scene.up(NEW);
    assert.deepEqual(evictions, []);
    assert.ok(scene.sim.elapsed > 40 * MINUTE);
  });

  it("touches no pod that it does not match", async () => {
    const scene = await Scene.ready(ruled("evict"));
    await running(scene, { name: "special", kind: "Pod" });
    await running(scene, { name: "other", kind: "Pod" });
    const failure = await scene.failingUp(NEW);
    assert.match(failure, /default\/other\S* is without a controller/);
    assert.doesNotMatch(failure, /special/);
  });
});

describe("a standby that is never ready", () => {
  it("shows a revision that breaks pods, although a failover keeps its workload whole", async () => {
    const scene = await Scene.ready();
    scene.sim.deploy({ name: "elected", replicas: 3, leaderOnly: true });
    await scene.sim.advance(5 * MINUTE);
    const old = scene.names;
    const broken = { nodeConfig: { machineType: "n2-standard-4", image: "breaks-pods" } };
    assert.match(await scene.failingUp(broken), /crash-looping/);
    assert.deepEqual(scene.names, old);
  });
});

describe("a slow starter", () => {
  it("has all of health.failAfter from its first crash, however long it has taken to get there", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    scene.sim.deploy({ name: "slow", start: 5 * MINUTE });
    await scene.sim.advance(6 * MINUTE);
    const old = first(scene.names);
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scene.sim.podsOf("slow").some(({ node }) => node && node !== old));
    await scene.sim.advance(3 * MINUTE);
    scene.sim.setConduct("slow", { crashLoops: true, start: 0 });
    await scene.sim.advance(MINUTE / 2);
    assert.ok(scene.sim.podsOf("slow").some((pod) => pod.crashLooping));
    scene.sim.setConduct("slow", { crashLoops: false });
    await scene.sim.run(up.done);
  });
});

describe("a long grace period under force", () => {
  it("is kept whole in a batch of blue-green", async () => {
    const scene = await Scene.ready({ ...blueGreen({ batchNodeCount: 3 }), drain: { onTimeout: "force" } });
    await running(scene, { name: "slow", gracePeriod: 3 * HOUR });
    const graces = new Set<number | undefined>();
    scene.sim.onStep(() => scene.sim.podsOf("slow").forEach((pod) => graces.add(pod.deletionGrace)));
    await scene.up(NEW);
    assert.deepEqual([...graces], [undefined, 3 * HOUR]);
  });
});
