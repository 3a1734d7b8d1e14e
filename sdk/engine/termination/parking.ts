/**
 * A pod is parked when it moves to another old node, from which it must move again. This says which pods may be,
 * and keeps the room of the new nodes for the others.
 */
import type { ReconcileContext } from "../context.js";
import type { Node, Pod } from "../model/cluster.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { memoized } from "../model/memo.js";
import { countOf } from "../model/pool-member.js";
import type { Cause } from "../model/pool-record.js";
import type { DrainHold } from "../model/reasons.js";
import { type Destinations, successorOf } from "../scheduling/destinations.js";
import { Packing } from "../scheduling/fit.js";
import { isReplica, livePodsToDrain, needsDestination } from "../workloads/pod-classes.js";
import { isLive } from "../workloads/pods.js";
import { nodeNames } from "../workloads/shortfalls.js";
import { blockerOf, disruptionsAtOnce } from "./blockers.js";

/** How long the boots that are still to come will take, with as many at once as there are now. */
const bootsLeft = memoized((context: ReconcileContext) => {
  const underWay = countOf(context.members, (member) => member.launch ?? member.termination);
  const atOnce = Math.max(1, context.settings.upgradeSettings.maxSurge, underWay);
  return Math.ceil(nodeNames(context).outdated.size / atOnce) * context.launchTime;
});

/** A pod that has been unready since its start shows a start of days, so the quickest speaks for its workload. */
const startTimeOf = memoized((pods: readonly Pod[]) => {
  const times = pods.flatMap((pod) => pod.startedIn ?? []);
  return times.length ? Math.min(...times) : 0;
});

/** A second move neither interrupts its workload, nor makes the workload's moves outlast the boots. */
export function mayPark(context: ReconcileContext, pod: Pod): boolean {
  if (!context.settings.upgradeSettings.parkPods || !pod.ready || !isReplica(context, pod)) return false;
  if (pod.critical || pod.safeToEvict === false || pod.claims.length || pod.owner?.kind === "StatefulSet") return false;
  const { pods, required, maxUnavailable } = context.accounts.of(workloadOf(pod) ?? "");
  const startTime = startTimeOf(pods);
  if (required < 2 || startTime > context.launchTime) return false;
  const [pdb] = context.view.pdbsOf(pod);
  const atOnce = pdb ? disruptionsAtOnce(pdb) : maxUnavailable;
  const moves = 1 + countOf(pods, (it) => isLive(it) && nodeNames(context).outdated.has(it.node));
  return Math.ceil(moves / atOnce) * startTime <= bootsLeft(context);
}

/** This drain may count on room on other old nodes. */
export const packsTightly = (
  { settings, record }: ReconcileContext,
  { cause, early }: { cause: Cause; early?: boolean },
) =>
  (cause === "upgrade" || cause === "rollback") &&
  (settings.upgradeSettings.auto || (early === true && !record.rollout?.verified));

/** A pod that lands there stays there. */
const isLasting = (context: ReconcileContext) => (node: Node) => !nodeNames(context).outdated.has(node.name);

/** Takes room for the pods of such drains that may not be parked, however long their budgets still hold them. */
export function reserveLastingRoom(context: ReconcileContext, room: Destinations) {
  const draining = context.members.filter(({ termination }) => termination && packsTightly(context, termination));
  for (const pod of draining.flatMap(({ node }) => livePodsToDrain(context, node)))
    if (needsDestination(context, pod) && !mayPark(context, pod) && !blockerOf(context, pod))
      room.takeWhere(pod, isLasting(context));
}

/**
 * The scheduler prefers a new node for every pod. So a pod that may be parked waits while it would take room that
 * another needs, and one that may not be waits for the next machine, if there is one.
 */
export function awaitLastingRoom(
  context: ReconcileContext,
  room: Destinations,
  pod: Pod,
  { isBooting }: { isBooting: boolean },
): DrainHold | undefined {
  const { view } = context;
  if (room.takeWhere(pod, isLasting(context))) return undefined;
  if (!mayPark(context, pod)) return isBooting ? { kind: "nowhere", pod: idOf(pod), lacks: "boot" } : undefined;
  const promised = new Packing(view).find(successorOf(view, pod), context.openNodes().filter(isLasting(context)));
  return promised && { kind: "largerFirst", pod: idOf(pod) };
}
