/** Our rollout beside scripts around `kubectl drain`, each on a sandbox of its own. */
import { availableParallelism } from "node:os";
import { withCluster } from "../../../sdk/runner.js";
import { forecast } from "../../../sdk/simulator/forecast.js";
import { snapshotOf } from "../../../sdk/simulator/snapshot.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { LIMITS } from "../../../sdk/spec/limits.js";
import { ownSandbox } from "../../support/sandbox.js";
import { NEW } from "../../support/stack.js";
import type { Benchmark } from "../measurement.js";
import { appsOf, boundOf, type Profile, PROFILES, spareNodes } from "./profiles.js";
import { rollingWindow, runScript, type Script, waves } from "./scripts.js";
import { measure, POOL, setStage, type Stage } from "./stage.js";
import { accuracyOf, columnsOf, type Foretold, judge, type Run } from "./targets.js";

/** Most of a run is waiting, but control planes that share a core slow each other's rollouts by a tenth. */
const AT_ONCE = availableParallelism();
const NEXT = "1.34.2";

interface Contender {
  name: string;
  /** How many machines it may boot at once. */
  atOnce: number;
  script?: Script;
}

function contendersFor(profile: Profile): Contender[] {
  const { maxSurge, auto } = profile;
  const spare = spareNodes(profile);
  const best = { name: `window, maxUnavailable ${spare}`, atOnce: maxSurge + spare, script: rollingWindow(spare) };
  return [
    // On the large pool, waves would take longer than all else, and no target names them.
    ...(auto ? [] : [{ name: "waves", atOnce: maxSurge, script: waves }]),
    { name: "window", atOnce: maxSurge, script: rollingWindow(0) },
    { name: "ours", atOnce: auto ? LIMITS.defaultParallel : maxSurge },
    // With no node to spare, the best window is the plain one.
    ...(spare ? [best] : []),
  ];
}

/** The measured rollout has given the pool its history. This forecasts one more, and then runs it. */
async function foretell(stage: Stage): Promise<Foretold> {
  const said = await withCluster({ kubeconfig: stage.sandbox.kubeconfigPath }, async (cluster) =>
    forecast(await snapshotOf(cluster, POOL), stage.jobAt(NEXT).parts),
  );
  return { said, found: await measure(stage, NEXT, () => stage.rollTo(NEXT)) };
}

async function run(name: string, profile: Profile, { script, ...contender }: Contender, seed: string): Promise<Run> {
  const apps = appsOf(profile, seed);
  const sandbox = await ownSandbox();
  try {
    const stage = await setStage(sandbox, profile, apps);
    const figures = await measure(stage, NEW, () => (script ? runScript(stage.jobAt(NEW), script) : stage.rollTo(NEW)));
    const result = {
      profile: name,
      contender: contender.name,
      bound: boundOf(profile, apps, contender.atOnce),
      ...figures,
    };
    console.error(
      `${name}, ${contender.name}: ${(figures.duration / SECOND).toFixed(1)} s, ${JSON.stringify(columnsOf(result))}`,
    );
    if (script || name !== "boot-limited") return result;
    const foretold = await foretell(stage);
    for (const it of accuracyOf(foretold)) console.error(`${it.name} ${it.value.toFixed(1)} ${it.unit}`);
    return { ...result, foretold };
  } finally {
    await sandbox.down();
  }
}

export const rollout: Benchmark = async ({ seed, only }) => {
  const jobs = Object.entries<Profile>(PROFILES).flatMap(([name, profile]) =>
    contendersFor(profile)
      .filter((contender) => only.test(`${name} ${contender.name}`))
      .map((contender) => ({ name, profile, contender })),
  );
  if (!jobs.length) throw new Error(`--only ${only.source} matches no run, such as "boot-limited ours"`);
  const runs: Run[] = [];
  // Two large pools that both roll fast would measure the processor, so one of them waits until the end.
  const isLast = ({ profile, contender }: (typeof jobs)[number]) =>
    Number(Boolean(profile.auto && contender.script && contender.atOnce > profile.maxSurge));
  const queue = [...jobs.entries()].sort(([, a], [, b]) => isLast(a) - isLast(b)).values();
  const work = async () => {
    for (const [at, { name, profile, contender }] of queue) {
      // One failure should not cost the other runs' figures.
      await run(name, profile, contender, seed).then(
        (result) => (runs[at] = result),
        (error: unknown) => ((process.exitCode = 1), console.error(error)),
      );
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return judge(runs.filter(Boolean));
};
