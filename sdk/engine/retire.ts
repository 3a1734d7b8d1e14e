/** The one way out: cordon, drain, await volumes, delete the machine, confirm, delete the Node. */
import { MINUTE, SECOND } from "../spec/duration.js";
import { Label } from "../spec/names.js";
import { BLOCKED_FOR, blockersOn, isPinned, localDataOn } from "./blockers.js";
import { idOf } from "./cluster-view.js";
import { resize } from "./demand.js";
import { drainNode, isObstacle } from "./drain.js";
import type { Evictions } from "./evictions.js";
import { awaitsCanary, readyCounts } from "./gates.js";
import { endLaunch } from "./launch.js";
import { isShunned, marksOn, type Wishes } from "./marks.js";
import type { Member } from "./members.js";
import type { Pass } from "./pass.js";
import { isLive, isResident, isTerminating, tenantsOf } from "./pods.js";
import type { Hold, OnTimeout } from "./reasons.js";
import type { Cause, Retirement } from "./record.js";
import type { Node } from "./world.js";

/** The scheduler may bind a pod from a view that is a moment older than our cordon. */
const LATE_BINDING = SECOND;
/** What a Google load balancer's health check and connection draining take together, with a margin. */
const LOAD_BALANCER_DELAY = 2 * MINUTE;

export function retire(pass: Pass, member: Member, cause: Cause, stage: Retirement["stage"] = "draining") {
  const { name, zone, machine, node, launch } = member;
  const gone = cause === "lost" || pass.spec.deleting === "teardown";
  if (cause === "lost" && node?.labels[Label.spot]) pass.record.lostAt = pass.now;
  member.retirement = {
    name,
    zone,
    // Never from the node, whose annotations could then condemn any machine of the pool.
    id: machine?.id ?? launch?.made?.id ?? "",
    providerId: machine?.providerId ?? launch?.made?.providerId ?? node?.providerId ?? "",
    cause,
    startedAt: pass.now,
    deadline: pass.now + pass.settings.drain.timeout,
    stage: gone ? "deleting" : stage,
    ready: cause === "upgrade" && !pass.record.rollout?.verified ? readyCounts(pass, node) : undefined,
  };
  endLaunch(pass, member);
}

/** A stopped machine can be started again with its disks, so one with local data is kept. Says so if it is. */
export function keepsStopped(pass: Pass, { machine, node }: Member): boolean {
  if (machine?.state !== "stopped" || machine.spot) return false;
  if (pass.settings.drain.onTimeout === "force" || pass.spec.deleting === "teardown") return false;
  const holds = localDataOn(pass.view, node);
  if (holds.length) pass.wait({ kind: "stopped", machine: machine.name, holds }, "stuck");
  return holds.length > 0;
}

/** Ends a retirement that has not reached the deletion. `marks.ts` then uncordons the node. */
export function spare(pass: Pass, member: Member) {
  if (!member.retirement || member.retirement.stage === "deleting") return;
  if (member.retirement.cause === "unneeded") resize(pass, member, 1);
  member.retirement = undefined;
  pass.tell({ kind: "spared", machine: member.name });
}

const isBackend = (node: Node) => node.ready === "True" && node.labels[Label.excludeFromLoadBalancers] === undefined;

/** The last backends stay in the load balancers, as some traffic is better than none. */
export function retirementWishes(pass: Pass): Wishes {
  const going = new Set(pass.members.map((member) => member.retirement && member.node));
  const stays = (node: Node) => !going.has(node) && !pass.seen.othersRetiring.has(node.providerId);
  return { cordon: true, exclude: pass.view.nodes.all().some((node) => isBackend(node) && stays(node)) };
}

/** No run waits for these, so they neither force nor give up. */
const isPatient = ({ cause }: Retirement) => cause === "recycle" || cause === "unneeded";

/** Only an upgrade that can still stop has anything to pause or skip. */
function onTimeoutOf({ settings, record }: Pass, retirement: Retirement): OnTimeout {
  const { onTimeout } = settings.drain;
  const { cause } = retirement;
  if (isPatient(retirement)) return "wait";
  return onTimeout === "force" || (cause === "upgrade" && record.phase !== "DeletingBlue") ? onTimeout : "wait";
}

function timeOut(pass: Pass, member: Member, node: Node, retirement: Retirement, holds: Hold[]) {
  const { record } = pass;
  const reason = {
    kind: "drainTimedOut",
    node: node.name,
    since: retirement.startedAt,
    holds: holds.slice(0, 20),
  } as const;
  const then = onTimeoutOf(pass, retirement);
  if (retirement.cause === "unneeded") return spare(pass, member);
  if (then === "wait") return pass.wait(reason, "stuck");
  if (then === "pause") record.halt ??= { by: "drain", reason };
  else record.rollout?.skipped.push({ name: member.name, reason });
  spare(pass, member);
}

function isEmptied(pass: Pass, evictions: Evictions, member: Member, node: Node, retirement: Retirement): boolean {
  const then = onTimeoutOf(pass, retirement);
  const capped = then === "force";
  const overdue = retirement.cause !== "recycle" && pass.reached(retirement.deadline);
  // Blue-green leaves a batch's stubborn pods until blue is deleted, and then does not ask.
  const forced = capped && retirement.stage === "draining" && (overdue || pass.record.phase === "DeletingBlue");
  const holds = drainNode({ pass, evictions, node, retirement, capped, forced });
  if (!holds.length) return true;

  const obstacles = holds.filter(isObstacle);
  const waitsOnlyForGrace = !obstacles.length && !(capped && retirement.stage === "drain-only");
  // Where the timeout would only report the drain as stuck, what is known to block it is reported now.
  const reportsOnly = then === "wait" && !isPatient(retirement);
  const blockers = reportsOnly ? blockersOn(pass.view, pass.settings.drain, node) : [];
  if (overdue && !forced && !waitsOnlyForGrace) timeOut(pass, member, node, retirement, obstacles);
  else if (blockers.length && pass.lasted(`blocked ${node.uid}`, BLOCKED_FOR)) {
    pass.wait({ kind: "blocked", holds: blockers }, "stuck");
  } else {
    const deadline = retirement.cause === "recycle" ? undefined : retirement.deadline;
    // A recycle never gives up, but past the timeout it is a long wait, which `run --once` and `detach` may leave.
    const long = deadline === undefined && obstacles.length > 0 && pass.reached(retirement.deadline);
    const wait = { kind: "draining", node: node.name, since: retirement.startedAt, holds, deadline, then } as const;
    pass.wait(wait, long ? "resting" : "working");
  }
  return false;
}

/** Volumes of the pods that stay, such as a CSI driver's own, never detach. */
function isDetached(pass: Pass, node: Node): boolean {
  const { view } = pass;
  const residents = view.pods.by("node", node.name).filter(isResident);
  const kept = new Set(residents.flatMap((pod) => view.volumesOf(pod).map((volume) => volume.name)));
  const volumes = view.attachments.by("node", node.name).flatMap(({ volume }) => (kept.has(volume) ? [] : volume));
  if (!volumes.length || node.ready === "Unknown") return true;
  const until = pass.since(`detaching ${node.uid}`) + pass.settings.drain.volumeTimeout;
  if (!pass.reached(until)) pass.wait({ kind: "detaching", node: node.name, volumes, until });
  else if (!pass.outcome("listPods", node.uid)) pass.tell({ kind: "volumesAbandoned", node: node.name, volumes });
  return pass.reached(until);
}

/** Only a node that has served, and that we could exclude, has traffic to wait out. */
function deregisteredAt(pass: Pass, member: Member, node: Node) {
  const { loadBalancerDelay = pass.view.balancers.all().length ? LOAD_BALANCER_DELAY : 0 } = pass.settings.drain;
  if (!member.admitted || node.ready !== "True" || isBackend(node)) return 0;
  return Math.min(marksOn(node).excludedAt ?? Infinity, pass.since(`excluded ${node.uid}`)) + loadBalancerDelay;
}

/** A removal that nobody asked for backs out if a pod that must not move has arrived meanwhile. */
function staysVoluntary(pass: Pass, member: Member, node: Node, settled: boolean): boolean {
  if (!settled || !pass.perform(`first ${node.uid}`, { kind: "listPods", node: node.name })) return false;
  const pinned = tenantsOf(pass.view, node).find((pod) => isLive(pod) && isPinned(pass.view, pod));
  if (pinned) spare(pass, member);
  return !pinned;
}

function isReadyToGo(pass: Pass, evictions: Evictions, member: Member, node: Node, retirement: Retirement): boolean {
  if (!node.unschedulable) return false;
  // Once a rollout is past its canary, the scheduler has long been avoiding the old nodes.
  const avoided = isShunned(node) && pass.record.rollout?.verified;
  const settled = pass.lasted(`cordoned ${node.uid}`, avoided ? LATE_BINDING / 5 : LATE_BINDING);
  const until = deregisteredAt(pass, member, node);
  if (retirement.cause === "unneeded" && !staysVoluntary(pass, member, node, settled)) return false;
  if (!isEmptied(pass, evictions, member, node, retirement) || !isDetached(pass, node)) return false;
  if (awaitsCanary(pass, retirement) || !settled) return false;
  if (retirement.stage === "draining" && !pass.reached(until)) {
    pass.wait({ kind: "deregistering", node: node.name, until });
    return false;
  }
  // A watch can lag, so only a fresh list proves a node empty. A pod that it turns up starts this over.
  return Boolean(pass.perform(node.uid, { kind: "listPods", node: node.name }));
}

function remove(pass: Pass, member: Member, retirement: Retirement) {
  const { machine, node, name } = member;
  if (machine) {
    pass.perform(machine.id, { kind: "deleteMachine", machine });
    return pass.wait({ kind: "deleting", machine: name });
  }
  retirement.gone = true;
  if (node) {
    // The machine is gone, so these cannot be running, and their successors need not wait for the garbage collector.
    const stranded = tenantsOf(pass.view, node).filter(isTerminating);
    for (const pod of stranded) pass.perform(`stranded ${idOf(pod)}`, { kind: "deletePod", pod, gracePeriod: 0 });
    if (!pass.perform(node.uid, { kind: "deleteNode", node })) return;
  }
  member.retirement = undefined;
  pass.tell({ kind: "retired", machine: name, cause: retirement.cause });
}

export function advanceRetirement(pass: Pass, evictions: Evictions, member: Member, retirement: Retirement) {
  const { machine, node } = member;
  if (retirement.stage !== "deleting" && keepsStopped(pass, member)) return;
  const dead = !machine || machine.state === "stopped" || pass.spec.deleting === "teardown";
  if (!dead && retirement.stage !== "deleting") {
    if (node && !isReadyToGo(pass, evictions, member, node, retirement)) return;
    if (retirement.stage === "drain-only") return void (member.retirement = undefined);
  }
  retirement.stage = "deleting";
  remove(pass, member, retirement);
}
