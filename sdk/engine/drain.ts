/** Empties one cordoned node. */
import { DAY, MINUTE } from "../spec/duration.js";
import { LIMITS } from "../spec/limits.js";
import { blockerOf, idleVolumesOn, lossOf } from "./blockers.js";
import { idOf } from "./cluster-view.js";
import type { Evictions } from "./evictions.js";
import { CORDON } from "./fit-node.js";
import { tolerates } from "./fit.js";
import { countOf, isStanding, isUsable } from "./members.js";
import type { Pass } from "./pass.js";
import { isBatch, isTerminating, tenantsOf } from "./pods.js";
import type { Hold } from "./reasons.js";
import type { Retirement } from "./record.js";
import { awaitsSuccessor } from "./single-replica.js";
import type { Node, Pod } from "./world.js";

/** Past its grace period a pod's containers are dead, and only a finalizer keeps the object. */
const FINALIZER_PATIENCE = MINUTE;

export interface Drain {
  pass: Pass;
  evictions: Evictions;
  node: Node;
  retirement: Retirement;
  /** The user chose `force`, so grace periods are capped. */
  capped: boolean;
  /** The time is up, and pods are deleted rather than evicted. */
  forced: boolean;
}

/** GKE allows a day in autoscaled blue-green, and otherwise an hour. */
const graceOf = ({ pass }: Drain, pod: Pod) =>
  Math.min(pod.gracePeriod, pass.record.rollout?.strategy === "autoscaled blue-green" ? DAY : LIMITS.forcedGrace);

/** The pods that the drain still waits for. */
function remaining({ pass, evictions, node, retirement }: Drain): Pod[] {
  return tenantsOf(pass.view, node).filter((pod) => {
    // With no kubelet, nothing will ever confirm that a pod has stopped.
    if (pod.deletingAt !== undefined)
      return node.ready !== "Unknown" && !pass.reached(pod.deletingAt + FINALIZER_PATIENCE);
    // One that has come back through the cordon would do so again, so it goes with the machine once it can be spared.
    const returned = pod.createdAt >= retirement.startedAt && tolerates(pod.placement.tolerations, CORDON);
    return !returned || lossOf(pass.view, pod) || evictions.objection(pod);
  });
}

/** Takes room for the pod elsewhere, or says why it must stay. */
function homeless({ pass, evictions, retirement }: Drain, pod: Pod): Hold | undefined {
  const { cause, zone } = retirement;
  if (!pod.ready || cause === "deletion" || cause === "reclaim") return undefined;
  const { destinations } = evictions;
  const lacks = destinations.reserve(pod);
  if (!lacks || (cause === "resize" && !destinations.isTiedToZone(pod))) return undefined;

  // The user has allowed this node to go before its replacement comes, so its pods may have to wait for that.
  const { recycleDeletesFirst, upgradeSettings } = pass.settings;
  const allowed = cause === "recycle" ? recycleDeletesFirst : upgradeSettings.maxUnavailable > 0;
  const goesFirst = allowed && countOf(pass.inZone(zone), isUsable) < (pass.record.sizes[zone] ?? 0);
  if (goesFirst && cause !== "resize" && !pass.members.some((member) => member.launch)) {
    const sample = pass.inZone(zone).find((member) => isStanding(member) && !pass.isOutdated(member))?.node;
    if (!sample || destinations.suits(pod, sample)) return undefined;
  }
  const coming = lacks !== "match" && pass.members.some((member) => member.launch);
  return { kind: "nowhere", pod: idOf(pod), lacks: coming ? "boot" : lacks };
}

function move(drain: Drain, pod: Pod): Hold {
  const { pass, evictions, retirement } = drain;
  const { drain: settings } = pass.settings;
  const held = (kind: "job" | "successor"): Hold => ({ kind, pod: idOf(pod) });
  if (evictions.isLeaving(pod)) return evictions.answerFor(pod);

  const blocker = blockerOf(pass.view, settings, pod);
  if (blocker?.kind === "twoBudgets") return blocker;
  if (isBatch(pod) && pod.safeToEvict === false) return held("job");
  if (awaitsSuccessor(pass, pod)) return held("successor");

  const objection = evictions.objection(pod);
  if (objection?.kind === "unhealthy" && settings.deleteUnhealthyPods) return remove(drain, pod, pod.gracePeriod);
  if (objection) return evictions.knock(pod, retirement.startedAt) ?? blocker ?? objection;
  const grace = drain.capped && graceOf(drain, pod) < pod.gracePeriod ? graceOf(drain, pod) : undefined;
  return homeless(drain, pod) ?? evictions.evict(pod, grace);
}

function remove({ pass, node }: Drain, pod: Pod, gracePeriod: number): Hold {
  if (!pass.outcome("deletePod", pod.uid)) pass.tell({ kind: "forced", pod: idOf(pod), node: node.name });
  // Grace 0 would drop the object while the container may still run.
  pass.perform(pod.uid, { kind: "deletePod", pod, gracePeriod: Math.max(gracePeriod, 1000) });
  return { kind: "evicting", pod: idOf(pod) };
}

/** Moves whoever can go now, and gives a reason for each pod that is still there. */
export function drainNode(drain: Drain): Hold[] {
  const pods = remaining(drain);
  const staying = pods.filter((pod) => !isTerminating(pod));
  const terminating = pods.filter(isTerminating).map((pod): Hold => ({ kind: "terminating", pod: idOf(pod) }));
  if (drain.forced) return [...staying.map((pod) => remove(drain, pod, graceOf(drain, pod))), ...terminating];

  // A node that cannot be emptied is not worth half emptying.
  const idle = idleVolumesOn(drain.pass.view, drain.node);
  const losses = [...staying.flatMap((pod) => lossOf(drain.pass.view, pod) ?? []), ...idle];
  if (losses.length && !drain.capped) return [...losses, ...terminating];

  const ordinaryLeft = pods.some((pod) => !pod.critical);
  const holdOf = (pod: Pod): Hold =>
    lossOf(drain.pass.view, pod) ??
    (pod.critical && ordinaryLeft ? { kind: "critical", pod: idOf(pod) } : move(drain, pod));
  return [...staying.map(holdOf), ...idle, ...terminating];
}

/** Whether the pod is held up, as opposed to on its way or in the queue. */
export const isObstacle = ({ kind }: Hold) => kind !== "evicting" && kind !== "terminating" && kind !== "critical";
