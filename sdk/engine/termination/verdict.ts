/** The one verdict on whether a pod may be evicted now, whatever the cause and whoever asks. */
import { refusedSuccessor, twoPdbsOver, unreadyPredecessorOf } from "./blockers.js";
import { CAUSES } from "../disruption/causes.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import type { Evictions } from "./evictions.js";
import { awaitLargerPods, awaitPodsUnderWay } from "./eviction-order.js";
import { futureNode, misfitAlone } from "../scheduling/future-node.js";
import { lossOf } from "./local-data.js";
import { countOf, type PoolMember } from "../model/pool-member.js";
import { paceOf } from "../workloads/pace.js";
import type { ReconcileContext } from "../context.js";
import { isProtected, isReplica, needsDestination, ruleFor } from "../workloads/pod-classes.js";
import { isServing } from "../workloads/pods.js";
import type { DrainHold } from "../model/reasons.js";
import type { Cause } from "../model/pool-record.js";
import { awaitSuccessor, releaseForSuccessor } from "./successors.js";
import { awaitLastingRoom, packsTightly } from "./parking.js";
import type { Pod } from "../model/cluster.js";

export interface Departure {
  context: ReconcileContext;
  evictions: Evictions;
  cause: Cause;
  /** Of the node that the pod leaves. */
  zone: string;
  /** That node is drained before the canary has passed. */
  early?: boolean;
}

type Check = (departure: Departure, pod: Pod) => DrainHold | undefined;

const accountOf = (context: ReconcileContext, pod: Pod) => context.accounts.of(workloadOf(pod) ?? "");

/** The user chose `force`, and no machine is coming, so waiting for room would only put off the same end. */
const mayStrand = ({ context, cause }: Departure) =>
  context.drain.onTimeout === "force" && !CAUSES[cause].replaced && !CAUSES[cause].voluntary;

const mustFinish: Check = ({ context }, pod) =>
  isProtected(context, pod) ? { kind: ruleFor(context, pod) ? "waitRule" : "job", pod: idOf(pod) } : undefined;

const ownerWouldNotReplace: Check = ({ context }, pod) => {
  const predecessor = unreadyPredecessorOf(context, pod);
  return predecessor
    ? { kind: "ordered", pod: idOf(pod), predecessor: predecessor.name }
    : refusedSuccessor(context, pod);
};

/** A PodDisruptionBudget sets the pace where there is one, and otherwise the workload's account does. */
export const workloadCannotSpare: Check = (departure, pod) => {
  const { context, evictions } = departure;
  const [pdb] = context.view.pdbsOf(pod);
  if (pod.released) return awaitSuccessor(context, pod) ?? (pdb && evictions.pdbBlocker(pod, pdb));
  if (pdb) return evictions.pdbBlocker(pod, pdb);
  if (!pod.ready || !isReplica(context, pod)) return undefined;
  const account = accountOf(context, pod);
  const { spare, expected } = paceOf(context, account, pod);
  if (spare > 0 || (account.hasBacklog && mayStrand(departure))) return undefined;
  const { workload, ready } = account;
  if (ready <= 1) return { kind: "lastReady", pod: idOf(pod), workload };
  return { kind: "paced", pod: idOf(pod), workload, ready, expected };
};

/** Other pods of its workload already wait for a node, and the workload is no worse off if this one joins them. */
function joinsBacklog(context: ReconcileContext, pod: Pod): boolean {
  const { hasBacklog, ready, readyAtStart } = accountOf(context, pod);
  return hasBacklog && (pod.runsToCompletion || ready - (pod.ready ? 1 : 0) >= readyAtStart);
}

/**
 * The node goes before its replacement, which will take the pod. That machine is bought only once this node is empty,
 * so the workload must be able to spare all the pods that it has left here.
 */
function mayAwaitReplacement({ context, evictions, cause, zone, early }: Departure, pod: Pod): boolean {
  if (!CAUSES[cause].mayGoFirst(context.settings) || (early && !context.record.rollout?.verified)) return false;
  const isInService = (it: PoolMember) => it.initialized && !(it.termination && (it.node?.unschedulable ?? true));
  const isBelowSize = countOf(context.inZone(zone), isInService) < (context.record.sizes[zone] ?? 0);
  if (!isBelowSize && cause !== "reclaim") return false;
  const replacement = futureNode(context, zone, "replacement");
  if (!replacement || misfitAlone(context.view, pod, replacement)) return false;
  if (!pod.ready || !isReplica(context, pod)) return true;

  const account = accountOf(context, pod);
  const leftHere = countOf(account.pods, (it) => it.node === pod.node && isServing(it) && !evictions.isLeaving(it));
  const [pdb] = context.view.pdbsOf(pod);
  return leftHere <= (pdb ? evictions.allowedBy(pdb) : paceOf(context, account, pod).spare);
}

const largerPodsFirst: Check = (departure, pod) => {
  const { context, cause } = departure;
  const mustWait = CAUSES[cause].voluntary
    ? awaitLargerPods(context, pod)
    : packsTightly(context, departure) && needsDestination(context, pod) && awaitPodsUnderWay(context, pod);
  return mustWait ? { kind: "largerFirst", pod: idOf(pod) } : undefined;
};

/** Takes room for the pod elsewhere, so it comes last. */
const reserveDestination: Check = (departure, pod) => {
  const { context, evictions, cause } = departure;
  if (!needsDestination(context, pod) || mayStrand(departure)) return undefined;
  const { replaced } = CAUSES[cause];
  // Only a node like its own is known to offer what we cannot judge.
  if (!replaced && pod.placement.unsupported === "resourceClaims")
    return { kind: "nowhere", pod: idOf(pod), lacks: "devices" };

  const isBooting = context.members.some((member) => member.launch && !member.initialized);
  if (packsTightly(context, departure)) {
    const hold = awaitLastingRoom(context, evictions.destinations, pod, { isBooting });
    if (hold) return hold;
  }
  // Once the new machines are there, whatever lacks room has lost it to a backlog, which the scheduler preempts.
  const lacks = evictions.destinations.reserve(pod, replaced && !isBooting ? Infinity : 0);
  if (!lacks) return undefined;
  if (isBooting) return { kind: "nowhere", pod: idOf(pod), lacks: "boot" };
  if (replaced && (joinsBacklog(context, pod) || mayAwaitReplacement(departure, pod))) return undefined;
  return { kind: "nowhere", pod: idOf(pod), lacks };
};

const CHECKS: Check[] = [
  ({ context }, pod) => lossOf(context, pod),
  mustFinish,
  ({ context }, pod) => twoPdbsOver(context, pod),
  ({ context, evictions }, pod) => releaseForSuccessor(context, () => evictions.destinations, pod),
  workloadCannotSpare,
  ownerWouldNotReplace,
  largerPodsFirst,
  reserveDestination,
];

/** Why the pod must stay for now. With no answer, room has been taken for it. */
export function evictionVerdict(departure: Departure, pod: Pod): DrainHold | undefined {
  for (const check of CHECKS) {
    const hold = check(departure, pod);
    if (hold) return hold;
  }
  return undefined;
}
