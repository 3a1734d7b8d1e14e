/** The one place that grants machines and removals, against one budget for each zone. */
import { CAUSES } from "./causes.js";
import { launch } from "../provisioning/launch.js";
import { awaitFloor, countsTowardFloor } from "./floor.js";
import { countOf, isProvisioned, isActive, isUsable, type PoolMember, shownNameOf } from "../model/pool-member.js";
import { outageIn } from "./zone-outage.js";
import type { ReconcileContext } from "../context.js";
import { isOccupied } from "../workloads/pod-classes.js";
import { type Cause, failedHooksIn, isFrozen, type Termination } from "../model/pool-record.js";
import { chooseToRemove, type Excess } from "./shrink.js";
import { resize, type Sizes } from "../provisioning/desired-size.js";
import { startTermination, cancelTermination } from "../termination/state.js";
import { launchRevision } from "../rollout/state.js";

/** What a strategy or a recycle asks for in one zone. */
export interface DisruptionRequest {
  /** Members that no longer count toward the zone's size, so that others are launched in their place. */
  outdated: PoolMember[];
  /** Those of them that may go now, best first. */
  candidates: PoolMember[];
  /** All that are still to go, in their order, if not just the candidates. */
  line?: PoolMember[];
  cause: Cause;
  surge: number;
  unavailable: number;
  /** Retirements at once. */
  parallel: number;
  /** New machines that the whole pool may hold until one has proved itself. */
  canary?: number;
  /** Machines that the whole pool may hold, while an update has been refused. */
  limit?: number;
  /** The nodes are only emptied, and their machines stay. */
  drainOnly?: boolean;
  /** The nodes are emptied now, and their machines stay until the canary has passed. */
  early?: true;
  /** Also counts as usable, though not initialized yet. */
  countsAsUsable?: (member: PoolMember) => boolean;
}

/** Keeps the zone at its size, and replaces nothing. */
export const noDisruption = (old: PoolMember[] = []): DisruptionRequest => ({
  outdated: old,
  candidates: [],
  cause: "upgrade",
  surge: 0,
  unavailable: 0,
  parallel: 0,
});

function grant(
  context: ReconcileContext,
  member: PoolMember,
  cause: Cause,
  floor: number,
  how: Partial<Pick<Termination, "stage" | "early">> = {},
) {
  startTermination(context, member, cause, how);
  if (how.stage === "drain-only") return;
  if (context.spec.deleting === "teardown") return context.emit({ kind: "tearingDown", machine: shownNameOf(member) });
  context.emit({
    kind: "retiring",
    machine: shownNameOf(member),
    cause,
    usable: countOf(context.inZone(member.zone), isUsable),
    floor,
    drained: Boolean(member.node?.unschedulable) && !isOccupied(context, member.node),
  });
}

/** Removes a machine that is not in service, and so takes nothing from the budget. */
export const discard = (context: ReconcileContext, member: PoolMember, cause: "lost" | "reclaim") =>
  startTermination(context, member, cause);

/** Removes a node that the autoscaler has no use for. The zone shrinks by it, so its budget is not touched. */
export function release(context: ReconcileContext, member: PoolMember) {
  if (!isActive(member) || context.holdOf(member) || outageIn(context, member.zone)) return;
  resize(context, member, -1);
  grant(context, member, "unneeded", context.record.sizes[member.zone] ?? 0);
}

function replace(context: ReconcileContext, zone: string, size: number, request: DisruptionRequest) {
  const { cause, drainOnly, early, countsAsUsable: counts = () => false } = request;
  const members = context.inZone(zone);
  const floor = size - request.unavailable;
  const stands = (it: PoolMember) => isActive(it) || counts(it);
  const serves = (it: PoolMember) => countsTowardFloor(context, it, cause) || counts(it);
  let standing = countOf(members, stands);
  let usable = countOf(members, serves);
  let slots = request.parallel - countOf(members, (it) => it.termination?.cause === cause);
  for (const member of request.candidates) {
    if (slots <= 0) return;
    if (member.termination || member.stabilizing || !isProvisioned(member)) continue;
    const hold = context.holdOf(member);
    if (hold) {
      context.wait(hold, "stuck");
      continue;
    }
    if (member.initialized && standing <= floor && !drainOnly) continue;
    // A recycle that adds first swaps one node for another, whatever state the rest are in.
    if (usable > floor || !isUsable(member) || (cause === "recycle" && !request.unavailable)) {
      if (stands(member)) standing--;
      if (serves(member)) usable--;
      slots--;
      grant(context, member, cause, floor, { stage: drainOnly ? "drain-only" : "draining", early });
    } else if (!members.some((it) => it.launch ?? it.termination)) {
      return awaitFloor(context, zone, usable, floor);
    }
  }
}

const exists = (member: PoolMember) => member.machine ?? member.launch;

function takeBackGrants(context: ReconcileContext, zone: string, old: ReadonlySet<PoolMember>) {
  const members = context.inZone(zone).filter(exists);
  for (const member of members) {
    if (!member.termination) continue;
    const { cause, startedAt } = member.termination;
    // A zone that is to grow again first takes back what it was giving up.
    const isNeeded =
      (cause === "resize" || cause === "deletion") &&
      !old.has(member) &&
      countOf(members, (it) => !it.termination && !old.has(it)) < (context.record.sizes[zone] ?? 0);
    // A grant that an earlier runner never acted on rests on a view that may be long out of date.
    const lapsed = startedAt < context.presentSince() && member.node?.unschedulable === false;
    const isHeld = context.holdOf(member) && member.initialized && cause !== "lost";
    if (isNeeded || isHeld || (lapsed && member.initialized && CAUSES[cause].replaced && cause !== "lost"))
      cancelTermination(context, member);
  }
}

/**
 * The autoscaler's nodes have left the zone's size but are still there. Waiting pods, their own among them, must not
 * wait for those drains, so they count toward the size as far as the pool's maximum allows.
 */
function stillDraining(context: ReconcileContext, zone: string): number {
  const { maxNodeCount = Infinity, totalMaxNodeCount = Infinity } = context.settings.autoscaling ?? {};
  const { sizes } = context.record;
  const isUnneeded = ({ termination, machine }: PoolMember) => machine && termination?.cause === "unneeded";
  const here = countOf(context.inZone(zone), isUnneeded);
  if (!here) return 0;
  const total = Object.values(sizes).reduce((a, b) => a + b, 0) + countOf(context.members, isUnneeded) - here;
  return Math.max(0, Math.min(here, maxNodeCount - (sizes[zone] ?? 0), totalMaxNodeCount - total));
}

/** Launches and replaces in one zone. Gives the members that the zone has too many of, if any. */
function applyZoneBudget(
  context: ReconcileContext,
  zone: string,
  wanted: number,
  request: DisruptionRequest,
): Excess | undefined {
  const members = context.inZone(zone);
  const size = context.record.sizes[zone] ?? 0;
  const old = new Set(request.outdated);
  takeBackGrants(context, zone, old);
  const staying = members.filter((member) => !old.has(member) && exists(member) && !member.termination);

  // A machine holds its place in the budget from the request until it is known to be gone.
  const inBudget = size + stillDraining(context, zone) + request.surge - countOf(members, exists);
  const fresh = countOf(context.members, (member) => exists(member) && !context.isOutdated(member));
  const revision = launchRevision(context);
  const canary = revision === context.record.target ? (request.canary ?? Infinity) - fresh : Infinity;
  const inLimit = (request.limit ?? Infinity) - countOf(context.members, exists);
  launch(context, zone, revision, Math.min(wanted - staying.length, inBudget, canary, inLimit));

  const count = staying.length - size;
  const isStopped = isFrozen(context.record) || failedHooksIn(context.record).length > 0;
  if (isStopped || (!request.candidates.length && count <= 0)) return undefined;
  const outage = request.cause === "recycle" && count <= 0 ? undefined : outageIn(context, zone);
  if (outage) {
    context.wait(outage, context.awaitDuration(`frozen ${zone}`, context.drain.timeout) ? "stuck" : "working");
    return undefined;
  }
  replace(context, zone, size, request);
  return count > 0 ? { candidates: staying, count } : undefined;
}

export function applyBudget(context: ReconcileContext, sizes: Sizes, propose: (zone: string) => DisruptionRequest) {
  const excesses = context
    .zones()
    .flatMap((zone) => applyZoneBudget(context, zone, sizes[zone] ?? 0, propose(zone)) ?? []);
  for (const member of chooseToRemove(context, excesses))
    grant(context, member, context.spec.deleting ? "deletion" : "resize", context.record.sizes[member.zone] ?? 0);
}
