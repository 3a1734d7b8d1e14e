/** The workloads that have fewer ready pods than they must have again: why, and how long that may last. */
import { SECOND } from "../../spec/duration.js";
import { type Account, splitWorkload } from "./accounts.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { countOf, isActive } from "../model/pool-member.js";
import { memoized } from "../model/memo.js";
import type { ReconcileContext } from "../context.js";
import { isPreemptible, localVolumesOf } from "./pod-classes.js";
import { isLive, isServing, isStarting, isTerminating, workloadPodsOn } from "./pods.js";
import type { Evidence } from "../model/reasons.js";
import type { Node, Pod, PodRefusal } from "../model/cluster.js";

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

export const nodeNames = memoized((context: ReconcileContext) => {
  const [fresh, outdated] = [new Set<string | undefined>(), new Set<string | undefined>()];
  for (const member of context.members) {
    if (member.node && context.isOutdated(member)) outdated.add(member.node.name);
    else if (member.node && isActive(member)) fresh.add(member.node.name);
  }
  return { fresh, outdated };
});

/** One pod that works on the new revision speaks for its workload, whose other pods may still be moving. */
export const servesOnNewNode = (context: ReconcileContext, workload: string) =>
  context.view.pods.by("workload", workload).some((pod) => isServing(pod) && nodeNames(context).fresh.has(pod.node));

/** `maxUnavailable` has let a node go before its replacement. */
const isBelowSize = (context: ReconcileContext) =>
  context.zones().some((zone) => countOf(context.inZone(zone), isActive) < (context.record.sizes[zone] ?? 0));

/** The pods that are not ready and that the work under way answers for. */
function suspectsOf(context: ReconcileContext, { pods, state }: Account): Pod[] {
  const { fresh, outdated } = nodeNames(context);
  const startedAt = context.record.rollout?.startedAt ?? -Infinity;
  return pods.filter(isStarting).filter((pod) => {
    if (state !== "moved") return fresh.has(pod.node);
    // The user has agreed to lose its volume, and it has no node until the claim is cleared.
    if (!pod.node && localVolumesOf(context.view, pod).length) return false;
    // One that has always been on an old node has yet to be moved, which may well mend it.
    return !outdated.has(pod.node) || pod.createdAt + SECOND > startedAt;
  });
}

function refusalOf(context: ReconcileContext, { workload, refusal }: Account): PodRefusal | undefined {
  const owner = splitWorkload(workload);
  // A Deployment shows a refusal in its own status.
  if (owner.kind === "Deployment" || !context.awaitDuration(`absent ${workload}`, EXPLAIN_AFTER)) return refusal;
  const last = context.trackOutcome("findRefusal", workload);
  // Without the Events, the message only lacks the reason.
  if (last?.state === "failed") return undefined;
  // A search reads every Event of the namespace, and successors are late mostly when the API server is busy already.
  const isSearching =
    context.outcomesOf("findRefusal").some(({ state }) => state === "running") ||
    context.actions.values().some(({ kind }) => kind === "findRefusal");
  if (isSearching) return last?.state === "done" ? last.result : last?.before;
  return context.latest(workload, { kind: "findRefusal", owner }, EXPLAIN_EVERY);
}

function evidenceOf(context: ReconcileContext, account: Account, pod: Pod | undefined, refusal?: PodRefusal): Evidence {
  const { workload, ready, required } = account;
  if (refusal || !pod) return { kind: "workload", workload, ready, required, refusal: refusal?.message };
  const { node = "", crashLooping, problem } = pod;
  return {
    kind: "pod",
    pod: idOf(pod),
    node,
    crashLooping,
    problem,
    ...(!nodeNames(context).fresh.has(node) && { elsewhere: true }),
  };
}

function shortfallOf(context: ReconcileContext, account: Account): Shortfall | undefined {
  const { workload, pods, ready, required, wanted, standbys, state } = account;
  if (ready >= required && !standbys) return undefined;
  const suspects = suspectsOf(context, account);
  const absent = state === "moved" ? account.absent : 0;
  if (!suspects.length && !absent) return undefined;

  const { fresh, outdated } = nodeNames(context);
  const { readyTimeout, failAfter } = context.settings.health;
  // A successor may need what a terminating pod holds: its name, its disk, its quota or its leadership.
  const stoppedBy = Math.max(
    ...pods.map((pod) => pod.deletingAt ?? (context.accounts.leaving.has(pod.uid) ? Infinity : 0)),
  );
  const isStopping = stoppedBy > context.now;
  const refusal = absent && !isStopping ? refusalOf(context, account) : undefined;
  // Pods that failed at the start may fail afterwards. A standby need not be ready, but must not crash.
  const tolerated = Math.max(0, Math.max(wanted, countOf(pods, isLive)) - required - standbys);
  const crashing = suspects.filter((pod) => pod.crashLooping && fresh.has(pod.node));
  if (ready >= required && crashing.length <= tolerated) return undefined;
  const failsElsewhere = countOf(pods, (pod) => pod.crashLooping && isLive(pod) && !fresh.has(pod.node)) > tolerated;
  const failing = Boolean(refusal?.lasting) || (crashing.length > tolerated && !failsElsewhere);
  const culprit = crashing[0] ?? suspects.toSorted((a, b) => b.createdAt - a.createdAt)[0];
  const found = { account, evidence: evidenceOf(context, account, culprit, refusal), failing, failsElsewhere };
  if (!absent && suspects.every((pod) => pod.unschedulable) && isBelowSize(context))
    return { ...found, overdue: false };

  // Each pod that leaves an old node starts the time afresh, as a large workload is short throughout its move.
  const stage = `${workload} ${countOf(pods, (pod) => isLive(pod) && outdated.has(pod.node))}`;
  const since = isStopping
    ? Math.min(stoppedBy, context.now + context.drain.timeout)
    : context.startTimer(`short ${stage}`);
  const deadline = Math.min(
    since + readyTimeout,
    failing ? context.startTimer(`failing ${workload}`) + failAfter : Infinity,
  );
  if (isStopping) context.awaitTime(since);
  return { ...found, deadline, overdue: context.awaitTime(deadline) };
}

/** Of the workloads that we have moved, and of those whose own new pods do not start on new nodes. */
export const shortfallsOf = memoized((context: ReconcileContext): Shortfall[] => {
  const { accounts, view } = context;
  const workloads = new Set<string>();
  for (const [workload, entry] of accounts.ledger)
    if (entry.state === "moved" && !accounts.isPlainlyWhole(workload, entry)) workloads.add(workload);
  for (const pod of context.record.rollout ? view.pods.by("starting", "yes") : []) {
    const workload = nodeNames(context).fresh.has(pod.node) && workloadOf(pod);
    if (workload && accounts.ledger.get(workload)?.state === "unmoved") workloads.add(workload);
  }
  return [...workloads].flatMap((workload) => shortfallOf(context, accounts.of(workload)) ?? []);
});

/** A pod of negative priority that crashes on a new node, while its workload runs well on other nodes. */
export const crashingFillerOf = memoized((context: ReconcileContext): Evidence | undefined => {
  const { fresh } = nodeNames(context);
  const pod = context.view.pods.by("starting", "yes").find((pod) => {
    const workload = workloadOf(pod);
    if (!workload || !pod.crashLooping || !isPreemptible(pod) || !fresh.has(pod.node)) return false;
    const elsewhere = context.view.pods.by("workload", workload).filter((it) => !fresh.has(it.node));
    return elsewhere.some(isServing) && !elsewhere.some((it) => it.crashLooping) && !servesOnNewNode(context, workload);
  });
  return pod && { kind: "pod", pod: idOf(pod), node: pod.node ?? "", crashLooping: true };
});

export const movedAndShort = (context: ReconcileContext) =>
  shortfallsOf(context).filter(({ account }) => account.state === "moved");

/** True once no workload is short. Until then, it reports a wait for them. */
export function awaitRecovery(context: ReconcileContext, shortfalls: readonly Shortfall[]): boolean {
  for (const { evidence } of shortfalls.filter((it) => it.overdue))
    context.wait({ kind: "notBack", evidence }, "stuck");
  const coming = shortfalls
    .filter((it) => !it.overdue)
    .sort((a, b) => (a.deadline ?? Infinity) - (b.deadline ?? Infinity));
  const [first] = coming;
  if (first) {
    const workloads = coming.map(({ account }) => account.workload);
    const { evidence, deadline } = first;
    // The wait for the machine says whether anything can still be done about it.
    context.wait({ kind: "verifying", workloads, evidence, deadline }, deadline === undefined ? "resting" : "working");
  }
  return !shortfalls.length;
}

/** The terminating pods on these nodes whose owners have yet to make the pods that will need a place. */
export function lackingSuccessors({ view, accounts }: ReconcileContext, nodes: readonly (Node | undefined)[]): Pod[] {
  const terminating = nodes.flatMap((node) => workloadPodsOn(view, node).filter(isTerminating));
  return terminating.filter((pod) => pod.owner && accounts.of(workloadOf(pod) ?? "").absent > 0);
}
