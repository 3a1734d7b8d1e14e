/** The only code that starts, cancels or ends a machine's termination, and that keeps the record's list of them. */
import { MINUTE } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { CAUSES } from "../disruption/causes.js";
import { endLaunch } from "../provisioning/launch.js";
import type { Member } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import { witnessesOn, workloadsOn } from "../workloads/pod-classes.js";
import { type Cause, isFrozen, type Retirement } from "../model/pool-record.js";
import { servesOnNewNode } from "../workloads/shortfalls.js";
import { resize } from "../provisioning/desired-size.js";

/** A runner that dies can leave this much time uncounted toward a drain's timeout. */
const RECORD_PRESENCE_EVERY = MINUTE;

/** Only `disruption/budget.ts` may call this, which the linter enforces. */
export function retire(pass: Pass, member: Member, cause: Cause, stage: Retirement["stage"] = "draining") {
  const { name, zone, machine, node, launch } = member;
  if (cause === "lost" && node?.labels[Label.spot]) pass.record.lostAt = pass.now;
  const isDrained = cause !== "lost" && pass.spec.deleting !== "teardown";
  const workloads = isDrained ? workloadsOn(pass, node) : [];
  for (const workload of workloads) pass.accounts.markMoved(workload);
  const isUnproven = (workload: string) => !pass.record.rollout?.verified || !servesOnNewNode(pass, workload);
  member.retirement = {
    name,
    zone,
    // Never from the node, whose annotations could then condemn any machine of the pool.
    id: machine?.id ?? launch?.made?.id ?? "",
    providerId: machine?.providerId ?? launch?.made?.providerId ?? node?.providerId ?? "",
    cause,
    startedAt: pass.now,
    deadline: pass.now + pass.drain.timeout,
    stage,
    unproven: CAUSES[cause].awaitsCanary ? witnessesOn(pass, node).filter(isUnproven) : undefined,
  };
  endLaunch(pass, member);
}

/** Takes back a termination that has not reached the deletion. `marks.ts` then uncordons the node. */
export function spare(pass: Pass, member: Member) {
  if (!member.retirement || member.retirement.stage === "deleting") return;
  if (member.retirement.cause === "unneeded") resize(pass, member, 1);
  endTermination(member);
  pass.tell({ kind: "spared", machine: member.name });
}

export function spareAll(pass: Pass) {
  for (const member of pass.members) if (member.retirement?.cause === "upgrade") spare(pass, member);
}

export function endTermination(member: Member) {
  member.retirement = undefined;
}

/** Moves each drain's deadline back by any time without a runner, or in a pause. */
export function extendDeadlines(pass: Pass) {
  const { record, seen } = pass;
  const presentSince = pass.presentSince();
  const wasFrozen = seen.record !== undefined && isFrozen(seen.record);
  if (!record.retirements.length || (wasFrozen && isFrozen(record))) return;
  const absence = (wasFrozen ? pass.now : presentSince) - record.attendedAt;
  if (absence > 0) for (const retirement of record.retirements) retirement.deadline += absence;
  if (absence > 0 || isFrozen(record) || pass.reached(record.attendedAt + RECORD_PRESENCE_EVERY))
    record.attendedAt = pass.now;
}

export function recordTerminations({ record, members, now }: Pass) {
  record.retirements = members.flatMap((member) => member.retirement ?? []);
  if (!isFrozen(record) && record.retirements.some(({ startedAt }) => startedAt === now)) record.attendedAt = now;
}
