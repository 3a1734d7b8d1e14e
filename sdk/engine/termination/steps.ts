/** What must be done, in order, before a node's machine may be deleted. Every decision walks the list from its start. */
import { MINUTE, SECOND } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { BLOCKED_FOR, blockersOn, isPinned } from "./blockers.js";
import { awaitCanary } from "../rollout/canary.js";
import { CAUSES } from "../disruption/causes.js";
import { drainNode, isObstacle } from "./drain.js";
import type { Evictions } from "./evictions.js";
import { idleVolumesOn } from "./local-data.js";
import { isShunned, marksOn } from "../nodes/metadata.js";
import { awaitFloor, countsTowardFloor } from "../disruption/floor.js";
import { countOf, type Member } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import { goesWithNode, livePodsToDrain } from "../workloads/pod-classes.js";
import { isResident } from "../workloads/pods.js";
import type { Hold, OnTimeout } from "../model/reasons.js";
import { type Retirement, skip } from "../model/pool-record.js";
import { haltForDrain } from "../rollout/state.js";
import { awaitRecovery, movedAndShort } from "../workloads/shortfalls.js";
import { hasColours } from "../provisioning/desired-size.js";
import { spare } from "./state.js";
import type { Node } from "../model/cluster.js";

/** The scheduler may bind a pod from a view that is a moment older than our cordon. */
const LATE_BINDING = SECOND;
/** What a Google load balancer's health check and connection draining take together, with a margin. */
const LOAD_BALANCER_DELAY = 2 * MINUTE;

interface Removal {
  pass: Pass;
  evictions: Evictions;
  member: Member;
  node: Node;
  retirement: Retirement;
}

/** The times at which the two waits end that run beside the drain. */
interface Clocks {
  lateBindingsUntil: number;
  loadBalancersUntil: number;
}

/** True once it is done. Until then it acts, or says what it waits for. */
type Step = (removal: Removal, clocks: Clocks) => boolean;

export const isBackend = (node: Node) =>
  node.ready === "True" && node.labels[Label.excludeFromLoadBalancers] === undefined;

function startClocks({ pass, member, node }: Removal): Clocks {
  // Once a rollout is past its canary, the scheduler has long been avoiding the old nodes.
  const avoided = isShunned(node) && pass.record.rollout?.verified;
  const lateBindingsUntil = pass.since(`cordoned ${node.uid}`) + (avoided ? LATE_BINDING / 5 : LATE_BINDING);
  // Only a node that has served, and that we could exclude, has traffic to wait out.
  if (!member.admitted || node.ready !== "True" || isBackend(node)) return { lateBindingsUntil, loadBalancersUntil: 0 };
  const { loadBalancerDelay = pass.view.balancers.all().length ? LOAD_BALANCER_DELAY : 0 } = pass.drain;
  const excludedAt = Math.min(marksOn(node).excludedAt ?? Infinity, pass.since(`excluded ${node.uid}`));
  return { lateBindingsUntil, loadBalancersUntil: excludedAt + loadBalancerDelay };
}

/** A removal that nobody asked for backs out if a pod or a volume that must not move has arrived meanwhile. */
const confirmVoluntary: Step = ({ pass, member, node, retirement }, { lateBindingsUntil }) => {
  if (!CAUSES[retirement.cause].voluntary) return true;
  if (!pass.reached(lateBindingsUntil) || !pass.perform(`first ${node.uid}`, { kind: "listPods", node: node.name }))
    return false;
  const mustStay =
    livePodsToDrain(pass, node).some((pod) => isPinned(pass, pod)) || idleVolumesOn(pass, node).length > 0;
  if (mustStay) spare(pass, member);
  return !mustStay;
};

function onTimeoutOf({ pass, retirement }: Removal): OnTimeout {
  const configured = pass.drain.onTimeout;
  const { onTimeout } = CAUSES[retirement.cause];
  if (onTimeout === "wait" || onTimeout === "cancel") return onTimeout;
  // Blue that is being deleted has nothing to pause or skip either.
  const canStop = onTimeout === "configured" && pass.record.phase !== "DeletingBlue";
  return canStop || configured === "force" ? configured : "report";
}

function timeOut(removal: Removal, holds: Hold[]) {
  const { pass, member, node, retirement } = removal;
  const { record } = pass;
  const since = retirement.startedAt;
  const reason = { kind: "drainTimedOut", node: node.name, since, holds: holds.slice(0, 20) } as const;
  const then = onTimeoutOf(removal);
  if (then === "wait" || then === "report") return pass.wait(reason, "stuck");
  if (then === "pause") haltForDrain(pass, reason);
  else if (then !== "cancel" && record.rollout) skip(record.rollout, member.name, reason);
  spare(pass, member);
}

const drain: Step = (removal) => {
  const { pass, node, retirement } = removal;
  const then = onTimeoutOf(removal);
  const willForce = then === "force";
  const overdue = pass.reached(retirement.deadline);
  // Blue-green leaves a batch's stubborn pods until blue is deleted, and then does not ask.
  const forced = willForce && retirement.stage === "draining" && (overdue || pass.record.phase === "DeletingBlue");
  const holds = drainNode({ ...removal, willForce, forced });
  if (!holds.length) return true;

  const obstacles = holds.filter(isObstacle);
  const waitsOnlyForGrace = !obstacles.length && !(willForce && retirement.stage === "drain-only");
  // Where the timeout would only report the drain as stuck, what is known to block it is reported now.
  const blockers = then === "report" ? blockersOn(pass, node) : [];
  if (overdue && !forced && !waitsOnlyForGrace) timeOut(removal, obstacles.length ? obstacles : holds);
  else if (blockers.length && pass.lasted(`blocked ${node.uid}`, BLOCKED_FOR)) {
    pass.wait({ kind: "blocked", holds: blockers }, "stuck");
  } else {
    const { startedAt: since, deadline } = retirement;
    pass.wait({ kind: "draining", node: node.name, since, holds, deadline, then });
  }
  return false;
};

/** Volumes of the pods that stay, such as a CSI driver's own, never detach. */
const awaitVolumeDetach: Step = ({ pass, node }) => {
  const { view } = pass;
  const attached = view.attachments.by("node", node.name);
  if (!attached.length || node.ready === "Unknown") return true;
  const staying = view.pods.by("node", node.name).filter((pod) => isResident(pod) || goesWithNode(pass, pod));
  const kept = new Set(staying.flatMap((pod) => view.volumesOf(pod).map((volume) => volume.name)));
  const volumes = attached.flatMap(({ volume }) => (kept.has(volume) ? [] : volume));
  if (!volumes.length) return true;
  const until = pass.since(`detaching ${node.uid}`) + pass.drain.volumeTimeout;
  if (!pass.reached(until)) {
    pass.wait({ kind: "detaching", node: node.name, volumes, until });
    return false;
  }
  pass.tellOnce(`abandoned ${node.uid}`, { kind: "volumesAbandoned", node: node.name, volumes });
  return true;
};

const awaitWorkloads: Step = ({ pass, member, retirement }) =>
  !CAUSES[retirement.cause].awaitsCanary || awaitCanary(pass, member, retirement);

/** Blue is the way back, so it stays until green is whole and every workload that has moved is as ready as it was. */
const keepBlue: Step = ({ pass, member, node, retirement }) => {
  const isBlue = hasColours(pass.record) && pass.record.phase !== "RollingBack" && pass.isOutdated(member);
  if (!isBlue || retirement.stage === "drain-only" || node.ready !== "True") return true;
  const { zone } = member;
  const size = pass.record.phase === "DeletingBlue" ? (pass.record.sizes[zone] ?? 0) : 0;
  const usable = countOf(pass.inZone(zone), (it) => !pass.isOutdated(it) && countsTowardFloor(pass, it, "upgrade"));
  if (usable < size) {
    awaitFloor(pass, zone, usable, size);
    return false;
  }
  // A pod with no deadline waits for the very machine that takes this one's place.
  const shortfalls = movedAndShort(pass).filter(({ deadline }) => deadline !== undefined);
  return awaitRecovery(pass, shortfalls);
};

const awaitLateBindings: Step = ({ pass }, { lateBindingsUntil }) => pass.reached(lateBindingsUntil);

const awaitLoadBalancers: Step = ({ pass, node, retirement }, { loadBalancersUntil: until }) => {
  if (retirement.stage === "drain-only" || pass.reached(until)) return true;
  pass.wait({ kind: "deregistering", node: node.name, until });
  return false;
};

/** A watch can lag, so only a fresh list proves a node empty. A pod that it turns up starts the drain over. */
const confirmEmpty: Step = ({ pass, node }) => Boolean(pass.perform(node.uid, { kind: "listPods", node: node.name }));

const STEPS = [
  confirmVoluntary,
  drain,
  awaitVolumeDetach,
  awaitWorkloads,
  keepBlue,
  awaitLateBindings,
  awaitLoadBalancers,
  confirmEmpty,
];

/** True once every step is done. They start when the cordon, which `marks.ts` sets, shows on the node. */
export function runSteps(removal: Removal): boolean {
  if (!removal.node.unschedulable) return false;
  const clocks = startClocks(removal);
  return STEPS.every((step) => step(removal, clocks));
}
