import assert from "node:assert/strict";
import { parse } from "../../../../sdk/spec/parse.js";
import { type PoolInput, poolSchema } from "../../../../sdk/spec/pool.js";
import { VALID } from "../../../spec/inputs.js";
import { appsOf, PROFILES } from "../../../bench/rollout/profiles.js";
import { Scene } from "../../../support/scene.js";
import { assertSettled, NEW, running, times } from "../../../support/shorthand.js";

type Settings = PoolInput["upgradeSettings"];

const SIZE = 12;
const sized = (cpu: number) => ({ placement: { requests: { cpu } } });

/** Each node has room for seven of these pods. */
async function pool(upgradeSettings: Settings, apps: number, replicas: number) {
  const scene = await Scene.ready({ nodeCount: SIZE, upgradeSettings });
  for (let app = 0; app < apps; app++) await scene.app(`app${app}`, replicas, sized(500));
  return scene;
}

/** `ahead` has the workloads of the pods that left a node which was not being drained. */
async function upgrade(scene: Scene) {
  const { sim, guard } = scene;
  const [since, ahead] = [sim.elapsed, new Set<string | undefined>()];
  sim.onEffect((it) => {
    if (it.kind === "evict" && !sim.view.nodes.get(it.pod.node ?? "")?.unschedulable) ahead.add(it.pod.owner?.name);
  });
  await scene.up(NEW);
  assertSettled(scene, times(SIZE, NEW.version));
  const stranded = sim.log.filter((line) => line.includes("has nowhere to go"));
  assert.deepEqual([stranded, guard.moves.mostPerPod], [[], 1], "each pod moves once, and at once has a place");
  return { took: sim.elapsed - since, ahead: [...ahead].sort(), peak: guard.peakMachines, fewest: guard.fewestUsable };
}

describe("moving pods ahead", () => {
  it("shortens a surge within the same limits, and can be switched off", async () => {
    const on = await upgrade(await pool({ maxSurge: 2 }, 1, 36));
    const off = await upgrade(await pool({ maxSurge: 2, movePodsAhead: false }, 1, 36));
    assert.deepEqual([on.ahead, off.ahead, on.peak, on.fewest], [["app0"], [], off.peak, SIZE]);
    assert.ok(on.took < 0.85 * off.took, `${on.took} against ${off.took}`);
  });

  it("keeps a pool that is three quarters full within 15% of the time that its boots take", async () => {
    const timings = { boot: 65_000, teardown: 0, podStart: 17_500, podStop: 15_000 };
    const input = { nodeCount: 24, upgradeSettings: { maxSurge: 4 }, health: { stableFor: "0s" } } as const;
    const scene = await Scene.ready(input, timings);
    for (const [at, replicas] of appsOf(PROFILES.realistic, "p").entries())
      await scene.app(`app-${at}`, replicas, { placement: { requests: { cpu: 325 } } });
    const since = scene.sim.elapsed;
    await scene.up(NEW);
    const ratio = (scene.sim.elapsed - since) / (6 * timings.boot);
    assert.ok(ratio < 1.15, `${ratio}`);
  });

  it("leaves pods with no budget, and Jobs, until their node is drained", async () => {
    const scene = await pool({}, 1, SIZE);
    await running(scene, { name: "plain", replicas: SIZE });
    await running(scene, { name: "job", replicas: SIZE, kind: "Job" });
    scene.sim.addBudget({ name: "job", minAvailable: SIZE - 1 });
    assert.deepEqual((await upgrade(scene)).ahead, ["app0"]);
  });

  it("moves no pod that the new nodes have no room for", async () => {
    const scene = await pool({}, 0, 0);
    await scene.app("large", SIZE, sized(3000));
    assert.deepEqual((await upgrade(scene)).ahead, []);
  });
});

describe('maxUnavailable "auto"', () => {
  const AUTO = { maxSurge: 1, maxUnavailable: "auto" } as const;

  it("turns spare room into speed, with no more machines than plain surge", async () => {
    const [auto, plain] = [await upgrade(await pool(AUTO, 12, 3)), await upgrade(await pool({}, 12, 3))];
    assert.deepEqual([auto.peak, plain.peak], [SIZE + 1, SIZE + 1]);
    assert.ok(auto.took < 0.7 * plain.took, `${auto.took} against ${plain.took}`);
  });

  it("gives up no node of a full pool", async () => {
    assert.equal((await upgrade(await pool({ ...AUTO, headroom: 0 }, 21, 4))).fewest, SIZE);
  });

  it("keeps its headroom free", async () => {
    // The pods ask for three nodes' worth, and a little more.
    const fewest = async (headroom: number) => (await upgrade(await pool({ ...AUTO, headroom }, 8, 3))).fewest;
    assert.deepEqual([await fewest(0.5), await fewest(1)], [10, SIZE]);
    assert.ok((await fewest(0)) < 10);
  });

  it("replaces no more nodes at once than maxParallel", async () => {
    assert.equal((await upgrade(await pool({ ...AUTO, maxParallel: 3 }, 4, 3))).fewest, SIZE - 2);
  });

  it("goes back to plain surge at the first refusal, even once there is stock again", async () => {
    const scene = await pool(AUTO, 4, 3);
    const { sim, guard } = scene;
    const usable = () => scene.nodes.filter((it) => it.ready === "True" && !it.unschedulable).length;
    sim.cloud.stock("n2", 1);
    const { done } = scene.startUp(NEW);
    await sim.until(() => scene.status.record.rollout?.refused);
    sim.cloud.stock("n2", 100);
    await sim.until(() => usable() > SIZE);
    assert.ok(scene.status.done < SIZE - 3);
    guard.reset();
    await sim.run(done);
    assert.equal(guard.fewestUsable, SIZE);
    assertSettled(scene, times(SIZE, NEW.version));
  });

  const faults: [string, object, RegExp][] = [
    ["no surge", { ...AUTO, maxSurge: 0 }, /maxSurge.* at least 1 with maxUnavailable "auto"/],
    ["blue-green", { strategy: "BLUE_GREEN", maxUnavailable: "auto" }, /maxUnavailable.* has no effect/],
    ["another spelling", { maxUnavailable: "Auto" }, /maxUnavailable.* or "auto"/],
    ["headroom as a percentage", { ...AUTO, headroom: 10 }, /headroom/],
    ["only its headroom", { headroom: 0.1 }, /headroom.* needs maxUnavailable "auto"/],
  ];
  for (const [what, upgradeSettings, message] of faults) {
    it(`is refused with ${what}`, () => {
      assert.throws(() => parse(poolSchema, { ...VALID, upgradeSettings }, "Pool web"), message);
    });
  }
});
