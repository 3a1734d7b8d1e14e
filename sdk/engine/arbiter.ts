/** The one place that grants machines and removals, against one budget for each zone. */
import { idOf } from "./cluster-view.js";
import type { Evictions } from "./evictions.js";
import { launch } from "./launch.js";
import { countOf, isMade, isStanding, isUsable, type Member } from "./members.js";
import { outageIn } from "./outage.js";
import type { Pass } from "./pass.js";
import { isOccupied, isServing, tenantsOf } from "./pods.js";
import type { Cause } from "./record.js";
import { retire, spare } from "./retire.js";
import { scaleDownOrder } from "./scale-down.js";
import { launchRevision } from "./steering.js";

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

export function grant(pass: Pass, member: Member, cause: Cause, floor: number) {
  retire(pass, member, cause);
  if (pass.spec.deleting === "teardown") return pass.tell({ kind: "tearingDown", machine: member.name });
  pass.tell({
    kind: "retiring",
    machine: member.name,
    cause,
    usable: countOf(pass.inZone(member.zone), isUsable),
    floor,
    drained: Boolean(member.node?.unschedulable) && !isOccupied(pass.view, member.node),
  });
}

function replace(pass: Pass, zone: string, size: number, proposal: Proposal) {
  const { cause, counts = () => false } = proposal;
  const members = pass.inZone(zone);
  const floor = size - proposal.unavailable;
  const stands = (it: Member) => isStanding(it) || counts(it);
  const serves = (it: Member) => isUsable(it) || counts(it);
  let [standing, usable] = [countOf(members, stands), countOf(members, serves)];
  let slots = proposal.parallel - countOf(members, (it) => it.retirement?.cause === cause);
  for (const member of proposal.going) {
    if (slots <= 0) return;
    if (member.retirement || !isMade(member) || (member.admitted && standing <= floor)) continue;
    // A recycle that adds first swaps one node for another, whatever state the rest are in.
    if (usable > floor || !isUsable(member) || (cause === "recycle" && !proposal.unavailable)) {
      [standing, usable, slots] = [standing - Number(stands(member)), usable - Number(serves(member)), slots - 1];
      grant(pass, member, cause, floor);
    } else if (!members.some((it) => it.launch ?? it.retirement)) {
      const overdue = pass.lasted(`floor ${zone}`, pass.settings.health.joinTimeout);
      return pass.wait({ kind: "floor", zone, usable, floor }, overdue ? "stuck" : "working");
    }
  }
}

/** Passes over a node whose pods are tied to a zone that would have no place for them. */
function shrink(pass: Pass, evictions: Evictions, candidates: Member[], excess: number, floor: number) {
  const { maxParallel } = pass.settings.upgradeSettings;
  const teardown = pass.spec.deleting === "teardown";
  let slots = Math.min(excess, teardown ? Infinity : maxParallel - countOf(pass.members, (it) => it.retirement));
  pass.queued ||= slots < excess;
  const stranded: string[] = [];
  for (const { member } of scaleDownOrder(candidates)) {
    if (slots <= 0) return;
    const pods = pass.spec.deleting ? [] : tenantsOf(pass.view, member.node).filter(isServing);
    const pod = pods.find((it) => evictions.destinations.isTiedToZone(it) && evictions.destinations.reserve(it));
    if (pod) stranded.push(idOf(pod));
    else {
      slots--;
      // A request that has no answer yet is settled first.
      if (!isMade(member)) continue;
      if (pods.length) evictions.destinations.close(member.node);
      grant(pass, member, pass.spec.deleting ? "deletion" : "resize", floor);
    }
  }
  if (slots > 0)
    pass.wait({ kind: "blocked", holds: stranded.map((pod) => ({ kind: "nowhere", pod, lacks: "room" })) }, "stuck");
}

export function arbitrate(pass: Pass, evictions: Evictions, zone: string, wanted: number, proposal: Proposal) {
  const members = pass.inZone(zone);
  const size = pass.record.sizes[zone] ?? 0;
  const old = new Set(proposal.old);
  const isStaying = (member: Member) => !old.has(member) && (member.machine ?? member.launch) && !member.retirement;
  // A zone that is to grow again first takes back what it was giving up.
  for (const member of members) {
    const cause = member.retirement?.cause;
    if ((cause === "resize" || cause === "deletion") && countOf(members, isStaying) < size) spare(pass, member);
  }
  // A grant that an earlier runner never acted on rests on a view that may be long out of date.
  for (const member of members) {
    const { cause, startedAt = Infinity } = member.retirement ?? {};
    const lapsed = startedAt < pass.presentSince() && member.node?.unschedulable === false;
    if (lapsed && (cause === "upgrade" || cause === "rollback" || cause === "recycle")) spare(pass, member);
  }
  const staying = members.filter(isStaying);

  // A machine holds its place in the budget from the request until it is known to be gone.
  const machines = countOf(members, (member) => member.machine ?? member.launch);
  const fresh = countOf(pass.members, (member) => (member.machine ?? member.launch) && !pass.isOutdated(member));
  const revision = launchRevision(pass);
  const canary = revision === pass.record.target ? (proposal.canary ?? Infinity) - fresh : Infinity;
  launch(pass, zone, revision, Math.min(wanted - staying.length, size + proposal.surge - machines, canary));

  const excess = staying.length - size;
  if (!proposal.going.length && excess <= 0) return;
  const outage = proposal.cause === "recycle" && excess <= 0 ? undefined : outageIn(pass, zone);
  if (outage)
    return pass.wait(outage, pass.lasted(`frozen ${zone}`, pass.settings.drain.timeout) ? "stuck" : "working");
  if (excess > 0) shrink(pass, evictions, staying, excess, size);
  replace(pass, zone, size, proposal);
}
