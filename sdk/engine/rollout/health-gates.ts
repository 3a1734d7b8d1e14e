/** Health gates: is the new revision doing harm? */
import { checksOf, PROBE_EVERY } from "./health-checks.js";
import { isActive } from "../model/pool-member.js";
import { outageIn } from "../disruption/zone-outage.js";
import type { ReconcileContext } from "../context.js";
import type { Evidence } from "../model/reasons.js";
import type { Rollout } from "../model/pool-record.js";
import { crashingFillerOf, shortfallsOf } from "../workloads/shortfalls.js";

export interface Health {
  /** There is trouble that may yet pass, so nothing new should start. */
  troubled: boolean;
  /** Trouble that has lasted. Going back helps only if the new revision is to blame. */
  failure?: { evidence: Evidence; blamesRevision: boolean };
}

export function judgeHealth(context: ReconcileContext, rollout: Rollout): Health {
  const health: Health = { troubled: false };
  const suspect = (evidence: Evidence, deadline: number, blamesRevision = true) => {
    health.troubled = true;
    if (context.awaitTime(deadline)) health.failure ??= { evidence, blamesRevision };
    else context.wait({ kind: "suspect", evidence, deadline });
  };
  const deadlineOf = (key: string) => context.startTimer(key) + context.settings.health.failAfter;

  for (const member of context.members) {
    const { node, machine } = member;
    if (!node || node.ready === "True" || !isActive(member) || context.isOutdated(member)) continue;
    // A preemption or a partition is not the revision's fault.
    if ((machine?.spot && node.ready === "Unknown") || outageIn(context, member.zone)) continue;
    suspect({ kind: "node", node: node.name }, deadlineOf(`unhealthy ${node.uid}`));
  }
  for (const { account, evidence, deadline, overdue, failing, failsElsewhere } of shortfallsOf(context)) {
    // We have not touched it, and it fails on other nodes too.
    if (failsElsewhere && account.state !== "moved") continue;
    if (deadline !== undefined && (overdue || failing)) suspect(evidence, deadline, !failsElsewhere);
  }
  // Filler takes a new node first, and may keep the canary's own pods from landing there.
  const filler = rollout.verified ? undefined : crashingFillerOf(context);
  if (filler) suspect(filler, deadlineOf("crashing filler"));
  for (const check of checksOf(context)) {
    const answer = context.latest(`${check} watch`, { kind: "probe", check }, PROBE_EVERY);
    if (answer?.passed) rollout.excused = rollout.excused?.filter((it) => it !== check);
    else if (answer && !rollout.excused?.includes(check))
      suspect({ kind: "check", check, detail: answer.detail }, deadlineOf(`failing ${check}`));
  }
  return health;
}
