/** The faults that any storm is made of, drawn from one seed. */
import assert from "node:assert/strict";
import { asPool } from "../../sdk/runtime/pool/resource.js";
import { HOUR, MINUTE, SECOND } from "../../sdk/spec/duration.js";
import { Annotation } from "../../sdk/spec/names.js";
import type { Scene } from "../support/scene.js";
import { isRefusal, retryInCalm } from "../support/update.js";

type Runner = ReturnType<Scene["runner"]>;
type Faults = Record<string, () => unknown>;

export const VERSIONS = ["1.33.1", "1.34.1", "1.34.2"];

/** Mulberry32, a public-domain generator. */
export function randomFrom(seed: number) {
  const next = () => {
    seed = (seed + 0x6d2b79f5) | 0;
    let mixed = Math.imul(seed ^ (seed >>> 15), seed | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const between = (least: number, most: number) => least + Math.floor(next() * (most - least + 1));
  return { between, pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)] as T };
}

export function weatherOver(scene: Scene, { between, pick }: ReturnType<typeof randomFrom>) {
  const { sim } = scene;
  const story: string[] = [];
  const runners: Runner[] = [];
  const calms: (() => unknown)[] = [];
  const crashes: unknown[] = [];

  /** The fault ends by itself, or with the storm. */
  function brief(undo: () => unknown, most = 3 * MINUTE) {
    let ended = false;
    const end = () => void (ended || ((ended = true), undo()));
    sim.clock.after(between(SECOND, most), end);
    calms.push(end);
  }
  function start(runner: Runner) {
    runner.done.catch((error: unknown) => isRefusal(error) || crashes.push(error));
    runners.push(runner);
    return runner;
  }
  const names = () => sim.view.nodes.all().map(({ name }) => name);
  const onNode = (act: (name: string) => unknown) => () => names().length && act(pick(names().sort()));

  const common = {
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
      sim.cloud.machines.length && sim.cloud.preempt(pick(sim.cloud.machines).name, { stop: pick([true, false]) }),
    "a partition": onNode((name) => brief(sim.partition([name]))),
    "an API server outage": () => sim.plane.outage ?? brief(sim.blind({ empty: pick([true, false]) }), MINUTE),
    "a recycle": onNode((name) => sim.annotate(name, { [Annotation.recycle]: "true" })),
  } satisfies Faults;

  /** Ends every fault, and every runner. */
  async function calm() {
    for (const runner of runners) runner.kill();
    for (const end of calms) end();
    await sim.advance(2 * MINUTE);
  }

  return {
    start,
    brief,
    calm,
    strike: (name: keyof typeof common) => void common[name](),
    /** A stretch of these faults and the common ones. It ends in calm, with no runner left. */
    async blow(own: Faults) {
      for (let left = between(4, 14); left > 0; left--) {
        await sim.advance(between(0, 100 * SECOND));
        const [name, fault] = pick(Object.entries({ ...own, ...common }));
        story.push(`${(sim.elapsed / SECOND).toFixed(1)}s ${name}`);
        fault();
      }
      await calm();
    },
    /** In calm, the update must succeed. */
    async recover(up: () => Runner) {
      const errorOfUp = () =>
        sim.run(up().done, 12 * HOUR).then(
          () => undefined,
          (error: Error) => (isRefusal(error) ? error : Promise.reject(error)),
        );
      const isRollingBack = [...sim.pools.values()].some((doc) => asPool(doc).status?.phase === "RollingBack");
      assert.ifError(await retryInCalm(errorOfUp, () => scene.command("resume"), isRollingBack));
      assert.deepEqual([...crashes, ...scene.failures], []);
    },
    /** Adds the story so far to a failure. */
    told(title: string, error: unknown) {
      const statuses = [...sim.pools.values()].map(({ name, status }) => `${name}: ${JSON.stringify(status)}`);
      const context = [`${title}:`, ...story, ...scene.output.slice(-40), ...statuses];
      return new Error(`${context.join("\n")}\n\n${(error as Error).message}`, { cause: error });
    },
  };
}
