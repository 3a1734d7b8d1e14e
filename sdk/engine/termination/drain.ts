/** Empties one cordoned node. */
import { MINUTE, SECOND } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import { blockingPdbOver } from "./blockers.js";
import { idOf } from "../model/cluster-view.js";
import type { Evictions } from "./evictions.js";
import { CORDON } from "../scheduling/node-filters.js";
import { tolerates } from "../scheduling/fit.js";
import { idleVolumesOn, lossOf } from "./local-data.js";
import type { ReconcileContext } from "../context.js";
import { isBoundToNode, isProtected, podsToDrain } from "../workloads/pod-classes.js";
import { isTerminating } from "../workloads/pods.js";
import type { DrainHold } from "../model/reasons.js";
import type { Termination } from "../model/pool-record.js";
import { rulesIn } from "../rollout/strategies/rules.js";
import { workloadCannotSpare } from "./verdict.js";
import type { Node, Pod } from "../model/cluster.js";

/** Past its grace period a pod's containers are dead, and only a finalizer keeps the object. */
const FINALIZER_PATIENCE = MINUTE;

const PDB_HOLDS: DrainHold["kind"][] = ["budget", "unhealthy", "failedBudget"];

export interface Drain {
  context: ReconcileContext;
  evictions: Evictions;
  node: Node;
  termination: Termination;
  /** The user chose `force`, so what cannot be evicted will be deleted in the end. */
  willForce: boolean;
  /** The time is up, and pods are deleted rather than evicted. */
  forced: boolean;
}

const longestGrace = ({ context }: Drain) => rulesIn(context.record)?.longestForcedGrace ?? LIMITS.forcedGrace;

/** Blue-green's batches leave a pod all the time that it asks for. Only the deletion of blue cuts it short. */
const isCapped = ({ willForce, termination }: Drain) => willForce && termination.stage !== "drain-only";

/** It has come back through the cordon and would do so again, so it goes with the machine once it can be spared. */
function goesWithMachine({ context, evictions, termination }: Drain, pod: Pod): boolean {
  const passesCordon = pod.assigned || tolerates(pod.placement.tolerations, CORDON);
  if (!passesCordon || pod.createdAt < termination.startedAt || lossOf(context, pod) || isProtected(context, pod))
    return false;
  return !workloadCannotSpare({ context, evictions, ...termination }, pod);
}

/** True once a terminating pod's grace period is over, timed from when this runner first saw it terminate. */
function awaitStop({ context, node }: Drain, pod: Pod): boolean {
  // With no kubelet, nothing will ever confirm that a pod has stopped.
  if (node.ready === "Unknown") return true;
  return context.awaitDuration(`terminating ${pod.uid}`, (pod.deletionGrace ?? pod.gracePeriod) + FINALIZER_PATIENCE);
}

function move(drain: Drain, pod: Pod): DrainHold {
  const { context, evictions, termination } = drain;
  const grace = isCapped(drain) && pod.gracePeriod > longestGrace(drain) ? longestGrace(drain) : undefined;
  const hold = evictions.request(pod, termination, grace);
  if (!PDB_HOLDS.includes(hold.kind)) return hold;
  if (!pod.ready && context.drain.deleteUnhealthyPods) return evictions.force(pod, pod.gracePeriod);
  return evictions.evictDespitePdb(pod, termination.startedAt) ?? blockingPdbOver(context, pod) ?? hold;
}

function forceOut(drain: Drain, staying: Pod[], stopping: Pod[]): DrainHold[] {
  const longest = longestGrace(drain);
  const slow = stopping.filter((pod) => (pod.deletionGrace ?? 0) > longest + SECOND);
  return [...staying, ...slow].map((pod) => drain.evictions.force(pod, Math.min(pod.gracePeriod, longest)));
}

/** Moves whoever can go now, and gives a reason for each pod that is still there. */
export function drainNode(drain: Drain): DrainHold[] {
  const { context, node } = drain;
  const pods = podsToDrain(context, node);
  const staying = pods.filter((pod) => !isTerminating(pod) && !goesWithMachine(drain, pod));
  const stopping = pods.filter((pod) => isTerminating(pod) && !awaitStop(drain, pod));
  const terminating = stopping.map((pod): DrainHold => ({ kind: "terminating", pod: idOf(pod) }));
  if (drain.forced) return [...forceOut(drain, staying, stopping), ...terminating];

  // A node that cannot be emptied is not worth half emptying.
  const idle = idleVolumesOn(context, node);
  const losses = [...staying.flatMap((pod) => lossOf(context, pod) ?? []), ...idle];
  if (losses.length && !drain.willForce) return [...losses, ...terminating];

  // The other pods may need a system-critical pod, or the node's own agent, until they have stopped.
  const goesLast = (pod: Pod) => pod.critical || isBoundToNode(context, pod);
  const ordinaryLeft = [...staying, ...stopping].some((pod) => !goesLast(pod));
  const holdOf = (pod: Pod): DrainHold =>
    lossOf(context, pod) ?? (goesLast(pod) && ordinaryLeft ? { kind: "critical", pod: idOf(pod) } : move(drain, pod));
  return [...staying.map(holdOf), ...idle, ...terminating];
}

/** Whether the pod is held up, as opposed to on its way or in the queue. */
export const isObstacle = ({ kind }: DrainHold) => kind !== "evicting" && kind !== "terminating" && kind !== "critical";
