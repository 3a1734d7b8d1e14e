/** What must be done, in order, before a node's machine may be deleted. Every decision walks the list from its start. */
import { SECOND } from "../../spec/duration.js";
import { BLOCKED_FOR, blockersOn, isPinned } from "./blockers.js";
import { awaitCanary } from "../rollout/canary.js";
import { CAUSES } from "../disruption/causes.js";
import { drainNode, isObstacle } from "./drain.js";
import type { Evictions } from "./evictions.js";
import {
  isBackend,
  loadBalancerDelayOf,
  localEndpointsOn,
  mayLeaveLoadBalancers,
  stayingBackends,
} from "./load-balancers.js";
import { idleVolumesOn } from "./local-data.js";
import { awaitHooks, preDrainAnnotationsOf } from "../nodes/hooks.js";
import { hasOutdatedTaint, managedMetadataOf } from "../nodes/metadata.js";
import { isForced } from "../model/node-commands.js";
import { awaitFloor, countsTowardFloor } from "../disruption/floor.js";
import { countOf, type PoolMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import { goesWithNode, livePodsToDrain } from "../workloads/pod-classes.js";
import { isDaemonOrStatic } from "../workloads/pods.js";
import type { DrainHold, OnTimeout } from "../model/reasons.js";
import { type Termination, skip } from "../model/pool-record.js";
import { haltForDrain } from "../rollout/state.js";
import { awaitRecovery, movedAndShort } from "../workloads/shortfalls.js";
import { hasColours } from "../provisioning/desired-size.js";
import { cancelTermination, deferDrain } from "./state.js";
import type { Node } from "../model/cluster.js";

/** The scheduler may bind a pod from a view that is a moment older than our cordon. */
const LATE_BINDING = SECOND;

interface Removal {
  context: ReconcileContext;
  evictions: Evictions;
  member: PoolMember;
  node: Node;
  termination: Termination;
}

/** The times at which the two waits end that run beside the drain. */
interface Clocks {
  lateBindingsUntil: number;
  loadBalancersUntil: number;
}

/** True once it is done. Until then it acts, or says what it waits for. */
type Step = (removal: Removal, clocks: Clocks) => boolean;

function startClocks({ context, member, node }: Removal): Clocks {
  // Once a rollout is past its canary, the scheduler has long been avoiding the old nodes.
  const avoided = hasOutdatedTaint(node) && context.record.rollout?.verified;
  const lateBindingsUntil = context.startTimer(`cordoned ${node.uid}`) + (avoided ? LATE_BINDING / 5 : LATE_BINDING);
  // Only a node that has served, and that we could exclude, has traffic to wait out.
  if (!member.initialized || node.ready !== "True" || isBackend(node))
    return { lateBindingsUntil, loadBalancersUntil: 0 };
  const excludedAt = Math.min(
    managedMetadataOf(node).excludedAt ?? Infinity,
    context.startTimer(`excluded ${node.uid}`),
  );
  return { lateBindingsUntil, loadBalancersUntil: excludedAt + loadBalancerDelayOf(context, node) };
}

/** A removal that nobody asked for backs out if a pod or a volume that must not move has arrived meanwhile. */
const confirmVoluntary: Step = ({ context, member, node, termination }, { lateBindingsUntil }) => {
  if (!CAUSES[termination.cause].voluntary) return true;
  if (
    !context.awaitTime(lateBindingsUntil) ||
    !context.perform(`first ${node.uid}`, { kind: "listPods", node: node.name })
  )
    return false;
  const mustStay =
    livePodsToDrain(context, node).some((pod) => isPinned(context, pod)) || idleVolumesOn(context, node).length > 0;
  if (mustStay) cancelTermination(context, member);
  return !mustStay;
};

/** A rollback puts the old nodes back into the load balancers. They get as long for that as a new node has. */
const awaitReturnedBackends: Step = ({ context, node }) => {
  const { phase, rollout } = context.record;
  if (phase !== "RollingBack" || !rollout || !localEndpointsOn(context, node).length) return true;
  const until = rollout.startedAt + context.settings.health.stableFor;
  if (context.awaitTime(until)) return true;
  context.wait({ kind: "registering", node: node.name, until });
  return false;
};

function awaitOperators({ context, node }: Removal): boolean {
  const annotations = preDrainAnnotationsOf(node);
  if (!annotations.length) return true;
  const deadline = context.startTimer(`pre-drain ${node.uid}`) + context.drain.timeout;
  context.wait(
    { kind: "preDrain", node: node.name, annotations, deadline },
    context.awaitTime(deadline) ? "stuck" : "working",
  );
  return false;
}

/** Not even `force` passes these. */
const beforeDrain: Step = (removal) => {
  const { context, node, termination } = removal;
  const hasPassed = awaitHooks(context, "beforeDrain", node, termination, termination.cause) && awaitOperators(removal);
  deferDrain(context, termination, !hasPassed || (termination.early === true && !context.record.rollout?.proven));
  return hasPassed;
};

const afterDrain: Step = ({ context, node, termination }) =>
  awaitHooks(context, "afterDrain", node, termination, termination.cause);

function onTimeoutOf({ context, node, termination }: Removal): OnTimeout {
  if (isForced(node)) return "force";
  const configured = context.drain.onTimeout;
  const { onTimeout } = CAUSES[termination.cause];
  if (onTimeout === "wait" || onTimeout === "cancel") return onTimeout;
  // Blue that is being deleted has nothing to pause or skip either.
  const canStop = onTimeout === "configured" && context.record.phase !== "DeletingBlue";
  return canStop || configured === "force" ? configured : "report";
}

function timeOut(removal: Removal, holds: DrainHold[]) {
  const { context, member, node, termination } = removal;
  const { record } = context;
  const since = termination.startedAt;
  const reason = { kind: "drainTimedOut", node: node.name, since, holds: holds.slice(0, 20) } as const;
  const then = onTimeoutOf(removal);
  if (then === "wait" || then === "report") return context.wait(reason, "stuck");
  // A cancelled rollout is halted already, and would start this drain again unless the node is skipped.
  if (then === "pause" && record.halt?.by !== "operator") haltForDrain(context, reason);
  else if (then !== "cancel" && record.rollout) skip(record.rollout, member.name, reason);
  cancelTermination(context, member);
}

const drain: Step = (removal) => {
  const { context, node, termination } = removal;
  const then = onTimeoutOf(removal);
  const willForce = then === "force";
  const overdue = !termination.deferred && context.awaitTime(termination.deadline);
  // Blue-green leaves a batch's stubborn pods until blue is deleted, and then does not ask.
  const isTimeUp = termination.stage === "draining" && (overdue || context.record.phase === "DeletingBlue");
  const forced = isForced(node) || (willForce && isTimeUp);
  const holds = drainNode({ ...removal, willForce, forced });
  if (!holds.length) return true;

  const obstacles = holds.filter(isObstacle);
  const waitsOnlyForGrace = !obstacles.length && !(willForce && termination.stage === "drain-only");
  // Where the timeout would only report the drain as stuck, what is known to block it is reported now.
  const blockers = then === "report" ? blockersOn(context, node) : [];
  if (overdue && !forced && !waitsOnlyForGrace) timeOut(removal, obstacles.length ? obstacles : holds);
  else if (blockers.length && context.awaitDuration(`blocked ${node.uid}`, BLOCKED_FOR)) {
    context.wait({ kind: "blocked", holds: blockers }, "stuck");
  } else {
    const { startedAt: since, deadline } = termination;
    context.wait({ kind: "draining", node: node.name, since, holds, deadline, then });
  }
  return false;
};

/** Volumes of the pods that stay, such as a CSI driver's own, never detach. */
const awaitVolumeDetach: Step = ({ context, node }) => {
  const { view } = context;
  const attached = view.attachments.by("node", node.name);
  if (!attached.length || node.ready === "Unknown") return true;
  const staying = view.pods.by("node", node.name).filter((pod) => isDaemonOrStatic(pod) || goesWithNode(context, pod));
  const kept = new Set(staying.flatMap((pod) => view.volumesOf(pod).map((volume) => volume.name)));
  const volumes = attached.flatMap(({ volume }) => (kept.has(volume) ? [] : volume));
  if (!volumes.length) return true;
  const until = context.startTimer(`detaching ${node.uid}`) + context.drain.volumeTimeout;
  if (!context.awaitTime(until)) {
    context.wait({ kind: "detaching", node: node.name, volumes, until });
    return false;
  }
  context.emitOnce(`abandoned ${node.uid}`, { kind: "volumesAbandoned", node: node.name, volumes });
  return true;
};

const awaitWorkloads: Step = ({ context, member, termination }) =>
  !CAUSES[termination.cause].awaitsCanary || awaitCanary(context, member, termination);

/** Blue is the way back, so it stays until green is whole and every workload that has moved is as ready as it was. */
const keepBlue: Step = ({ context, member, node, termination }) => {
  const isBlue = hasColours(context.record) && context.record.phase !== "RollingBack" && context.isOutdated(member);
  if (!isBlue || termination.stage === "drain-only" || node.ready !== "True") return true;
  const { zone } = member;
  const size = context.record.phase === "DeletingBlue" ? (context.record.sizes[zone] ?? 0) : 0;
  const usable = countOf(
    context.inZone(zone),
    (it) => !context.isOutdated(it) && countsTowardFloor(context, it, "upgrade"),
  );
  if (usable < size) {
    awaitFloor(context, zone, usable, size);
    return false;
  }
  // A pod with no deadline waits for the very machine that takes this one's place.
  const shortfalls = movedAndShort(context).filter(({ deadline }) => deadline !== undefined);
  return awaitRecovery(context, shortfalls);
};

const awaitLateBindings: Step = ({ context }, { lateBindingsUntil }) => context.awaitTime(lateBindingsUntil);

const awaitLoadBalancers: Step = ({ context, member, node, termination }, { loadBalancersUntil: until }) => {
  // A node whose last local endpoint has just gone is labelled in this very decision.
  const isAboutToLeave =
    member.initialized &&
    isBackend(node) &&
    loadBalancerDelayOf(context, node) > 0 &&
    mayLeaveLoadBalancers(context, node, stayingBackends(context, []));
  if (isAboutToLeave) return false;
  if (termination.stage === "drain-only" || context.awaitTime(until)) return true;
  context.wait({ kind: "deregistering", node: node.name, until });
  return false;
};

/** A watch can lag, so only a fresh list proves a node empty. A pod that it turns up starts the drain over. */
const confirmEmpty: Step = ({ context, node }) =>
  Boolean(context.perform(node.uid, { kind: "listPods", node: node.name }));

const STEPS = [
  confirmVoluntary,
  awaitReturnedBackends,
  beforeDrain,
  drain,
  awaitVolumeDetach,
  awaitWorkloads,
  keepBlue,
  awaitLateBindings,
  afterDrain,
  awaitLoadBalancers,
  confirmEmpty,
];

/** True once every step is done. They start when the cordon, which `nodes/metadata.ts` sets, shows on the node. */
export function runSteps(removal: Removal): boolean {
  if (!removal.node.unschedulable) return false;
  const clocks = startClocks(removal);
  return STEPS.every((step) => step(removal, clocks));
}
