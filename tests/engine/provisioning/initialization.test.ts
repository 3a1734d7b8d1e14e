import assert from "node:assert/strict";
import type { Behaviour } from "../../../sdk/simulator/machine.js";
import { DAY, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  configured,
  cordoned,
  first,
  NEW,
  OLD,
  running,
  times,
  untilCordon,
} from "../../support/shorthand.js";

const GPU = configured({ machineType: "g2-standard-4" });

describe("a new node", () => {
  for (const [what, behaviour, message] of [
    [
      "its startup taint has gone",
      { startupTaint: { key: "cni/starting", lasts: 3 * MINUTE } },
      /taint cni\/starting to go/,
    ],
    ["its DaemonSets are ready", { daemonSetDelay: 170 * SECOND }, /DaemonSet default\/network to be ready/],
    ["its GPUs are registered", { gpuDelay: 3 * MINUTE }, /its 1 GPU to be registered/],
  ] satisfies [string, Behaviour, RegExp][]) {
    it(`counts only once ${what} and it has stayed so, and no second one is bought meanwhile`, async () => {
      const scene = await Scene.ready({ nodeCount: 2, ...GPU });
      await running(scene, { name: "network", kind: "DaemonSet" });
      scene.sim.cloud.behave(() => behaviour);
      const since = scene.sim.elapsed;
      scene.startUp(NEW);
      await scene.sim.advance(3 * MINUTE);
      assert.match(scene.status.message, message);
      await untilCordon(scene);
      assert.ok(scene.sim.elapsed - since >= 4 * MINUTE + 30 * SECOND);
      assert.equal(scene.sim.cloud.history.length, 3);
    });
  }

  for (const [gpuResource, listed] of [
    [undefined, { "nvidia.com/mig-1g.10gb": 7 }],
    ["example.com/gpu", { "example.com/gpu": 1 }],
    ["none", {}],
  ] as const) {
    it(`counts with GPUs listed as ${JSON.stringify(listed)}, and health.gpuResource ${gpuResource}`, async () => {
      const scene = new Scene({ ...configured({ machineType: "a2-highgpu-1g" }), health: { gpuResource } });
      scene.sim.cloud.behave(() => ({ like: { labels: {}, allocatable: { cpu: 11_000, pods: 110, ...listed } } }));
      await scene.up();
      assert.equal(scene.status.phase, "Ready");
    });
  }

  it("waits for an agent to remove one of its startupTaints, which is never put back", async () => {
    const taint = { key: "example.com/agent", value: "", effect: "NoSchedule" } as const;
    const scene = new Scene({ nodeCount: 1, ...configured({ startupTaints: [taint] }) });
    const up = scene.startUp();
    await scene.sim.advance(5 * MINUTE);
    assert.match(scene.status.message, /taint example.com\/agent to go/);
    scene.sim.editNode(first(scene.names), { taints: [] });
    await scene.sim.run(up.done);
    await scene.up();
    assert.deepEqual(first(scene.nodes).taints, []);
  });

  it("never counts with another kubelet version", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.behave(() => OLD);
    assert.match(await scene.failingUp(NEW), /kubelet 1.34.1 \(it runs 1.33.1\)/);
    assertRolledBack(scene);
  });

  it("starts its stable period again after a flap", async () => {
    const scene = await Scene.ready({ nodeCount: 1, health: { stableFor: "2m" } });
    scene.startUp(NEW);
    await scene.sim.advance(2 * MINUTE);
    const heal = scene.sim.partition([first(scene.nodes.filter((it) => it.version === NEW.version)).name], "False");
    await scene.sim.advance(SECOND);
    heal();
    await scene.sim.advance(119 * SECOND);
    assert.deepEqual(cordoned(scene), []);
    await scene.sim.advance(2 * SECOND);
    assert.equal(cordoned(scene).length, 1);
  });

  it("does not wait for a DaemonSet that is broken everywhere", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "broken", kind: "DaemonSet", crashLoops: true });
    await scene.up(NEW);
    assertSettled(scene, times(3, NEW.version));
  });

  it("joins with a token of its own, a day later and after a slow boot, with nothing replaced", async () => {
    const scene = await Scene.ready();
    await scene.sim.advance(DAY);
    scene.sim.cloud.behave(() => ({ boot: 30 * MINUTE }));
    await scene.up({ nodeCount: 4, health: { joinTimeout: "40m" } });
    assertSettled(scene, times(4, OLD.version));
    assert.deepEqual([scene.sim.cloud.history.length, scene.sim.plane.tokens.issued.size], [4, 4]);
  });

  it("can still join for as long as its machine is kept", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.behave(() => ({ boot: 20 * MINUTE }));
    assert.match(await scene.failingUp({ nodeCount: 4 }), /waits for its node to register/);
    await scene.sim.advance(6 * MINUTE);
    await scene.up();
    assertSettled(scene, times(4, OLD.version));
    assert.equal(scene.sim.cloud.history.length, 4);
  });
});

function assertRolledBack(scene: Scene) {
  assert.deepEqual([scene.status.phase, scene.versions], ["RolledBack", times(3, OLD.version)]);
  scene.guard.assertNoLeak();
}

describe("an image that never joins", () => {
  it("costs no old node even where Spot nodes are not waited for", async () => {
    const upgradeSettings = { maxSurge: 3, maxUnavailable: 1, waitForSpot: false };
    const scene = await Scene.ready({ ...configured({ spot: true }), upgradeSettings });
    const before = scene.names;
    await scene.failingUp(configured({ spot: true, image: "never-joins" }));
    assertRolledBack(scene);
    await scene.up(configured({ spot: true }));
    assert.deepEqual([scene.status.phase, scene.names, scene.guard.fewestUsable], ["Ready", before, 3]);
  });

  it("costs one old node where there is no surge, which comes back", async () => {
    const scene = await Scene.ready({ upgradeSettings: { maxSurge: 0, maxUnavailable: 3 } });
    await scene.failingUp(configured({ image: "never-joins" }));
    assertRolledBack(scene);
    assert.equal(scene.guard.fewestUsable, 2);
  });

  it("is replaced at once when a new pool's program is mended", async () => {
    const scene = new Scene(configured({ image: "never-joins" }));
    assert.match(await scene.failingUp(), /Creating, at 0 of 3/);
    await scene.up(configured({}));
    assertSettled(scene, times(3, OLD.version));
  });
});

describe("a Spot surge node", () => {
  for (const [waitForSpot, fewest] of [
    [true, 3],
    [false, 1],
  ] as const) {
    it(`is ${waitForSpot ? "" : "not "}waited for with waitForSpot ${waitForSpot}`, async () => {
      const scene = await Scene.ready({ ...configured({ spot: true }), upgradeSettings: { waitForSpot } });
      const up = scene.startUp(NEW);
      // Not waiting is a choice to go under the size.
      if (!waitForSpot) scene.guard.waive("floor");
      await scene.sim.run(up.done);
      assert.deepEqual([scene.versions, scene.guard.fewestUsable], [times(3, NEW.version), fewest]);
    });
  }
});
