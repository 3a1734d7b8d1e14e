/** Groups the pods that one answer serves. */
import { digest } from "../../spec/revision.js";
import { workloadOf } from "../model/cluster-view.js";
import type { Placement, Pod } from "../model/cluster.js";
import { memoized } from "../model/memo.js";

/** Pods of one workload with the same requests and constraints. */
export interface Batch {
  first: Pod;
  pods: Pod[];
}

const textOf = memoized((placement: Placement) => JSON.stringify(placement));

export const batchIdOf = (pod: Pod) => [workloadOf(pod) ?? pod.namespace, pod.claims, textOf(pod.placement)].join(" ");

/** Short enough for the record. */
export const batchKeyOf = memoized((pod: Pod) => digest(batchIdOf(pod), 12));

const requestOf = (pod: Pod, name: string) => pod.placement.requests[name] ?? 0;

/** The highest priority first, and then the largest. */
export function batchesOf(pods: readonly Pod[]): Batch[] {
  const batches = [...Map.groupBy(pods, batchIdOf).values()].flatMap((pods) =>
    pods[0] ? { first: pods[0], pods } : [],
  );
  return batches.sort(
    ({ first: a }, { first: b }) =>
      b.priority - a.priority ||
      requestOf(b, "cpu") - requestOf(a, "cpu") ||
      requestOf(b, "memory") - requestOf(a, "memory"),
  );
}

/**
 * Takes pods from each batch in turn, in proportion to its size. The scheduler gives each node a mix of the pods that
 * wait, so a plan that sorts them onto machines of their own shape would not come true.
 */
export function interleave(batches: readonly Batch[]): { pod: Pod; batch: Batch }[] {
  return batches
    .flatMap((batch) => batch.pods.map((pod, index) => ({ pod, batch, turn: (index + 0.5) / batch.pods.length })))
    .sort((a, b) => b.pod.priority - a.pod.priority || a.turn - b.turn);
}
