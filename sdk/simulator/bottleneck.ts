/** What sets the pace of a rollout. */
import { type ClusterView, idOf } from "../engine/model/cluster-view.js";
import type { Pdb, Pod } from "../engine/model/cluster.js";
import { disruptionsAtOnce } from "../engine/termination/blockers.js";
import { type Activity, criticalPath, type Row } from "../runtime/status/timeline.js";

export type Bottleneck = { time: number } & (
  { kind: "budget"; budget: string; pods: number; atOnce: number } | { kind: "boot" | "drain" | "deletion" | "wait" }
);

interface Run {
  view: ClusterView;
  moving: Pod[];
  startOf(pod: Pod): number;
  podStop: number;
  timeline: Row[];
  duration: number;
}

/** A budget lets a few pods go, and the next few only when their successors are ready. The slowest comes first. */
export function budgetChains({ view, moving, startOf, podStop }: Omit<Run, "timeline" | "duration">) {
  const covered = new Map<Pdb, Pod[]>();
  for (const pod of moving)
    for (const budget of view.pdbsOf(pod)) if (!covered.get(budget)?.push(pod)) covered.set(budget, [pod]);
  const chains = [...covered].map(([budget, pods]) => {
    const atOnce = disruptionsAtOnce(budget);
    // A StatefulSet makes the successor only once the pod has gone.
    const each = Math.max(...pods.map((pod) => startOf(pod) + (pod.owner?.kind === "StatefulSet" ? podStop : 0)));
    return {
      kind: "budget",
      budget: idOf(budget),
      pods: pods.length,
      atOnce,
      time: Math.ceil(pods.length / atOnce) * each,
    } as const;
  });
  return chains.sort((a, b) => b.time - a.time);
}

/** Whatever takes most of the critical path, which is the one that the picture marks. */
export function bottleneckOf(run: Run): Bottleneck {
  const path = [...criticalPath(run.timeline, Infinity)];
  const timeOf = (activity: Activity) =>
    path.reduce((sum, it) => sum + (it.activity === activity ? (it.to ?? it.from) - it.from : 0), 0);
  const [boot, drain, deletion] = [timeOf("booting"), timeOf("draining"), timeOf("deleting")];
  const busy = boot + drain + deletion;
  const parts = [
    { kind: "boot", time: boot },
    { kind: "drain", time: drain },
    { kind: "deletion", time: deletion },
    { kind: "wait", time: run.duration - busy },
  ] as const;
  const largest = parts.reduce((a, b) => (b.time > a.time ? b : a));
  const [chain] = largest.kind === "drain" ? budgetChains(run) : [];
  // More surge would shorten the rest at best, so it helps little once one chain is most of the time.
  return chain && chain.time > 0.6 * busy ? chain : largest;
}
