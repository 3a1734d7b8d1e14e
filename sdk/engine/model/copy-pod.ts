import type { Pod } from "./cluster.js";

/**
 * A copy with some fields changed. V8 gives the result of each chain of spreads a layout of its own, and reads fields
 * several times as slowly once it has seen many layouts. Pods that come from this one literal all share one.
 */
export function copyPod(pod: Pod, change: Partial<Pod> = {}): Pod {
  const copy: { [Field in keyof Required<Pod>]: Pod[Field] } = {
    uid: pod.uid,
    namespace: pod.namespace,
    name: pod.name,
    labels: pod.labels,
    createdAt: pod.createdAt,
    node: pod.node,
    phase: pod.phase,
    ready: pod.ready,
    crashLooping: pod.crashLooping,
    problem: pod.problem,
    startedIn: pod.startedIn,
    unschedulable: pod.unschedulable,
    awaitsClaim: pod.awaitsClaim,
    deletingAt: pod.deletingAt,
    deletionGrace: pod.deletionGrace,
    gracePeriod: pod.gracePeriod,
    owner: pod.owner,
    released: pod.released,
    hasPreStop: pod.hasPreStop,
    mirror: pod.mirror,
    critical: pod.critical,
    priority: pod.priority,
    neverPreempts: pod.neverPreempts,
    runsToCompletion: pod.runsToCompletion,
    assigned: pod.assigned,
    safeToEvict: pod.safeToEvict,
    hostPaths: pod.hostPaths,
    claims: pod.claims,
    placement: pod.placement,
  };
  return Object.assign(copy, change);
}
