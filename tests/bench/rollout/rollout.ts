/** Our rollout beside scripts around `kubectl drain`, each run on a sandbox of its own. */
import pLimit from "p-limit";
import { SECOND } from "../../../sdk/spec/duration.js";
import { ownSandbox } from "../../support/sandbox.js";
import { NEW } from "../../support/stack.js";
import type { Benchmark } from "../measurement.js";
import { type Contender, contendersFor } from "./contenders.js";
import { appsOf, boundOf, type Profile, PROFILES } from "./profiles.js";
import { runScript } from "./scripts.js";
import { measure, setStage } from "./stage.js";
import { columnsOf, judge, type Run } from "./targets.js";

interface Job {
  name: string;
  profile: Profile;
  contender: Contender;
  seed: string;
}

/** Starting a control plane takes a whole core, which the runs that are being timed should keep. */
const oneStartAtATime = pLimit(1);

async function run({ name, profile, contender, seed }: Job): Promise<Run> {
  const { script, atOnce } = contender;
  const apps = appsOf(profile, seed);
  const sandbox = await oneStartAtATime(ownSandbox);
  try {
    const stage = await setStage(sandbox, profile, apps, contender.settings);
    const figures = await measure(stage, () => (script ? runScript(stage.jobAt(NEW), script) : stage.rollTo(NEW)));
    const result = { profile: name, contender, bound: atOnce && boundOf(profile, apps, atOnce), ...figures };
    const seconds = (figures.duration / SECOND).toFixed(1);
    console.error(`${name}, ${contender.name}, seed ${seed}: ${seconds} s, ${JSON.stringify(columnsOf(result))}`);
    return result;
  } finally {
    await sandbox.down();
  }
}

export const rollout: Benchmark = async ({ seed: seeds, only, atOnce }) => {
  const jobs = seeds.split(",").flatMap((seed) =>
    Object.entries<Profile>(PROFILES).flatMap(([name, profile]) =>
      contendersFor(name as keyof typeof PROFILES, profile)
        .filter((contender) => only.test(`${name} ${contender.name}`))
        .map((contender) => ({ name, profile, contender, seed })),
    ),
  );
  if (!jobs.length) throw new Error(`--only ${only.source} matches no run, such as "boot-limited ours"`);
  // One failure should not cost the other runs' figures.
  const runs = await pLimit(atOnce).map(jobs, (job) =>
    run(job).catch((error: unknown) => {
      process.exitCode = 1;
      console.error(`${job.name}, ${job.contender.name}, seed ${job.seed}:`, error);
      return [];
    }),
  );
  return judge(runs.flat());
};
