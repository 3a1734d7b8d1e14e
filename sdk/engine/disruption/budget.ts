/** The one place that grants machines and removals, against one budget for each zone. */
import { CAUSES } from "./causes.js";
import { launch } from "../provisioning/launch.js";
import { awaitFloor, countsTowardFloor } from "./floor.js";
import { countOf, isMade, isStanding, isUsable, type Member } from "../model/pool-member.js";
import { outageIn } from "./zone-outage.js";
import type { Pass } from "../context.js";
import { isOccupied } from "../workloads/pod-classes.js";
import { type Cause, isFrozen, type Retirement } from "../model/pool-record.js";
import { chooseToRemove, type Excess } from "./shrink.js";
import { resize, type Sizes } from "../provisioning/desired-size.js";
import { retire, spare } from "../termination/state.js";
import { launchRevision } from "../rollout/state.js";

/** What a strategy or a recycle asks for in one zone. */
export interface Proposal {
  /** Members that no longer count toward the zone's size, so that others are launched in their place. */
  old: Member[];
  /** Those of them that may go now, best first. */
  going: Member[];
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
  /** Also counts as usable, though not admitted yet. */
  counts?: (member: Member) => boolean;
}

/** Keeps the zone at its size, and replaces nothing. */
export const standStill = (old: Member[] = []): Proposal => ({
  old,
  going: [],
  cause: "upgrade",
  surge: 0,
  unavailable: 0,
  parallel: 0,
});

function grant(pass: Pass, member: Member, cause: Cause, floor: number, stage?: Retirement["stage"]) {
  retire(pass, member, cause, stage);
  if (stage === "drain-only") return;
  if (pass.spec.deleting === "teardown") return pass.tell({ kind: "tearingDown", machine: member.name });
  pass.tell({
    kind: "retiring",
    machine: member.name,
    cause,
    usable: countOf(pass.inZone(member.zone), isUsable),
    floor,
    drained: Boolean(member.node?.unschedulable) && !isOccupied(pass, member.node),
  });
}

/** Removes a machine that is not in service, and so takes nothing from the budget. */
export const discard = (pass: Pass, member: Member, cause: "lost" | "reclaim") => retire(pass, member, cause);

/** Removes a node that the autoscaler has no use for. The zone shrinks by it, so its budget is not touched. */
export function release(pass: Pass, member: Member) {
  if (!isStanding(member) || outageIn(pass, member.zone)) return;
  resize(pass, member, -1);
  grant(pass, member, "unneeded", pass.record.sizes[member.zone] ?? 0);
}

function replace(pass: Pass, zone: string, size: number, proposal: Proposal) {
  const { cause, drainOnly, counts = () => false } = proposal;
  const members = pass.inZone(zone);
  const floor = size - proposal.unavailable;
  const stands = (it: Member) => isStanding(it) || counts(it);
  const serves = (it: Member) => countsTowardFloor(pass, it, cause) || counts(it);
  let standing = countOf(members, stands);
  let usable = countOf(members, serves);
  let slots = proposal.parallel - countOf(members, (it) => it.retirement?.cause === cause);
  for (const member of proposal.going) {
    if (slots <= 0) return;
    if (member.retirement || member.stabilizing || !isMade(member)) continue;
    if (member.admitted && standing <= floor && !drainOnly) continue;
    // A recycle that adds first swaps one node for another, whatever state the rest are in.
    if (usable > floor || !isUsable(member) || (cause === "recycle" && !proposal.unavailable)) {
      if (stands(member)) standing--;
      if (serves(member)) usable--;
      slots--;
      grant(pass, member, cause, floor, drainOnly ? "drain-only" : "draining");
    } else if (!members.some((it) => it.launch ?? it.retirement)) {
      return awaitFloor(pass, zone, usable, floor);
    }
  }
}

const exists = (member: Member) => member.machine ?? member.launch;

function takeBackGrants(pass: Pass, zone: string, old: ReadonlySet<Member>) {
  const members = pass.inZone(zone).filter(exists);
  for (const member of members) {
    if (!member.retirement) continue;
    const { cause, startedAt } = member.retirement;
    // A zone that is to grow again first takes back what it was giving up.
    const isNeeded =
      (cause === "resize" || cause === "deletion") &&
      !old.has(member) &&
      countOf(members, (it) => !it.retirement && !old.has(it)) < (pass.record.sizes[zone] ?? 0);
    // A grant that an earlier runner never acted on rests on a view that may be long out of date.
    const lapsed = startedAt < pass.presentSince() && member.node?.unschedulable === false;
    if (isNeeded || (lapsed && member.admitted && CAUSES[cause].replaced && cause !== "lost")) spare(pass, member);
  }
}

/** Launches and replaces in one zone. Gives the members that the zone has too many of, if any. */
function arbitrateZone(pass: Pass, zone: string, wanted: number, proposal: Proposal): Excess | undefined {
  const members = pass.inZone(zone);
  const size = pass.record.sizes[zone] ?? 0;
  const old = new Set(proposal.old);
  takeBackGrants(pass, zone, old);
  const staying = members.filter((member) => !old.has(member) && exists(member) && !member.retirement);

  // A machine holds its place in the budget from the request until it is known to be gone.
  const inBudget = size + proposal.surge - countOf(members, exists);
  const fresh = countOf(pass.members, (member) => exists(member) && !pass.isOutdated(member));
  const revision = launchRevision(pass);
  const canary = revision === pass.record.target ? (proposal.canary ?? Infinity) - fresh : Infinity;
  const inLimit = (proposal.limit ?? Infinity) - countOf(pass.members, exists);
  launch(pass, zone, revision, Math.min(wanted - staying.length, inBudget, canary, inLimit));

  const count = staying.length - size;
  if (isFrozen(pass.record) || (!proposal.going.length && count <= 0)) return undefined;
  const outage = proposal.cause === "recycle" && count <= 0 ? undefined : outageIn(pass, zone);
  if (outage) {
    pass.wait(outage, pass.lasted(`frozen ${zone}`, pass.drain.timeout) ? "stuck" : "working");
    return undefined;
  }
  replace(pass, zone, size, proposal);
  return count > 0 ? { candidates: staying, count } : undefined;
}

export function arbitrate(pass: Pass, sizes: Sizes, propose: (zone: string) => Proposal) {
  const excesses = pass.zones().flatMap((zone) => arbitrateZone(pass, zone, sizes[zone] ?? 0, propose(zone)) ?? []);
  for (const member of chooseToRemove(pass, excesses))
    grant(pass, member, pass.spec.deleting ? "deletion" : "resize", pass.record.sizes[member.zone] ?? 0);
}
