import assert from "node:assert/strict";
import { MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { assertSettled, first, NEW, OLD, recorded, running, times, untilCordon } from "../../support/shorthand.js";

/** A StatefulSet that is scaled to nothing, and has left a local volume on each node. */
async function leaveVolumes(scene: Scene) {
  await running(scene, { name: "search", replicas: 3, kind: "StatefulSet", volume: { local: true } });
  scene.sim.scale("search", 0);
  await scene.sim.until(() => !scene.sim.view.pods.all().length);
}

const KNOWN: [string, (scene: Scene) => Promise<void>, RegExp][] = [
  [
    "a pod under two budgets",
    async (scene) => {
      await scene.app("api", 3);
      scene.sim.addBudget({ name: "extra", selector: { app: "api" } });
    },
    /default\/api-1.* covered by budgets default\/api and default\/extra/,
  ],
  [
    "a budget that can never open",
    async (scene) => {
      await running(scene, { name: "api" });
      scene.sim.addBudget({ name: "api", minAvailable: 1 });
    },
    /default\/api-1 is held by budget default\/api.*can never open/,
  ],
  [
    "a pod without a controller",
    (scene) => running(scene, { name: "debug", kind: "Pod" }),
    /default\/debug is without a controller/,
  ],
  [
    "a local volume",
    (scene) => scene.app("search", 3, { kind: "StatefulSet", volume: { local: true } }),
    /default\/search-0 is using local volume pv-default-data-search-0/,
  ],
  ["a local volume that no pod uses", leaveVolumes, /default\/data-search-0.* a claim on a local volume/],
];

describe("what is known to block a drain", () => {
  for (const [what, arrange, message] of KNOWN) {
    it(`names ${what} before it buys a machine or evicts a pod`, async () => {
      const scene = await Scene.ready();
      await arrange(scene);
      assert.match(await scene.failingUp(NEW), message);
      assert.deepEqual([scene.sim.cloud.history.length, scene.guard.moves.total], [3, 0]);
      await scene.up(OLD);
      assertSettled(scene, times(3, OLD.version));
    });
  }

  it("takes safe-to-evict as consent to lose a bare pod", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "debug", kind: "Pod", safeToEvict: true });
    await scene.up(NEW);
    assertSettled(scene, times(3, NEW.version));
  });

  it("takes safe-to-evict as consent to lose a local volume", async () => {
    const scene = await Scene.ready({ drain: { timeout: "5m" } });
    await running(scene, { name: "cache", kind: "StatefulSet", volume: { local: true }, safeToEvict: true });
    await scene.up(NEW);
    assertSettled(scene, times(3, NEW.version));
  });

  it("is reported by a shrink without waiting out the drain's timeout", async () => {
    const scene = await Scene.ready();
    for (const node of scene.names) await running(scene, { name: `debug-${node}`, kind: "Pod", node });
    const since = scene.sim.elapsed;
    assert.match(await scene.failingUp({ nodeCount: 2 }), /Cannot drain: default\/debug.* without a controller/);
    assert.ok(scene.sim.elapsed - since < MINUTE);
  });

  it("keeps an empty node with a local volume from a shrink and a deletion, until its claim is gone", async () => {
    const scene = await Scene.ready();
    await leaveVolumes(scene);
    assert.match(await scene.failingUp({ nodeCount: 2 }), /a claim on a local volume/);
    assert.match(await scene.failure(scene.startDestroy()), /a claim on a local volume/);
    assert.equal(scene.machines.length, 3);
    for (const { name } of scene.sim.view.volumes.all()) scene.sim.view.volumes.remove(name);
    await scene.destroy();
    assert.equal(scene.machines.length, 0);
  });

  it("is never a pod that has finished", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "once", kind: "Pod", run: SECOND });
    scene.sim.addBudget({ name: "once", minAvailable: 1 });
    await scene.sim.advance(SECOND);
    await scene.up(NEW);
    assertSettled(scene, times(3, NEW.version));
  });

  it("buys nothing for a skipped node at a later run", async () => {
    const scene = await Scene.ready({ drain: { onTimeout: "skip" } });
    await running(scene, { name: "debug", kind: "Pod" });
    for (const changes of [NEW, {}]) {
      assert.match(await scene.failingUp(changes), /Replaced 2 of 3.*default\/debug/s);
      assert.equal(scene.sim.cloud.history.length, 5);
    }
  });

  it("leaves for last, and buys nothing for, a node that becomes blocked during the rollout", async () => {
    const scene = await Scene.ready();
    const old = scene.names;
    const up = scene.startUp(NEW);
    const going = await untilCordon(scene);
    scene.sim.deploy({ name: "debug", kind: "Pod", node: old.find((name) => name !== going) });
    assert.match(await scene.failure(up), /2 of 3.*Cannot drain: default\/debug/s);
    assert.equal(scene.sim.cloud.history.length, 5);
    scene.sim.deletePod("debug", 0);
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
  });
});

describe("pods that are already unhealthy", () => {
  async function broken(budget: { unhealthyPodEvictionPolicy?: "AlwaysAllow" } = {}) {
    const scene = await Scene.ready({ nodeCount: 2 });
    await running(scene, { name: "api", replicas: 2, neverReady: true });
    scene.sim.addBudget({ name: "api", minAvailable: 1, ...budget });
    return { scene, deletions: recorded(scene, "deletePod") };
  }

  it("are named as such, with the remedy, and are not deleted", async () => {
    const { scene, deletions } = await broken();
    scene.startUp(NEW);
    await scene.sim.advance(10 * MINUTE);
    assert.match(scene.status.message, /already unhealthy.*unlikely to help.*AlwaysAllow/);
    assert.deepEqual(deletions, []);
  });

  it("are evicted where their budget always allows that", async () => {
    const { scene, deletions } = await broken({ unhealthyPodEvictionPolicy: "AlwaysAllow" });
    await scene.up(NEW);
    assert.deepEqual([scene.versions, deletions], [times(2, NEW.version), []]);
  });

  it("are deleted by opt-in", async () => {
    const { scene, deletions } = await broken();
    await scene.up({ ...NEW, drain: { deleteUnhealthyPods: true } });
    assert.deepEqual([scene.versions, first(deletions).pod.ready], [times(2, NEW.version), false]);
  });
});
