/** Four kinds of app under load, and the ways to replace the nodes beneath them. */
import { SECOND } from "../../sdk/spec/duration.js";
import { parse } from "../../sdk/spec/parse.js";
import { type PoolInput, poolSchema } from "../../sdk/spec/pool.js";
import { split } from "../../sdk/spec/stored.js";
import { rollingWindow, runScript } from "../bench/rollout/scripts.js";
import { eventually } from "../support/waiting.js";
import { type App, LOAD_BALANCER_DELAY, type RealPool, realPool } from "./pool.js";
import { startBalancer } from "./rig/balancer.js";
import { startLoad } from "./rig/load.js";

const budget = { maxUnavailable: 1 };
const APPS = {
  // A pod serves on during its `preStop`, which would hide a shorter start.
  single: { replicas: 1, start: 10 },
  replicated: { replicas: 4, budget },
  ingress: { replicas: 2, budget, externalTrafficPolicy: "Local" },
  stateful: { replicas: 3, budget, kind: "statefulsets" },
} satisfies Record<string, App>;

const drain = { surgeReplicas: true };
const blueGreen = (nodePoolSoakDuration: "0s" | "1h"): Partial<PoolInput> => ({
  drain,
  upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration } },
});

/** Each replaces all three nodes. The rollback moves every pod to green, and back. */
export const WAYS = {
  "surgeReplicas, surge": (pool) => pool.up(1, { drain }),
  "surgeReplicas, blue-green": (pool) => pool.up(1, blueGreen("0s")),
  async "surgeReplicas, rollback"(pool) {
    await pool.up(1, { ...blueGreen("1h"), detach: true });
    await pool.command("rollback");
  },
  "default settings, surge": (pool) => pool.up(1),
  async "kubectl drain window"({ rig, run, inputAt }) {
    const owner = await run(async (session) => session.ownerOf("web"));
    const input = parse(poolSchema, inputAt(1), "Pool web");
    const loadBalancer = { delay: LOAD_BALANCER_DELAY * SECOND, externalTraffic: "Local" } as const;
    const timings = { stableFor: input.health.stableFor, loadBalancer };
    await runScript({ ...rig, ...timings, owner, parts: split(inputAt(1), input) }, rollingWindow(1, 0));
  },
} satisfies Record<string, (pool: RealPool) => Promise<unknown>>;

/** On a new pool. The load runs until the work has ended and every pod is ready again. */
export async function rollUnderLoad(way: keyof typeof WAYS) {
  const pool = await realPool();
  const { client } = pool.rig;
  const apps = Object.entries<App>(APPS);
  const balancers = await Promise.all(
    apps.map(async ([name, app]) => {
      const balancer = await startBalancer(client, await pool.serve(name, app));
      await eventually(() => balancer.healthy().length);
      return balancer;
    }),
  );
  const [startedAt, earlier] = [Date.now(), pool.rig.store.history.length];
  const loads = balancers.map(startLoad);
  await WAYS[way](pool);
  for (const [name, { replicas }] of apps) await pool.apps.ready(name, replicas);
  const duration = Date.now() - startedAt;
  const results = await Promise.all(loads.map((stop) => stop()));
  return {
    duration,
    deleted: pool.rig.store.history.slice(earlier).filter(({ type }) => type === "deleted").length,
    sent: results.reduce((sum, { sent }) => sum + sent, 0),
    failures: Object.fromEntries(apps.map(([name], index) => [name, results[index]?.failures ?? []])),
    output: pool.output,
  };
}
