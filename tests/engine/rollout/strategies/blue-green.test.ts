import assert from "node:assert/strict";
import { DAY, HOUR, MINUTE, SECOND } from "../../../../sdk/spec/duration.js";
import { Annotation } from "../../../../sdk/spec/names.js";
import { A, B, Scene } from "../../../support/scene.js";
import {
  assertSettled,
  blueGreen,
  configured,
  cordoned,
  first,
  FOR_DAYS,
  heldPod,
  NEW,
  OLD,
  recorded,
  running,
  timeOfPhase,
  times,
} from "../../../support/shorthand.js";

const batchesOf = ({ text }: Scene) => [...text.matchAll(/Draining batch \d+: (\d+)/g)].map((it) => Number(it[1]));

describe("a blue-green upgrade", () => {
  for (const [policy, batches] of [
    [{}, [1, 1, 1, 1, 1]],
    [{ batchNodeCount: 2 }, [2, 2, 1]],
    [{ batchNodeCount: 9 }, [5]],
    [{ batchPercentage: 0.5 }, [2, 2, 1]],
    [{ batchPercentage: 0.1 }, [1, 1, 1, 1, 1]],
    [{ batchPercentage: 1 }, [5]],
  ] as const) {
    it(`drains five nodes as ${batches.join("+")} given ${JSON.stringify(policy)}`, async () => {
      const scene = await Scene.ready({ nodeCount: 5, ...blueGreen(policy, "1m") });
      await scene.app("api", 10);
      await scene.up(NEW);
      assert.deepEqual([batchesOf(scene), scene.guard.peakMachines, scene.guard.moves.total], [batches, 10, 10]);
      assertSettled(scene, times(5, NEW.version));
    });
  }

  for (const policy of [{ batchNodeCount: 0 }, { batchPercentage: 0 }]) {
    it(`moves no pod until blue is deleted given ${JSON.stringify(policy)}`, async () => {
      const scene = await Scene.ready(blueGreen(policy, "5m"));
      await scene.app("api", 6);
      const up = scene.startUp(NEW);
      const evictions = recorded(scene, "evict");
      const deleting = await timeOfPhase(scene, "DeletingBlue");
      assert.ok(evictions.every(({ at }) => at === deleting));
      assert.doesNotMatch(scene.text, /Draining the blue nodes/);
      await scene.sim.run(up.done);
      assertSettled(scene, times(3, NEW.version));
    });
  }

  it("cordons no node until green is whole in every zone", async () => {
    const scene = await Scene.ready({
      nodeLocations: [A, B],
      nodeCount: 2,
      ...blueGreen({ batchPercentage: 0.5 }, "0s"),
    });
    scene.sim.cloud.behave(({ zone }) => (zone === B ? { boot: 10 * MINUTE } : undefined));
    const up = scene.startUp(NEW);
    await scene.sim.advance(9 * MINUTE);
    assert.deepEqual([scene.status.phase, cordoned(scene)], ["CreatingGreen", []]);
    await scene.sim.run(up.done);
    assert.deepEqual(batchesOf(scene), [2, 2]);
  });

  it("soaks after each batch, and then for an hour", async () => {
    const scene = await Scene.ready(blueGreen({ batchSoakDuration: "10m" }));
    scene.startUp(NEW);
    const draining = await timeOfPhase(scene, "DrainingBlue");
    const soaking = await timeOfPhase(scene, "Soaking");
    assert.deepEqual([soaking - draining, (await timeOfPhase(scene, "DeletingBlue")) - soaking], [30 * MINUTE, HOUR]);
  });

  for (const [what, batchSoakDuration, batches] of [
    ["the pool's soak", "2d", 3],
    ["the batches", "4d", 2],
  ] as const) {
    it(`cuts ${what} short at seven days of soaking in all`, async () => {
      const scene = await Scene.ready(blueGreen({ batchSoakDuration }, "3d"), FOR_DAYS);
      const up = scene.startUp(NEW);
      const draining = await timeOfPhase(scene, "DrainingBlue");
      assert.equal((await timeOfPhase(scene, "DeletingBlue")) - draining, 7 * DAY);
      await scene.sim.run(up.done);
      assert.equal(batchesOf(scene).length, batches);
      assertSettled(scene, times(3, NEW.version));
    });
  }

  it("buys nothing until the quota holds all of green", async () => {
    const scene = await Scene.ready({ nodeLocations: [A, B], nodeCount: 2, ...blueGreen({}, "0s") });
    scene.sim.cloud.quota("n2", 7 * 4);
    assert.match(
      await scene.failingUp(NEW),
      /room for 4 more machines, and quota N2_CPUS in us-central1 leaves 3.*SURGE/,
    );
    assert.equal(scene.sim.cloud.history.length, 4);
    scene.sim.cloud.quota("n2", 8 * 4);
    await scene.up();
    assertSettled(scene, times(4, NEW.version));
  });

  it("with force leaves a held pod through the soak, and then deletes it with an hour's grace at most", async () => {
    const scene = await Scene.ready(
      { ...blueGreen({}, "2h"), drain: { onTimeout: "force", timeout: "10m" } },
      FOR_DAYS,
    );
    await running(scene, { name: "held", gracePeriod: 3 * HOUR, stop: 3 * HOUR });
    scene.sim.addBudget({ name: "held", minAvailable: 1 });
    const deletions = recorded(scene, "deletePod");
    const up = scene.startUp(NEW);
    const deleting = await timeOfPhase(scene, "DeletingBlue");
    await scene.sim.run(up.done);
    assert.equal(first(deletions).at, deleting);
    assert.equal(Math.round((scene.sim.elapsed - deleting) / MINUTE), 60);
    assertSettled(scene, times(3, NEW.version));
  });

  it("by default pauses at a held pod, and goes on once it can move", async () => {
    const scene = await Scene.ready({ ...blueGreen({}, "1m"), drain: { timeout: "10m" } });
    const release = await heldPod(scene, first(scene.names));
    assert.match(await scene.failingUp(NEW), /DrainingBlue.*held by budget default\/held.*paused/s);
    release();
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
  });

  it("with skip keeps the one blue node whose pod is held", async () => {
    const scene = await Scene.ready({ ...blueGreen({}, "1m"), drain: { timeout: "10m", onTimeout: "skip" } });
    const release = await heldPod(scene, first(scene.names));
    assert.match(await scene.failingUp(NEW), /Replaced 2 of 3.*default\/held/s);
    release();
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
  });

  it("replaces a green machine that is lost during the soak", async () => {
    const scene = await Scene.ready(blueGreen({}, "10m"));
    const up = scene.startUp(NEW);
    await scene.untilPhase("Soaking");
    scene.sim.cloud.preempt(first(scene.nodes.filter((it) => it.version === NEW.version)).name);
    await scene.sim.run(up.done);
    assertSettled(scene, times(3, NEW.version));
  });

  it("keeps the autoscaler off both colours, grows only green, and removes only its own protection", async () => {
    const scene = await Scene.ready({
      autoscaling: { minNodeCount: 4, maxNodeCount: 8 },
      ...blueGreen({ batchNodeCount: 0 }, "15m"),
      detach: true,
    });
    const guarded = () =>
      scene.nodes.filter((node) => node.annotations[Annotation.scaleDownDisabled]).map((it) => it.name);
    const theirs = first(scene.names);
    scene.sim.annotate(theirs, { [Annotation.scaleDownDisabled]: "true" });
    await scene.up(NEW);
    await scene.up({ autoscaling: { minNodeCount: 6, maxNodeCount: 8 } });
    assert.deepEqual([scene.versions, guarded().length], [[...times(4, OLD.version), ...times(6, NEW.version)], 10]);
    await scene.up(OLD);
    assert.deepEqual([scene.versions, guarded()], [times(6, OLD.version), [theirs]]);
  });

  for (const [change, edit, strategy] of [
    ["machine type", configured({ machineType: "n2-standard-8" }), "blue-green"],
    ["disk size", configured({ diskSizeGb: 200 }), "blue-green"],
    ["Spot", configured({ spot: true }), "blue-green"],
    ["resource labels", configured({ resourceLabels: { team: "web" } }), "surge"],
    ["resource labels and version", { ...NEW, ...configured({ resourceLabels: { team: "web" } }) }, "blue-green"],
    ["Kubernetes labels", configured({ labels: { team: "web" } }), undefined],
  ] as const) {
    it(`takes a change of ${change} ${strategy ? `by ${strategy}` : "in place"}`, async () => {
      const scene = await Scene.ready(blueGreen({}, "0s"));
      await scene.up(edit);
      assert.equal(/Replacing 3 machines by ([-a-z]+)/.exec(scene.text)?.[1], strategy);
    });
  }
});

describe("a soak that outlasts its runner", () => {
  it("lets a detached run return, saying who finishes and when", async () => {
    const scene = await Scene.ready({ ...blueGreen({}, "24h"), detach: true }, FOR_DAYS);
    await scene.up(NEW);
    const { phase, progress, until } = scene.status;
    assert.deepEqual([phase, progress, until], ["Soaking", "3/3", scene.sim.clock.now() + DAY]);
    assert.match(scene.text, /Leaving in phase Soaking. From 2026-01-06T00:03:00Z, a running controller/);
    await scene.sim.advance(HOUR);
    await scene.up();
    assert.equal(scene.status.until, until);
    await scene.sim.advance(DAY);
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
  });

  it("is finished on the original deadline after a kill", async () => {
    const scene = await Scene.ready(blueGreen({}, "24h"), { leaseDuration: 600 * SECOND });
    const killed = scene.startUp(NEW);
    const soaking = await timeOfPhase(scene, "Soaking");
    await scene.sim.advance(HOUR);
    killed.kill();
    await scene.sim.advance(HOUR);
    const up = scene.startUp();
    assert.equal((await timeOfPhase(scene, "DeletingBlue")) - soaking, DAY);
    await scene.sim.run(up.done);
    assertSettled(scene, times(3, NEW.version));
  });
});
