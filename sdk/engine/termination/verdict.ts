/** The one verdict on whether a pod may be evicted now, whatever the cause and whoever asks. */
import { refusedSuccessor, surgeable, twoBudgetsOver, unreadyPredecessorOf } from "./blockers.js";
import { CAUSES } from "../disruption/causes.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import type { Evictions } from "./evictions.js";
import { futureNode, misfitAlone } from "../scheduling/future-node.js";
import { lossOf } from "./local-data.js";
import { countOf, type Member } from "../model/pool-member.js";
import { paceOf } from "../workloads/pace.js";
import type { Pass } from "../context.js";
import { isProtected, isReplica, needsDestination, ruleFor } from "../workloads/pod-classes.js";
import { isServing } from "../workloads/pods.js";
import type { Hold } from "../model/reasons.js";
import type { Cause } from "../model/pool-record.js";
import { lacksSecondReplica } from "./single-replica.js";
import type { Pod } from "../model/cluster.js";

export interface Departure {
  pass: Pass;
  evictions: Evictions;
  cause: Cause;
  /** Of the node that the pod leaves. */
  zone: string;
}

type Check = (departure: Departure, pod: Pod) => Hold | undefined;

const accountOf = (pass: Pass, pod: Pod) => pass.accounts.of(workloadOf(pod) ?? "");

/** The user chose `force`, and no machine is coming, so waiting for room would only put off the same end. */
const mayStrand = ({ pass, cause }: Departure) =>
  pass.drain.onTimeout === "force" && !CAUSES[cause].replaced && !CAUSES[cause].voluntary;

const mustFinish: Check = ({ pass }, pod) =>
  isProtected(pass, pod) ? { kind: ruleFor(pass, pod) ? "waitRule" : "job", pod: idOf(pod) } : undefined;

const ownerWouldNotReplace: Check = ({ pass }, pod) => {
  const predecessor = unreadyPredecessorOf(pass, pod);
  return predecessor ? { kind: "ordered", pod: idOf(pod), predecessor: predecessor.name } : refusedSuccessor(pass, pod);
};

const needsSecondReplica: Check = ({ pass }, pod) => {
  const deployment = pod.ready ? surgeable(pass, pod) : undefined;
  return deployment && lacksSecondReplica(pass, deployment, pod) ? { kind: "successor", pod: idOf(pod) } : undefined;
};

/** A PodDisruptionBudget sets the pace where there is one, and otherwise the workload's account does. */
export const workloadCannotSpare: Check = (departure, pod) => {
  const { pass, evictions } = departure;
  const [budget] = pass.view.budgetsOf(pod);
  if (budget) return evictions.budgetObjection(pod, budget);
  if (!pod.ready || !isReplica(pass, pod)) return undefined;
  const account = accountOf(pass, pod);
  const { spare, expected } = paceOf(pass, account, pod);
  if (spare > 0 || (account.hasBacklog && mayStrand(departure))) return undefined;
  const { workload, ready } = account;
  if (ready <= 1) return { kind: "lastReady", pod: idOf(pod), workload };
  return { kind: "paced", pod: idOf(pod), workload, ready, expected };
};

/** Other pods of its workload already wait for a node, and the workload is no worse off if this one joins them. */
function joinsBacklog(pass: Pass, pod: Pod): boolean {
  const { hasBacklog, ready, readyAtStart } = accountOf(pass, pod);
  return hasBacklog && (pod.runsToCompletion || ready - (pod.ready ? 1 : 0) >= readyAtStart);
}

/**
 * The node goes before its replacement, which will take the pod. That machine is bought only once this node is empty,
 * so the workload must be able to spare all the pods that it has left here.
 */
function mayAwaitReplacement({ pass, evictions, cause, zone }: Departure, pod: Pod): boolean {
  if (!CAUSES[cause].mayGoFirst(pass.settings)) return false;
  const isInService = (it: Member) => it.admitted && !(it.retirement && (it.node?.unschedulable ?? true));
  const isBelowSize = countOf(pass.inZone(zone), isInService) < (pass.record.sizes[zone] ?? 0);
  if (!isBelowSize && cause !== "reclaim") return false;
  const replacement = futureNode(pass, zone, "replacement");
  if (!replacement || misfitAlone(pass.view, pod, replacement)) return false;
  if (!pod.ready || !isReplica(pass, pod)) return true;

  const account = accountOf(pass, pod);
  const leftHere = countOf(account.pods, (it) => it.node === pod.node && isServing(it) && !evictions.isLeaving(it));
  const [budget] = pass.view.budgetsOf(pod);
  return leftHere <= (budget ? evictions.allowedBy(budget) : paceOf(pass, account, pod).spare);
}

/** Takes room for the pod elsewhere, so it comes last. */
const reserveDestination: Check = (departure, pod) => {
  const { pass, evictions, cause } = departure;
  if (!needsDestination(pass, pod) || mayStrand(departure)) return undefined;
  const { replaced } = CAUSES[cause];
  // Only a node like its own is known to offer what we cannot judge.
  if (!replaced && pod.placement.unsupported === "resourceClaims")
    return { kind: "nowhere", pod: idOf(pod), lacks: "devices" };

  const isBooting = pass.members.some((member) => member.launch && !member.admitted);
  // Once the new machines are there, whatever lacks room has lost it to a backlog, which the scheduler preempts.
  const lacks = evictions.destinations.reserve(pod, replaced && !isBooting ? Infinity : 0);
  if (!lacks) return undefined;
  if (isBooting) return { kind: "nowhere", pod: idOf(pod), lacks: "boot" };
  if (replaced && (joinsBacklog(pass, pod) || mayAwaitReplacement(departure, pod))) return undefined;
  return { kind: "nowhere", pod: idOf(pod), lacks };
};

const CHECKS: Check[] = [
  ({ pass }, pod) => lossOf(pass, pod),
  mustFinish,
  ({ pass }, pod) => twoBudgetsOver(pass, pod),
  needsSecondReplica,
  workloadCannotSpare,
  ownerWouldNotReplace,
  reserveDestination,
];

/** Why the pod must stay for now. With no answer, room has been taken for it. */
export function objectionTo(departure: Departure, pod: Pod): Hold | undefined {
  for (const check of CHECKS) {
    const hold = check(departure, pod);
    if (hold) return hold;
  }
  return undefined;
}
