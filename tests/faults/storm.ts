/** One seeded storm: a random pool, a stretch of random faults, edits and commands, and then calm. */
import type { PoolInput } from "../../sdk/spec/pool.js";
import { VERBS } from "../../sdk/spec/stored.js";
import { A, B, Scene } from "../support/scene.js";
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
  const scene = new Scene(
    {
      nodeLocations: pick([[A], [A, B]]),
      nodeCount: between(2, 4),
      upgradeSettings,
      recycleDeletesFirst: upgradeSettings?.maxSurge === 0,
      fallback: pick([[], [{ machineFamily: "n2d" }]]),
      health: { stableFor: pick(["0s", "30s"]) },
    },
    { latency: pick([0, 20, 400]) },
  );
  const { sim } = scene;
  const { start, blow, recover, told } = weatherOver(scene, random);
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
    });
    await recover(() => edit({}));
    assertSettled(scene, times((scene.input.nodeCount ?? 0) * scene.input.nodeLocations.length, scene.input.version));
  } catch (error) {
    throw told(`Storm ${seed}, with ${JSON.stringify(upgradeSettings)}`, error);
  }
}
