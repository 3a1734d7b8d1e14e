/** An old machine is deleted only once its workloads have run on the new revision, so that they can return to it. */
import { blockersOn } from "../termination/blockers.js";
import { checksPass } from "./health-checks.js";
import { isActive, type PoolMember } from "../model/pool-member.js";
import { countStarting } from "../workloads/pace.js";
import type { ReconcileContext } from "../context.js";
import { witnessesOn } from "../workloads/pod-classes.js";
import { isSkipped, type Termination, type Rollout } from "../model/pool-record.js";
import { awaitRecovery, crashingFillerOf, movedAndShort, servesOnNewNode } from "../workloads/shortfalls.js";

/** A failover makes a workload whole before its new pod has shown that it can run. True once each has. */
function awaitStandbys(context: ReconcileContext, workloads: string[]): boolean {
  const starting = workloads.filter((workload) => {
    const account = context.accounts.of(workload);
    return account.standbys > 0 && !servesOnNewNode(context, workload) && countStarting(context, account) > 0;
  });
  if (starting.length) context.wait({ kind: "standbys", workloads: starting });
  return !starting.length;
}

/** The only new node has been lost before it showed anything, and the next is on its way. */
function isCanaryReplaced(context: ReconcileContext): boolean {
  const fresh = context.members.filter((member) => !context.isOutdated(member));
  return !fresh.some(isActive) && fresh.some((member) => member.launch);
}

/** True once the node's workloads give no reason to keep it. If they run on new nodes, the canary has passed. */
function awaitWitnesses(
  context: ReconcileContext,
  { node }: PoolMember,
  { name, unproven = [] }: Termination,
): boolean {
  const { rollout } = context.record;
  // A node that is not Ready is no way back. With no surge, the first node has to go before there is a new one.
  if (!rollout?.proven || node?.ready !== "True") return true;
  const awaited = movedAndShort(context).filter(({ account: { workload }, deadline }) => {
    // These pods wait for the very machine that takes this one's place.
    if (deadline === undefined) return false;
    return (!rollout.verified || unproven.includes(workload)) && !servesOnNewNode(context, workload);
  });
  if (!awaitRecovery(context, awaited) || !awaitStandbys(context, unproven)) return false;
  if (rollout.verified) return true;
  if (crashingFillerOf(context) || isCanaryReplaced(context)) return false;
  if (!checksPass(context, `canary ${name}`)) return false;
  if (unproven.some((workload) => servesOnNewNode(context, workload))) rollout.verified = true;
  return true;
}

/** True once the emptied node may go. One that was drained early has shown nothing, and waits for those that do. */
export function awaitCanary(context: ReconcileContext, member: PoolMember, termination: Termination): boolean {
  const { rollout } = context.record;
  return awaitWitnesses(context, member, termination) && (!termination.early || !rollout || rollout.verified === true);
}

/** The canary passes once each workload of one draining node serves on a new node. The rest of that drain adds nothing. */
export function judgeCanary(context: ReconcileContext, rollout: Rollout) {
  if (rollout.verified || !rollout.proven) return;
  const hasShown = ({ termination }: PoolMember) =>
    termination?.unproven?.length && termination.unproven.every((workload) => servesOnNewNode(context, workload));
  const member = context.members.find(hasShown);
  if (member?.termination) awaitWitnesses(context, member, member.termination);
}

/** Draining it puts the new revision to the test, or already has. */
export function isWitness(context: ReconcileContext, rollout: Rollout, member: PoolMember): boolean {
  if (member.termination) return Boolean(member.termination.unproven?.length) && !member.termination.early;
  if (!context.isOutdated(member) || isSkipped(rollout, member) || member.node?.ready !== "True") return false;
  return witnessesOn(context, member.node).length > 0 && !blockersOn(context, member.node).length;
}

/** An empty node proves nothing, so until the canary has passed it waits behind any node that would. */
export function witnessesFirst(context: ReconcileContext, rollout: Rollout, line: PoolMember[]): PoolMember[] {
  if (rollout.verified || !rollout.proven || !context.members.some((it) => isWitness(context, rollout, it)))
    return line;
  const eligible = line
    .values()
    .filter((member) => member.node?.ready !== "True" || isWitness(context, rollout, member));
  // No more than these can start, and judging every pod of a large pool is slow.
  return eligible.take(context.settings.upgradeSettings.maxParallel).toArray();
}
