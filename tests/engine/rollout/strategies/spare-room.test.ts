import assert from "node:assert/strict";
import { MINUTE } from "../../../../sdk/spec/duration.js";
import { parse } from "../../../../sdk/spec/parse.js";
import { type PoolInput, poolSchema } from "../../../../sdk/spec/pool.js";
import { VALID } from "../../../spec/inputs.js";
import { appsOf, millicoresOf, PROFILES } from "../../../bench/rollout/profiles.js";
import { Scene } from "../../../support/scene.js";
import { service } from "../../../support/service.js";
import { assertSettled, NEW, running, times } from "../../../support/shorthand.js";

type Settings = PoolInput["upgradeSettings"];

const SIZE = 12;
const AT_ONCE = { health: { stableFor: "0s" } } as const;
const sized = (cpu: number) => ({ placement: { requests: { cpu } } });

/** Each node has room for seven of these pods. */
async function pool(upgradeSettings: Settings, apps: number, replicas: number, more: Partial<PoolInput> = {}) {
  const scene = await Scene.ready({ nodeCount: SIZE, upgradeSettings, ...more });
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
  assert.deepEqual(stranded, [], "each pod at once has a place");
  const { maxUnavailable, parkPods = true } = scene.input.upgradeSettings ?? {};
  if (!maxUnavailable || !parkPods) assert.equal(guard.moves.mostPerPod, 1);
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
    for (const [at, { replicas }] of appsOf(PROFILES.realistic, "p").entries())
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

  it("uses a node's stable period once the canary has passed, unless the node has a hook to pass", async () => {
    const { http, post } = service();
    for (const [hooks, expected] of [
      [undefined, ["large"]],
      [{ afterReady: [{ http }] }, []],
    ] as [PoolInput["hooks"], string[]][]) {
      const scene = await Scene.ready({ nodeCount: SIZE, hooks }, { post });
      await scene.app("large", SIZE, sized(3000));
      assert.deepEqual((await upgrade(scene)).ahead, expected);
    }
  });
});

describe('maxUnavailable "auto"', () => {
  const AUTO = { maxSurge: 1, maxUnavailable: "auto" } as const;

  it("turns spare room into speed, with no more machines than plain surge", async () => {
    const [auto, plain] = [await upgrade(await pool(AUTO, 12, 3)), await upgrade(await pool({}, 12, 3))];
    assert.deepEqual([auto.peak, plain.peak], [SIZE + 1, SIZE + 1]);
    assert.ok(auto.took < 0.7 * plain.took, `${auto.took} against ${plain.took}`);
  });

  it("is faster for parking pods on old nodes, and moves each pod once without that", async () => {
    const parking = await upgrade(await pool({ ...AUTO, maxSurge: 2 }, 14, 4));
    const once = await upgrade(await pool({ ...AUTO, maxSurge: 2, parkPods: false }, 14, 4));
    assert.ok(parking.took < 0.85 * once.took, `${parking.took} against ${once.took}`);
  });

  it("parks no pod whose second move would hurt or be slow", async () => {
    const scene = await pool(AUTO, 8, 4);
    const { sim, guard } = scene;
    for (let at = 0; at < 4; at++) await running(scene, { name: `single${at}`, ...sized(500) });
    await scene.app("db", 3, { kind: "StatefulSet", ...sized(500) });
    await scene.app("slow", 3, { start: 4 * MINUTE, ...sized(500) });
    for (const pod of sim.podsOf("slow")) sim.view.pods.put({ ...pod, startedIn: 4 * MINUTE });
    assert.ok((await upgrade(scene)).fewest < SIZE - 2);
    const movedAgain = [...guard.moves.byWorkload].filter(
      ([workload, moves]) => moves > sim.view.pods.by("workload", workload).length,
    );
    assert.deepEqual(
      new Set(movedAgain.map(([workload]) => workload.replace(/\d+$/, ""))),
      new Set(["Deployment default/app"]),
    );
  });

  it("leaves no pod of mixed sizes without a node", async () => {
    const scene = await Scene.ready({ nodeCount: SIZE, upgradeSettings: { ...AUTO, maxSurge: 2 }, ...AT_ONCE });
    const profile = { ...PROFILES.mixed, nodes: SIZE };
    for (const [at, app] of appsOf(profile, "c").entries())
      await scene.app(`app${at}`, app.replicas, { kind: app.kind, ...sized(millicoresOf(profile, app)) });
    await upgrade(scene);
  });

  it("gives up no node of a full pool", async () => {
    assert.equal((await upgrade(await pool({ ...AUTO, headroom: 0 }, 21, 4, AT_ONCE))).fewest, SIZE);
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
    const scene = await pool({ ...AUTO, maxParallel: 4 }, 4, 3);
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
