/** The only code that starts, cancels or ends a machine's termination, and that keeps the record's list of them. */
import { MINUTE } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { CAUSES } from "../disruption/causes.js";
import { endLaunch } from "../provisioning/launch.js";
import { type PoolMember, shownNameOf } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import { witnessesOn, workloadsOn } from "../workloads/pod-classes.js";
import { type Cause, isFrozen, type Termination } from "../model/pool-record.js";
import { servesOnNewNode } from "../workloads/shortfalls.js";
import { resize } from "../provisioning/desired-size.js";

/** A runner that dies can leave this much time uncounted toward a drain's timeout. */
const RECORD_PRESENCE_EVERY = MINUTE;

/** Only `disruption/budget.ts` may call this, which the linter enforces. */
export function startTermination(
  context: ReconcileContext,
  member: PoolMember,
  cause: Cause,
  { stage = "draining", early }: Partial<Pick<Termination, "stage" | "early">> = {},
) {
  const { name, zone, machine, node, launch } = member;
  if (cause === "lost" && node?.labels[Label.spot]) context.record.lostAt = context.now;
  const isDrained = cause !== "lost" && context.spec.deleting !== "teardown";
  const workloads = isDrained ? workloadsOn(context, node) : [];
  for (const workload of workloads) context.accounts.markMoved(workload);
  const isUnproven = (workload: string) => !context.record.rollout?.verified || !servesOnNewNode(context, workload);
  member.termination = {
    name,
    zone,
    // Never from the node, whose annotations could then condemn any machine of the pool.
    id: machine?.id ?? launch?.made?.id ?? "",
    providerId: machine?.providerId ?? launch?.made?.providerId ?? node?.providerId ?? "",
    nodeName: (machine ?? launch?.made)?.nodeName,
    cause,
    startedAt: context.now,
    deadline: context.now + context.drain.timeout,
    stage,
    early,
    unproven: CAUSES[cause].awaitsCanary ? witnessesOn(context, node).filter(isUnproven) : undefined,
  };
  endLaunch(context, member);
}

/** Takes back a termination that has not reached the deletion. `nodes/metadata.ts` then uncordons the node. */
export function cancelTermination(context: ReconcileContext, member: PoolMember) {
  if (!member.termination || member.termination.stage === "deleting") return;
  if (member.termination.cause === "unneeded") resize(context, member, 1);
  endTermination(member);
  context.emit({ kind: "spared", machine: shownNameOf(member) });
}

export function cancelUpgradeTerminations(context: ReconcileContext) {
  for (const member of context.members) if (member.termination?.cause === "upgrade") cancelTermination(context, member);
}

export function endTermination(member: PoolMember) {
  member.termination = undefined;
}

/** `drain.timeout` starts afresh once the drain may begin. */
export function deferDrain(context: ReconcileContext, termination: Termination, isDeferred: boolean) {
  if (termination.deferred && !isDeferred) termination.deadline = context.now + context.drain.timeout;
  termination.deferred = isDeferred || undefined;
}

/** Moves each drain's deadline back by any time without a runner, or in a pause. */
export function extendDeadlines(context: ReconcileContext) {
  const { record, observed } = context;
  const presentSince = context.presentSince();
  const wasFrozen = observed.record !== undefined && isFrozen(observed.record);
  if (!record.retirements.length || (wasFrozen && isFrozen(record))) return;
  const absence = (wasFrozen ? context.now : presentSince) - record.attendedAt;
  if (absence > 0) for (const termination of record.retirements) termination.deadline += absence;
  if (absence > 0 || isFrozen(record) || context.awaitTime(record.attendedAt + RECORD_PRESENCE_EVERY))
    record.attendedAt = context.now;
}

export function recordTerminations({ record, members, now }: ReconcileContext) {
  record.retirements = members.flatMap((member) => member.termination ?? []);
  if (!isFrozen(record) && record.retirements.some(({ startedAt }) => startedAt === now)) record.attendedAt = now;
}
