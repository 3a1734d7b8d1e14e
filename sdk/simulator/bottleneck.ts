/** What sets the pace of a rollout. */
import { type ClusterView, idOf } from "../engine/model/cluster-view.js";
import type { Pdb, Pod } from "../engine/model/cluster.js";
import { disruptionsAtOnce } from "../engine/termination/blockers.js";
import type { Row } from "../runtime/status/timeline.js";

export type Bottleneck = { time: number } & (
  { kind: "budget"; budget: string; pods: number; atOnce: number } | { kind: "boot" | "drain" | "wait" }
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

/** The time during which at least one of the spans is open. */
function coveredBy(spans: Row["spans"]) {
  let [total, end] = [0, -Infinity];
  for (const { from, to = from } of spans.toSorted((a, b) => a.from - b.from)) {
    total += Math.max(0, to - Math.max(from, end));
    end = Math.max(end, to);
  }
  return total;
}

export function bottleneckOf(run: Run): Bottleneck {
  const spans = run.timeline.flatMap((row) => row.spans);
  const busy = coveredBy(spans);
  if (busy < run.duration / 2) return { kind: "wait", time: run.duration - busy };
  const [chain] = budgetChains(run);
  // More surge would shorten the rest at best, so it helps little once one chain is most of the time.
  if (chain && chain.time > 0.6 * busy) return chain;
  const [boot = 0, drain = 0] = ["booting", "draining"].map((activity) =>
    spans.reduce((sum, it) => sum + (it.activity === activity ? (it.to ?? it.from) - it.from : 0), 0),
  );
  return { kind: boot >= drain ? "boot" : "drain", time: (busy * Math.max(boot, drain)) / (boot + drain) };
}
