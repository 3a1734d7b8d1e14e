/** Empties one cordoned node. */
import { MINUTE, SECOND } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import { shutBudgetOver } from "./blockers.js";
import { idOf } from "../model/cluster-view.js";
import type { Evictions } from "./evictions.js";
import { CORDON } from "../scheduling/node-filters.js";
import { tolerates } from "../scheduling/fit.js";
import { idleVolumesOn, lossOf } from "./local-data.js";
import type { Pass } from "../context.js";
import { isBoundToNode, isProtected, podsToDrain } from "../workloads/pod-classes.js";
import { isTerminating } from "../workloads/pods.js";
import type { Hold } from "../model/reasons.js";
import type { Retirement } from "../model/pool-record.js";
import { addSecondReplica } from "./single-replica.js";
import { rulesIn } from "../rollout/strategies/rules.js";
import { workloadCannotSpare } from "./verdict.js";
import type { Node, Pod } from "../model/cluster.js";

/** Past its grace period a pod's containers are dead, and only a finalizer keeps the object. */
const FINALIZER_PATIENCE = MINUTE;

const BUDGET_HOLDS: Hold["kind"][] = ["budget", "unhealthy", "failedBudget"];

export interface Drain {
  pass: Pass;
  evictions: Evictions;
  node: Node;
  retirement: Retirement;
  /** The user chose `force`, so what cannot be evicted will be deleted in the end. */
  willForce: boolean;
  /** The time is up, and pods are deleted rather than evicted. */
  forced: boolean;
}

const longestGrace = ({ pass }: Drain) => rulesIn(pass.record)?.longestForcedGrace ?? LIMITS.forcedGrace;

/** Blue-green's batches leave a pod all the time that it asks for. Only the deletion of blue cuts it short. */
const isCapped = ({ willForce, retirement }: Drain) => willForce && retirement.stage !== "drain-only";

/** It has come back through the cordon and would do so again, so it goes with the machine once it can be spared. */
function goesWithMachine({ pass, evictions, retirement }: Drain, pod: Pod): boolean {
  const passesCordon = pod.assigned || tolerates(pod.placement.tolerations, CORDON);
  if (!passesCordon || pod.createdAt < retirement.startedAt || lossOf(pass, pod) || isProtected(pass, pod))
    return false;
  return !workloadCannotSpare({ pass, evictions, ...retirement }, pod);
}

/** True once a terminating pod's grace period is over, timed from when this runner first saw it terminate. */
function awaitStop({ pass, node }: Drain, pod: Pod): boolean {
  // With no kubelet, nothing will ever confirm that a pod has stopped.
  if (node.ready === "Unknown") return true;
  return pass.lasted(`terminating ${pod.uid}`, (pod.deletionGrace ?? pod.gracePeriod) + FINALIZER_PATIENCE);
}

function move(drain: Drain, pod: Pod): Hold {
  const { pass, evictions, retirement } = drain;
  const grace = isCapped(drain) && pod.gracePeriod > longestGrace(drain) ? longestGrace(drain) : undefined;
  const hold = evictions.request(pod, retirement, grace);
  if (hold.kind === "successor") addSecondReplica(pass, pod);
  if (!BUDGET_HOLDS.includes(hold.kind)) return hold;
  if (!pod.ready && pass.drain.deleteUnhealthyPods) return evictions.force(pod, pod.gracePeriod);
  return evictions.knock(pod, retirement.startedAt) ?? shutBudgetOver(pass, pod) ?? hold;
}

function forceOut(drain: Drain, staying: Pod[], stopping: Pod[]): Hold[] {
  const longest = longestGrace(drain);
  const slow = stopping.filter((pod) => (pod.deletionGrace ?? 0) > longest + SECOND);
  return [...staying, ...slow].map((pod) => drain.evictions.force(pod, Math.min(pod.gracePeriod, longest)));
}

/** Moves whoever can go now, and gives a reason for each pod that is still there. */
export function drainNode(drain: Drain): Hold[] {
  const { pass, node } = drain;
  const pods = podsToDrain(pass, node);
  const staying = pods.filter((pod) => !isTerminating(pod) && !goesWithMachine(drain, pod));
  const stopping = pods.filter((pod) => isTerminating(pod) && !awaitStop(drain, pod));
  const terminating = stopping.map((pod): Hold => ({ kind: "terminating", pod: idOf(pod) }));
  if (drain.forced) return [...forceOut(drain, staying, stopping), ...terminating];

  // A node that cannot be emptied is not worth half emptying.
  const idle = idleVolumesOn(pass, node);
  const losses = [...staying.flatMap((pod) => lossOf(pass, pod) ?? []), ...idle];
  if (losses.length && !drain.willForce) return [...losses, ...terminating];

  // The other pods may need a system-critical pod, or the node's own agent, until they have stopped.
  const goesLast = (pod: Pod) => pod.critical || isBoundToNode(pass, pod);
  const ordinaryLeft = [...staying, ...stopping].some((pod) => !goesLast(pod));
  const holdOf = (pod: Pod): Hold =>
    lossOf(pass, pod) ?? (goesLast(pod) && ordinaryLeft ? { kind: "critical", pod: idOf(pod) } : move(drain, pod));
  return [...staying.map(holdOf), ...idle, ...terminating];
}

/** Whether the pod is held up, as opposed to on its way or in the queue. */
export const isObstacle = ({ kind }: Hold) => kind !== "evicting" && kind !== "terminating" && kind !== "critical";
