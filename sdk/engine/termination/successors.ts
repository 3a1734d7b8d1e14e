/**
 * Starts a pod's successor before the pod is evicted. The pod is released from its ReplicaSet, which then makes another,
 * while Services and budgets still select it. The Deployment is never edited, so an HPA or Argo CD has nothing to undo.
 * The mark on the released pod is the only state.
 */
import { MINUTE, SECOND } from "../../spec/duration.js";
import { refusedSuccessor } from "./blockers.js";
import { surgeAllowance } from "./surge-allowance.js";
import type { ReconcileContext } from "../context.js";
import type { Node, Pod } from "../model/cluster.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { countOf } from "../model/pool-member.js";
import { isFrozen } from "../model/pool-record.js";
import type { DrainHold } from "../model/reasons.js";
import { Destinations, twinOf } from "../scheduling/destinations.js";
import type { Account } from "../workloads/accounts.js";
import { countStarting } from "../workloads/pace.js";
import { isLive, isStandby, isTerminating, workloadPodsOn } from "../workloads/pods.js";

const accountOf = (context: ReconcileContext, pod: Pod) => context.accounts.of(workloadOf(pod) ?? "");

/** A ReplicaSet tries again with a growing delay, and is not told when a quota has room again. */
const QUOTA_RETRY = 30 * SECOND;
/** The least time after which a successor that runs and is not ready is taken to wait for its predecessor. */
const LEAST_HANDOVER = MINUTE;

/** This pool's share of the workload's released pods. Those that the view does not show as released yet are its own. */
const releasedHere = ({ observed }: ReconcileContext, { released }: Account) =>
  released.filter((pod) => (pod.released?.pool ?? observed.pool) === observed.pool);

/** How many ready pods the workload lacks without its released ones. */
const missingFrom = ({ wanted, mostReady, ready }: Account) => Math.min(wanted, mostReady) - ready;

/** A terminating pod still counts against a quota, so a refusal beside one may pass by itself. */
function awaitQuota(context: ReconcileContext, workload: string): boolean {
  const isStopping = context.view.pods.by("workload", workload).some(isTerminating);
  if (!context.latch(`quota was freed ${workload}`, isStopping)) return true;
  return !isStopping && context.awaitDuration(`quota retry ${workload}`, QUOTA_RETRY);
}

/** A quota has no room for a successor. That is remembered until the pool has no node left to drain. */
function rememberFullQuota(context: ReconcileContext, pod: Pod): boolean {
  const { workload, refusal } = accountOf(context, pod);
  return context.latch(`over quota ${workload}`, Boolean(refusal?.overQuota) && awaitQuota(context, workload));
}

/**
 * A single replica that is ready only as the leader keeps its successor waiting for ever. Its Deployment then has to
 * allow its own updates to take it down, and that is the consent here too.
 */
function awaitHandover(context: ReconcileContext, pod: Pod): boolean {
  const { replicas, maxUnavailable = 0 } = context.view.deploymentOf(pod) ?? {};
  if (replicas !== 1 || maxUnavailable < 1 || !accountOf(context, pod).pods.some(isStandby)) return false;
  return context.awaitDuration(`handover ${pod.uid}`, Math.max(LEAST_HANDOVER, 2 * (pod.startedIn ?? 0)));
}

/**
 * Holds a released pod until its workload is whole without it. Another pool's released pods do not count, as that pool
 * may be evicting them at this very moment.
 */
export function awaitSuccessor(context: ReconcileContext, pod: Pod): DrainHold | undefined {
  const account = accountOf(context, pod);
  const others = countOf(releasedHere(context, account), (it) => it.ready && it.uid !== pod.uid);
  if (!pod.ready || others >= missingFrom(account) || awaitHandover(context, pod)) return undefined;
  return { kind: "successor", pod: idOf(pod) };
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
  const account = accountOf(context, pod);
  const { ready, mostReady, readyAtStart, wanted, standbys, hasBacklog } = account;
  // Another pool's released pod takes up the allowance only until its successor is ready.
  const released = missingFrom(account) > 0 ? account.released : releasedHere(context, account);
  if (released.some(({ uid }) => uid === pod.uid)) return waiting;
  // A successor would only be one more standby. A pod that is still starting may yet show that it is none.
  const hasStandbys = standbys > 0 && Math.max(ready, mostReady) < Math.min(wanted, readyAtStart + standbys);
  if (hasStandbys) return countStarting(context, account) ? waiting : undefined;
  if (rememberFullQuota(context, pod) || (hasBacklog && !released.length)) return undefined;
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
  if (context.members.some((member) => member.launch) || missingFrom(accountOf(context, pod)) <= 0) return false;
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
