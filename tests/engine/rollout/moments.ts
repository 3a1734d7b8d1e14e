/** A rollout of three busy nodes, caught in each phase of each strategy while `pulumi up` runs it. */
import type { Phase } from "../../../sdk/engine/model/pool-record.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { Scene } from "../../support/scene.js";
import { blueGreen, configured, NEW } from "../../support/shorthand.js";

const POOLS = {
  surge: {},
  "blue-green": {
    upgradeSettings: { ...blueGreen({ batchSoakDuration: "2m" }, "10m").upgradeSettings, maxParallel: 1 },
  },
  "short-lived": configured({ flexStart: true, maxRunDuration: "6h" }),
} satisfies Record<string, Partial<PoolInput>>;

export type Strategy = keyof typeof POOLS;

export async function caughtIn(strategy: Strategy, phase: Phase) {
  // With calls that take time, even cordoning blue lasts long enough to be interrupted.
  const scene = await Scene.ready(POOLS[strategy], { latency: 20, leaseDuration: 600 * SECOND });
  await scene.app("api", 6);
  const old = scene.names;
  if (phase === "Ready") return { scene, old };

  const up = scene.startUp(NEW);
  if (strategy === "short-lived") await scene.sim.run(up.done);
  else if (strategy === "surge") await scene.sim.until(() => scene.status.progress === "1/3");
  else await scene.untilPhase(phase === "RollingBack" || phase === "RolledBack" ? "Soaking" : phase);
  if (phase === "RollingBack" || phase === "RolledBack") scene.startCommand("rollback");
  await scene.untilPhase(phase);
  return { scene, old, up };
}
