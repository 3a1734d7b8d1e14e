/**
 * Starts a pod's successor before the pod is evicted. The pod is released from its ReplicaSet, which then makes another,
 * while Services and budgets still select it. The Deployment is never edited, so an HPA or Argo CD has nothing to undo.
 * The mark on the released pod is the only state.
 */
import { refusedSuccessor } from "./blockers.js";
import { surgeAllowance } from "./surge-allowance.js";
import type { ReconcileContext } from "../context.js";
import type { Node, Pod } from "../model/cluster.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { countOf } from "../model/pool-member.js";
import { isFrozen } from "../model/pool-record.js";
import type { DrainHold } from "../model/reasons.js";
import { Destinations, twinOf } from "../scheduling/destinations.js";
import { isLive, workloadPodsOn } from "../workloads/pods.js";

const accountOf = (context: ReconcileContext, pod: Pod) => context.accounts.of(workloadOf(pod) ?? "");

/** A quota has refused a successor. That is remembered until the pool has no node left to drain. */
function rememberFullQuota(context: ReconcileContext, pod: Pod): boolean {
  const { workload, refusal } = accountOf(context, pod);
  return context.latch(`over quota ${workload}`, Boolean(refusal?.overQuota));
}

/** Holds a released pod until its workload is whole without it. */
export function lacksSuccessor(context: ReconcileContext, pod: Pod): DrainHold | undefined {
  const { ready, released, wanted, mostReady } = accountOf(context, pod);
  const others = countOf(released, (it) => it.ready && it.uid !== pod.uid);
  return pod.ready && ready + others < Math.min(wanted, mostReady) ? { kind: "successor", pod: idOf(pod) } : undefined;
}

/** The released pods on these nodes whose ReplicaSets have yet to make the pods that will need a place. */
export function releasedWithoutSuccessors(context: ReconcileContext, nodes: readonly Node[]): Pod[] {
  const { view, drain } = context;
  if (!drain.surgeReplicas && !drain.surgeSingleReplicas) return [];
  return nodes
    .flatMap((node) => workloadPodsOn(view, node))
    .filter((pod) => {
      const { released, absent } = accountOf(context, pod);
      return released.slice(0, absent).includes(pod);
    });
}

/** Releases the pod, or has it wait for its turn. With no answer, it is drained as any other pod is. */
export function releaseForSuccessor(
  context: ReconcileContext,
  room: () => Destinations,
  pod: Pod,
): DrainHold | undefined {
  const allowance = pod.ready && !pod.released ? surgeAllowance(context, pod) : 0;
  if (!allowance) return undefined;
  const waiting = { kind: "successor", pod: idOf(pod) } as const;
  const { released, standbys, hasBacklog } = accountOf(context, pod);
  if (released.some(({ uid }) => uid === pod.uid)) return waiting;
  // A successor would only be one more standby, or wait behind the pods that have no node.
  if (standbys || rememberFullQuota(context, pod) || (hasBacklog && !released.length)) return undefined;
  const refusal = refusedSuccessor(context, pod);
  if (refusal) return refusal;
  if (released.length >= allowance) return waiting;
  // Those that were released earlier may yet make room, or open a spread constraint.
  if (room().reserve(twinOf(pod))) return released.length ? waiting : undefined;

  context.perform(pod.uid, { kind: "releasePod", pod }, 0);
  context.accounts.take(pod);
  context.accounts.noteReleasing(pod);
  return waiting;
}

/** The room that was there at the release has been taken, and no machine is coming. */
function hasLostItsRoom(context: ReconcileContext, pod: Pod): boolean {
  if (context.members.some((member) => member.launch) || !lacksSuccessor(context, pod)) return false;
  const stranded = accountOf(context, pod).pods.find((it) => it.unschedulable && isLive(it));
  return stranded !== undefined && new Destinations(context.view, context.openNodes()).reserve(stranded) !== undefined;
}

/** Gives a released pod back to its ReplicaSet once it no longer has to move, or its successor cannot come. */
export function returnReleasedPods(context: ReconcileContext) {
  const draining = context.members.flatMap(({ termination, node }) => (termination && node ? node.name : []));
  if (draining.length) context.keepTimers("over quota ");
  for (const pod of context.view.pods.by("releasedBy", context.observed.pool)) {
    if (!isLive(pod) || context.accounts.leaving.has(pod.uid)) continue;
    const mustMove = draining.includes(pod.node ?? "") && !isFrozen(context.record);
    if (!mustMove || rememberFullQuota(context, pod) || hasLostItsRoom(context, pod))
      context.perform(pod.uid, { kind: "returnPod", pod }, 0);
  }
}
