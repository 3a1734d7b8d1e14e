/** One seeded storm: a random pool, a stretch of random faults, edits and commands, and then calm. */
import assert from "node:assert/strict";
import { HOUR, MINUTE, SECOND } from "../../sdk/spec/duration.js";
import { UserError } from "../../sdk/spec/errors.js";
import { Annotation } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { VERBS } from "../../sdk/spec/stored.js";
import { A, B, Scene } from "../support/scene.js";
import { assertSettled, times } from "../support/shorthand.js";

/** Mulberry32, a public-domain generator. */
function randomFrom(seed: number) {
  const next = () => {
    seed = (seed + 0x6d2b79f5) | 0;
    let mixed = Math.imul(seed ^ (seed >>> 15), seed | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const between = (least: number, most: number) => least + Math.floor(next() * (most - least + 1));
  return { between, pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)] as T };
}

const VERSIONS = ["1.33.1", "1.34.1", "1.34.2"];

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
  const { between, pick } = randomFrom(seed);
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
  const firstCount = scene.input.nodeCount ?? 0;
  const story: string[] = [];
  const runners: ReturnType<Scene["runner"]>[] = [];
  const calms: (() => unknown)[] = [];
  const brief = (undo: () => unknown, most = 3 * MINUTE) => {
    let ended = false;
    const end = () => void (ended || ((ended = true), undo()));
    sim.clock.after(between(SECOND, most), end);
    calms.push(end);
  };
  const start = (runner: ReturnType<Scene["runner"]>) => {
    // Refusing is a runner's right. Anything else that it throws is a fault.
    runner.done.catch(
      (error: unknown) => error instanceof UserError || /does not answer/.test(String(error)) || crashes.push(error),
    );
    runners.push(runner);
  };
  const crashes: unknown[] = [];
  let up: ReturnType<Scene["runner"]> | undefined;
  /** Pulumi's stack lock lets one update run at a time. */
  const edit = (changes: Partial<PoolInput>) => {
    up?.kill();
    const { limits } = scene.guard;
    start((up = scene.startUp(changes)));
    // A larger size binds no runner until it has reached the cluster, so the floor stays where it was.
    limits.size = firstCount;
    limits.maxSurge += (scene.input.nodeCount ?? 0) - firstCount;
    return up;
  };
  const onNode = (act: (name: string) => unknown) => () => scene.names.length && act(pick(scene.names));

  const FAULTS: Record<string, () => unknown> = {
    "a new version": () => edit({ version: pick(VERSIONS) }),
    "another new version": () => edit({ version: pick(VERSIONS) }),
    growth: () => edit({ nodeCount: (scene.input.nodeCount ?? 0) + 1 }),
    "a command": () => start(scene.startCommand(pick(VERBS))),
    "a controller with a skewed clock": () => start(scene.startController(between(-20, 20) * SECOND)),
    "a kill": () => runners.length && pick(runners).kill(),
    "a suspension": () => runners.length && brief(pick(runners).connection.suspend()),
    "lost replies": () => sim.cloud.loseReplies(between(1, 3), pick(["create", "delete"])),
    "lagging lists": () => (sim.cloud.listLag = between(0, 90) * SECOND),
    "rate limits": () =>
      calms.push(sim.cloud.failNext(pick(["create", "delete", "list", "get"]), "transient", between(1, 8))),
    "a stockout": () => brief(sim.cloud.failNext("create", "stockout", between(1, 20))),
    "a stale budget": () => sim.addBudget({ name: "api", staleFor: between(1, 60) * SECOND }),
    "a preemption": () =>
      scene.machines.length && sim.cloud.preempt(pick(scene.machines).name, { stop: pick([true, false]) }),
    "a partition": onNode((name) => brief(sim.partition([name]))),
    "an API server outage": () => sim.plane.outage ?? brief(sim.blind({ empty: pick([true, false]) }), MINUTE),
    "a recycle": onNode((name) => sim.annotate(name, { [Annotation.recycle]: "true" })),
  };

  try {
    await scene.up();
    await scene.app("api", between(2, 6));
    await scene.app("db", 2, { kind: "StatefulSet" });
    sim.deploy({ name: "plain", replicas: 2 });
    edit({ version: pick(VERSIONS.slice(1)) });
    for (let left = between(4, 14); left > 0; left--) {
      await sim.advance(between(0, 100 * SECOND));
      const [name, fault] = pick(Object.entries(FAULTS));
      story.push(`${(sim.elapsed / SECOND).toFixed(1)}s ${name}`);
      fault();
    }

    for (const runner of runners) runner.kill();
    for (const calm of calms) calm();
    await sim.advance(2 * MINUTE);
    // What an operator would do: run it again, and resume if it says so.
    for (let tries = 1; ; tries++) {
      const error = await sim.run(
        edit({}).done.catch((thrown: Error) => thrown),
        12 * HOUR,
      );
      if (!error) break;
      if (!(error instanceof UserError) || tries === 4) throw error;
      if (/operator's command/.test(error.message)) await scene.command("resume");
    }
    assert.deepEqual(crashes, []);
    assertSettled(scene, times((scene.input.nodeCount ?? 0) * scene.input.nodeLocations.length, scene.input.version));
  } catch (error) {
    const context = [
      `Storm ${seed}, with ${JSON.stringify(scene.input.upgradeSettings)}:`,
      ...story,
      ...scene.output.slice(-40),
      JSON.stringify(sim.pools.get("web")?.status),
    ];
    throw new Error(`${context.join("\n")}\n\n${(error as Error).message}`, { cause: error });
  }
}
