/**
 * A consolidation leaves little room, as does a rollout that parks pods, and the scheduler gives it to whichever pod
 * comes first. So pods leave together only as far as each would have a place whatever the scheduler did with the others.
 */
import { SECOND } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import type { ReconcileContext } from "../context.js";
import { UNBOUND, workloadOf } from "../model/cluster-view.js";
import type { Node, Pod } from "../model/cluster.js";
import { memoized } from "../model/memo.js";
import { admits, Packing } from "../scheduling/fit.js";
import { largestFirst } from "../scheduling/preference.js";
import { livePodsToDrain, needsDestination } from "../workloads/pod-classes.js";
import { isLive } from "../workloads/pods.js";
import { lackingSuccessors } from "../workloads/shortfalls.js";

/** A pod that the scheduler has not judged by then is held by something else, such as a scheduling gate. */
export const JUDGED_WITHIN = 10 * SECOND;

/** The nodes that the autoscaler is removing from this pool and from the others of its class, which all keep one order. */
function unneededNodes({ members, observed, view, settings }: ReconcileContext): Node[] {
  const own = members.flatMap(({ node, termination }) => (termination?.cause === "unneeded" && node) || []);
  const others = observed.peers.flatMap(({ unneeded }) => unneeded.flatMap((id) => view.nodes.by("providerId", id)));
  const isOfSameClass = (node: Node) => node.labels[Label.computeClass] === settings.labels[Label.computeClass];
  return [...own, ...others.filter(isOfSameClass)];
}

/** The pods that the scheduler is about to place, and those whose successors it will. */
const underWayOf = memoized((context: ReconcileContext) => {
  const awaitScheduling = (pod: Pod) =>
    isLive(pod) && !pod.unschedulable && !context.awaitTime(pod.createdAt + JUDGED_WITHIN);
  const draining = context.members.flatMap(({ node, termination }) => (termination && node) || []);
  return [
    ...context.view.pods.by("node", UNBOUND).filter(awaitScheduling),
    ...lackingSuccessors(context, [...new Set([...draining, ...unneededNodes(context)])]),
  ];
});

const roomsOf = memoized((context: ReconcileContext) => {
  const packing = new Packing(context.view);
  return context.openNodes().map((node) => ({ node, free: packing.free(node) }));
});

/** In a consolidation, pods leave largest first. */
const queueOf = memoized((context: ReconcileContext) => {
  const nodes = unneededNodes(context);
  // A system-critical pod waits for all the others of its node, so they must not wait for it.
  const staying = nodes.flatMap((node) => livePodsToDrain(context, node).filter((pod) => !pod.critical));
  const moving = staying.filter((pod) => needsDestination(context, pod)).sort(largestFirst);
  // A workload's pods leave pool by pool, in the order of the pools' names. See `workloads/pace.ts`.
  const poolOf = (pod: Pod) => context.view.nodes.get(pod.node ?? "")?.labels[Label.pool] ?? "";
  const byPool = (a: Pod, b: Pod) => (poolOf(a) === poolOf(b) ? 0 : poolOf(a) < poolOf(b) ? -1 : 1);
  return [
    ...underWayOf(context),
    ...[...Map.groupBy(moving, workloadOf).values()].flatMap((pods) => pods.sort(byPool)),
  ];
});

/** Whether the pod must wait for larger pods, or for those that are on their way, to have their nodes. */
export function awaitLargerPods(context: ReconcileContext, pod: Pod): boolean {
  const queue = queueOf(context);
  return mayCrowdOut(context, pod, queue.slice(0, queue.indexOf(pod) + 1));
}

/** Whether the pod must wait for those that are on their way to have their nodes. */
export function awaitPodsUnderWay(context: ReconcileContext, pod: Pod): boolean {
  const leaving = [...context.accounts.leaving].flatMap((uid) => context.view.pods.get(uid) ?? []).filter(isLive);
  return mayCrowdOut(context, pod, [...underWayOf(context), ...leaving, pod]);
}

/** Each pod takes at most one of the places that the largest needs, so none is left out if there are enough of those. */
function mayCrowdOut(context: ReconcileContext, pod: Pod, pods: Pod[]): boolean {
  if (pods.length < 2) return false;
  const largest = Object.keys(pod.placement.requests).map(
    (name) => [name, pods.reduce((most, it) => Math.max(most, it.placement.requests[name] ?? 0), 0)] as const,
  );
  let places = 0;
  for (const { node, free } of roomsOf(context)) {
    if (!admits(node, pod.placement)) continue;
    const fitting = largest.map(([name, amount]) => (amount ? Math.floor((free[name] ?? 0) / amount) : Infinity));
    places += Math.max(0, Math.min(free.pods ?? 0, ...fitting));
    if (places >= pods.length) return false;
  }
  return true;
}
