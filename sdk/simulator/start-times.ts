/** How long pods take to start, as their own statuses show. */
import { type ClusterView, workloadOf } from "../engine/model/cluster-view.js";
import type { Pod } from "../engine/model/cluster.js";
import { HOUR } from "../spec/duration.js";

export const meanOf = (values: number[]) =>
  values.length ? values.reduce((a, b) => a + b) / values.length : undefined;

/** A pod that has been unready since its start shows a start of days, so what is far above the median is left out. */
export function startTimeOf(pods: readonly Pod[]) {
  const times = pods.flatMap((pod) => pod.startedIn ?? []).sort((a, b) => a - b);
  return meanOf(times.filter((time) => time <= 3 * (times[times.length >> 1] ?? 0) + 2000 && time < HOUR));
}

/** Gives a pod's start time, from all the pods of its workload. */
export function startTimesIn(view: ClusterView, otherwise: number) {
  const known = new Map<string, number>();
  return (pod: Pod) =>
    known.getOrInsertComputed(
      workloadOf(pod) ?? "",
      (workload) => startTimeOf(view.pods.by("workload", workload)) ?? otherwise,
    );
}
