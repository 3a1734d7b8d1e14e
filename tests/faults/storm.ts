/** One seeded storm: a random pool, a stretch of random faults, edits and commands, and then calm. */
import assert from "node:assert/strict";
import { Annotation } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { VERBS } from "../../sdk/spec/stored.js";
import { A, B, Scene } from "../support/scene.js";
import { service } from "../support/service.js";
import { assertSettled, times } from "../support/shorthand.js";
import { randomFrom, VERSIONS, weatherOver } from "./weather.js";

const SETTINGS: PoolInput["upgradeSettings"][] = [
  { maxSurge: 1 },
  { maxSurge: 2, maxUnavailable: 1 },
  { maxSurge: 0, maxUnavailable: 1 },
  { maxSurge: 1, maxUnavailable: "auto", maxParallel: 3 },
  {
    strategy: "BLUE_GREEN",
    blueGreenSettings: { nodePoolSoakDuration: "2m", standardRolloutPolicy: { batchNodeCount: 2 } },
  },
];

export async function storm(seed: number) {
  const random = randomFrom(seed);
  const { between, pick } = random;
  const upgradeSettings = pick(SETTINGS);
  // Every fourth storm has hooks that often refuse, and an operator who holds nodes.
  const isAttended = seed % 4 === 0;
  const own = service(() => between(0, 2) === 0);
  const each = [{ http: own.http }];
  const scene = new Scene(
    {
      nodeLocations: pick([[A], [A, B]]),
      nodeCount: between(2, 4),
      upgradeSettings,
      recycleDeletesFirst: upgradeSettings?.maxSurge === 0,
      fallback: pick([[], [{ machineFamily: "n2d" }]]),
      health: { stableFor: pick(["0s", "30s"]) },
      ...(isAttended && { hooks: { beforeDrain: each, afterDrain: each, afterReady: each }, notify: own.http }),
    },
    { latency: pick([0, 20, 400]), post: own.post },
  );
  const { sim } = scene;
  const { start, blow, recover, told } = weatherOver(scene, random);
  const hasPassed = (node?: string) => own.accepted.some((it) => it.node === node && it.hook === "beforeDrain");
  sim.onEffect((effect) => {
    if (isAttended && effect.kind === "evict")
      assert.ok(hasPassed(effect.pod.node), `${effect.pod.name} left before its hook`);
  });
  const hold = (value: string | null, names: string[]) => {
    for (const name of names) sim.annotate(name, { [Annotation.doNotDisrupt]: value });
  };
  let up: ReturnType<Scene["runner"]> | undefined;
  /** Pulumi's stack lock lets one update run at a time. */
  const edit = (changes: Partial<PoolInput>) => {
    up?.kill();
    return (up = start(scene.startUp(changes)));
  };

  try {
    await scene.up();
    await scene.app("api", between(2, 6));
    await scene.app("db", 2, { kind: "StatefulSet" });
    sim.deploy({ name: "plain", replicas: 2 });
    edit({ version: pick(VERSIONS.slice(1)) });
    await blow({
      "a new version": () => edit({ version: pick(VERSIONS) }),
      "another new version": () => edit({ version: pick(VERSIONS) }),
      growth: () => edit({ nodeCount: (scene.input.nodeCount ?? 0) + 1 }),
      "a command": () => start(scene.startCommand(pick(VERBS))),
      ...(isAttended && { "a hold": () => hold("true", scene.names.length ? [pick(scene.names)] : []) }),
    });
    if (isAttended) hold(null, scene.names);
    await recover(() => edit({}));
    assertSettled(scene, times((scene.input.nodeCount ?? 0) * scene.input.nodeLocations.length, scene.input.version));
  } catch (error) {
    throw told(`Storm ${seed}, with ${JSON.stringify(upgradeSettings)}`, error);
  }
}
