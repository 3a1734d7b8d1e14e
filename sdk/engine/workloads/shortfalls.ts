/** The workloads that have fewer ready pods than they must have again: why, and how long that may last. */
import { SECOND } from "../../spec/duration.js";
import { type Account, splitWorkload } from "./accounts.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { countOf, isStanding } from "../model/pool-member.js";
import { memoized } from "../model/memo.js";
import type { Pass } from "../context.js";
import { isPreemptible, localVolumesOf } from "./pod-classes.js";
import { isLive, isServing, isStarting } from "./pods.js";
import type { Evidence } from "../model/reasons.js";
import type { Pod, PodRefusal } from "../model/cluster.js";

/** A controller makes a successor within moments. After this, its Events are searched for the reason. */
const EXPLAIN_AFTER = 3 * SECOND;
const EXPLAIN_EVERY = 15 * SECOND;

export interface Shortfall {
  account: Account;
  evidence: Evidence;
  /** When it has been short for too long. Absent while its pods wait for a machine that is on its way. */
  deadline?: number;
  overdue: boolean;
  /** Its new pods crash or are refused, so nothing new should start meanwhile. */
  failing: boolean;
  /** Its pods crash on nodes of another revision too, so the new one is not to blame. */
  failsElsewhere: boolean;
}

const nodeNames = memoized((pass: Pass) => {
  const [fresh, outdated] = [new Set<string | undefined>(), new Set<string | undefined>()];
  for (const member of pass.members) {
    if (member.node && pass.isOutdated(member)) outdated.add(member.node.name);
    else if (member.node && isStanding(member)) fresh.add(member.node.name);
  }
  return { fresh, outdated };
});

/** One pod that works on the new revision speaks for its workload, whose other pods may still be moving. */
export const servesOnNewNode = (pass: Pass, workload: string) =>
  pass.view.pods.by("workload", workload).some((pod) => isServing(pod) && nodeNames(pass).fresh.has(pod.node));

/** `maxUnavailable` has let a node go before its replacement. */
const isBelowSize = (pass: Pass) =>
  pass.zones().some((zone) => countOf(pass.inZone(zone), isStanding) < (pass.record.sizes[zone] ?? 0));

/** The pods that are not ready and that the work under way answers for. */
function suspectsOf(pass: Pass, { pods, state }: Account): Pod[] {
  const { fresh, outdated } = nodeNames(pass);
  const startedAt = pass.record.rollout?.startedAt ?? -Infinity;
  return pods.filter(isStarting).filter((pod) => {
    if (state !== "moved") return fresh.has(pod.node);
    // The user has agreed to lose its volume, and it has no node until the claim is cleared.
    if (!pod.node && localVolumesOf(pass.view, pod).length) return false;
    // One that has always been on an old node has yet to be moved, which may well mend it.
    return !outdated.has(pod.node) || pod.createdAt + SECOND > startedAt;
  });
}

function refusalOf(pass: Pass, { workload, refusal }: Account): PodRefusal | undefined {
  if (refusal || !pass.lasted(`absent ${workload}`, EXPLAIN_AFTER)) return refusal;
  // Without the Events, the message only lacks the reason.
  if (pass.outcome("findRefusal", workload)?.state === "failed") return undefined;
  return pass.latest(workload, { kind: "findRefusal", owner: splitWorkload(workload) }, EXPLAIN_EVERY);
}

function evidenceOf(pass: Pass, account: Account, pod: Pod | undefined, refusal?: PodRefusal): Evidence {
  const { workload, ready, required } = account;
  if (refusal || !pod) return { kind: "workload", workload, ready, required, refusal: refusal?.message };
  const { node = "", crashLooping, problem } = pod;
  return {
    kind: "pod",
    pod: idOf(pod),
    node,
    crashLooping,
    problem,
    ...(!nodeNames(pass).fresh.has(node) && { elsewhere: true }),
  };
}

function shortfallOf(pass: Pass, account: Account): Shortfall | undefined {
  const { workload, pods, ready, required, wanted, standbys, state } = account;
  if (ready >= required && !standbys) return undefined;
  const suspects = suspectsOf(pass, account);
  const absent = state === "moved" ? account.absent : 0;
  if (!suspects.length && !absent) return undefined;

  const { fresh, outdated } = nodeNames(pass);
  const { readyTimeout, failAfter } = pass.settings.health;
  // A successor may need what a terminating pod holds: its name, its disk, its quota or its leadership.
  const stoppedBy = Math.max(
    ...pods.map((pod) => pod.deletingAt ?? (pass.accounts.leaving.has(pod.uid) ? Infinity : 0)),
  );
  const isStopping = stoppedBy > pass.now;
  const refusal = absent && !isStopping ? refusalOf(pass, account) : undefined;
  // Pods that failed at the start may fail afterwards. A standby need not be ready, but must not crash.
  const tolerated = Math.max(0, Math.max(wanted, countOf(pods, isLive)) - required - standbys);
  const crashing = suspects.filter((pod) => pod.crashLooping && fresh.has(pod.node));
  if (ready >= required && crashing.length <= tolerated) return undefined;
  const failsElsewhere = countOf(pods, (pod) => pod.crashLooping && isLive(pod) && !fresh.has(pod.node)) > tolerated;
  const failing = Boolean(refusal?.lasting) || (crashing.length > tolerated && !failsElsewhere);
  const culprit = crashing[0] ?? suspects.toSorted((a, b) => b.createdAt - a.createdAt)[0];
  const found = { account, evidence: evidenceOf(pass, account, culprit, refusal), failing, failsElsewhere };
  if (!absent && suspects.every((pod) => pod.unschedulable) && isBelowSize(pass)) return { ...found, overdue: false };

  // Each pod that leaves an old node starts the time afresh, as a large workload is short throughout its move.
  const stage = `${workload} ${countOf(pods, (pod) => isLive(pod) && outdated.has(pod.node))}`;
  const since = isStopping ? Math.min(stoppedBy, pass.now + pass.drain.timeout) : pass.since(`short ${stage}`);
  const deadline = Math.min(since + readyTimeout, failing ? pass.since(`failing ${workload}`) + failAfter : Infinity);
  if (isStopping) pass.reached(since);
  return { ...found, deadline, overdue: pass.reached(deadline) };
}

/** Of the workloads that we have moved, and of those whose own new pods do not start on new nodes. */
export const shortfallsOf = memoized((pass: Pass): Shortfall[] => {
  const { accounts, view } = pass;
  const workloads = new Set<string>();
  for (const [workload, { state }] of accounts.ledger) if (state === "moved") workloads.add(workload);
  for (const pod of pass.record.rollout ? view.pods.by("starting", "yes") : []) {
    const workload = nodeNames(pass).fresh.has(pod.node) && workloadOf(pod);
    if (workload && accounts.ledger.get(workload)?.state === "unmoved") workloads.add(workload);
  }
  return [...workloads].flatMap((workload) => shortfallOf(pass, accounts.of(workload)) ?? []);
});

/** A pod of negative priority that crashes on a new node, while its workload runs well on other nodes. */
export const crashingFillerOf = memoized((pass: Pass): Evidence | undefined => {
  const { fresh } = nodeNames(pass);
  const pod = pass.view.pods.by("starting", "yes").find((pod) => {
    const workload = workloadOf(pod);
    if (!workload || !pod.crashLooping || !isPreemptible(pod) || !fresh.has(pod.node)) return false;
    const elsewhere = pass.view.pods.by("workload", workload).filter((it) => !fresh.has(it.node));
    return elsewhere.some(isServing) && !elsewhere.some((it) => it.crashLooping) && !servesOnNewNode(pass, workload);
  });
  return pod && { kind: "pod", pod: idOf(pod), node: pod.node ?? "", crashLooping: true };
});

export const movedAndShort = (pass: Pass) => shortfallsOf(pass).filter(({ account }) => account.state === "moved");

/** True once no workload is short. Until then, it reports a wait for them. */
export function awaitRecovery(pass: Pass, shortfalls: readonly Shortfall[]): boolean {
  for (const { evidence } of shortfalls.filter((it) => it.overdue)) pass.wait({ kind: "notBack", evidence }, "stuck");
  const coming = shortfalls
    .filter((it) => !it.overdue)
    .sort((a, b) => (a.deadline ?? Infinity) - (b.deadline ?? Infinity));
  const [first] = coming;
  if (first) {
    const workloads = coming.map(({ account }) => account.workload);
    const { evidence, deadline } = first;
    // The wait for the machine says whether anything can still be done about it.
    pass.wait({ kind: "verifying", workloads, evidence, deadline }, deadline === undefined ? "resting" : "working");
  }
  return !shortfalls.length;
}
