/** An old machine is deleted only once its workloads have run on the new revision, so that they can return to it. */
import { blockersOn } from "../termination/blockers.js";
import { checksPass } from "./health-checks.js";
import { isStanding, type Member } from "../model/pool-member.js";
import { countStarting } from "../workloads/pace.js";
import type { Pass } from "../context.js";
import { witnessesOn } from "../workloads/pod-classes.js";
import { isSkipped, type Retirement, type Rollout } from "../model/pool-record.js";
import { awaitRecovery, crashingFillerOf, movedAndShort, servesOnNewNode } from "../workloads/shortfalls.js";

/** A failover makes a workload whole before its new pod has shown that it can run. True once each has. */
function awaitStandbys(pass: Pass, workloads: string[]): boolean {
  const starting = workloads.filter((workload) => {
    const account = pass.accounts.of(workload);
    return account.standbys > 0 && !servesOnNewNode(pass, workload) && countStarting(pass, account) > 0;
  });
  if (starting.length) pass.wait({ kind: "standbys", workloads: starting });
  return !starting.length;
}

/** The only new node has been lost before it showed anything, and the next is on its way. */
function isCanaryReplaced(pass: Pass): boolean {
  const fresh = pass.members.filter((member) => !pass.isOutdated(member));
  return !fresh.some(isStanding) && fresh.some((member) => member.launch);
}

/** True once the emptied node may go. */
export function awaitCanary(pass: Pass, { node }: Member, { name, unproven = [] }: Retirement): boolean {
  const { rollout } = pass.record;
  // A node that is not Ready is no way back. With no surge, the first node has to go before there is a new one.
  if (!rollout?.proven || node?.ready !== "True") return true;
  const awaited = movedAndShort(pass).filter(({ account: { workload }, deadline }) => {
    // These pods wait for the very machine that takes this one's place.
    if (deadline === undefined) return false;
    return (!rollout.verified || unproven.includes(workload)) && !servesOnNewNode(pass, workload);
  });
  if (!awaitRecovery(pass, awaited) || !awaitStandbys(pass, unproven)) return false;
  if (rollout.verified) return true;
  if (crashingFillerOf(pass) || isCanaryReplaced(pass)) return false;
  if (!checksPass(pass, `canary ${name}`)) return false;
  if (unproven.some((workload) => servesOnNewNode(pass, workload))) rollout.verified = true;
  return true;
}

/** Draining it puts the new revision to the test, or already has. */
export function isWitness(pass: Pass, rollout: Rollout, member: Member): boolean {
  if (member.retirement) return Boolean(member.retirement.unproven?.length);
  if (!pass.isOutdated(member) || isSkipped(rollout, member) || member.node?.ready !== "True") return false;
  return witnessesOn(pass, member.node).length > 0 && !blockersOn(pass, member.node).length;
}

/** An empty node proves nothing, so until the canary has passed it waits behind any node that would. */
export function witnessesFirst(pass: Pass, rollout: Rollout, line: Member[]): Member[] {
  if (rollout.verified || !rollout.proven || !pass.members.some((it) => isWitness(pass, rollout, it))) return line;
  return line.filter((member) => member.node?.ready !== "True" || isWitness(pass, rollout, member));
}
