/** Health gates: is the new revision doing harm? */
import { SECOND } from "../spec/duration.js";
import { digest } from "../spec/revision.js";
import type { CheckName } from "./actions.js";
import { idOf, workloadOf } from "./cluster-view.js";
import { countOf, isStanding } from "./members.js";
import { memoized } from "./memo.js";
import { outageIn } from "./outage.js";
import type { Pass } from "./pass.js";
import { isBatch, isLive, isResident, isServing, tenantsOf } from "./pods.js";
import type { Evidence } from "./reasons.js";
import type { Retirement, Rollout } from "./record.js";
import { failGate } from "./steering.js";
import type { Node, Pod } from "./world.js";

const PROBE_EVERY = 10 * SECOND;
/** A controller makes a successor within moments. If none has come by then, the workload has shrunk. */
const SUCCESSOR_PATIENCE = 10 * SECOND;
/** At 6 characters each, this keeps the record under 50 KiB. */
const MOST_WATCHED = 5000;

const tagOf = (workload: string) => digest(workload, 6);
const podTag = memoized((pod: Pod) => tagOf(workloadOf(pod) ?? ""));

/** The workloads that these pods serve. */
const workloadsOf = (pods: Pod[]) => [...new Set(pods.flatMap((pod) => (!isBatch(pod) && workloadOf(pod)) || []))];

const newNodes = (pass: Pass) =>
  pass.members.flatMap((it) => (isStanding(it) && !pass.isOutdated(it) && it.node) || []);

export function healthyWorkloads(pass: Pass): string {
  const pods = pass.members.flatMap((member) => tenantsOf(pass.view, member.node));
  return workloadsOf(pods.filter(isServing))
    .filter((workload) => !pass.view.pods.by("workload", workload).some((pod) => pod.crashLooping))
    .slice(0, MOST_WATCHED)
    .map(tagOf)
    .join(" ");
}

export function readyCounts({ view }: Pass, node: Node | undefined) {
  const workloads = workloadsOf(tenantsOf(view, node).filter(isServing));
  return Object.fromEntries(workloads.map((it) => [it, countOf(view.pods.by("workload", it), isServing)]));
}

const checksOf = (pass: Pass) => (["http", "prometheus"] as const).filter((check) => pass.seen.sealed.checks[check]);

const probe = (pass: Pass, check: CheckName, occasion: string, repeatAfter?: number) =>
  pass.perform(`${check} ${occasion}`, { kind: "probe", check }, repeatAfter)?.result;

/** Notes which checks fail before anything has changed. False until all have answered. */
export function takeBaseline(pass: Pass, rollout: Rollout): boolean {
  const results = checksOf(pass).map((check) => ({ check, result: probe(pass, check, "baseline") }));
  if (results.some(({ result }) => !result)) return false;
  const failing = results.filter(({ result }) => !result?.passed);
  for (const { check, result } of failing) pass.tell({ kind: "checkExcused", check, detail: result?.detail ?? "" });
  rollout.excused = failing.map(({ check }) => check);
  return true;
}

/** Whether every check has passed since this occasion came up. */
export function checksPass(pass: Pass, occasion: string): boolean {
  const checks = checksOf(pass).filter((check) => !pass.record.rollout?.excused?.includes(check));
  const passed = checks.map((check) => {
    const last = pass.outcome("probe", `${check} ${occasion}`);
    return probe(pass, check, occasion, last?.state === "done" && !last.result.passed ? PROBE_EVERY : Infinity)?.passed;
  });
  return passed.every(Boolean);
}

/** Pods on new nodes that are not ready, of workloads that were healthy before and still are elsewhere. */
export function unreadyPods(pass: Pass, rollout: Rollout): Pod[] {
  const names = new Set<string | undefined>(newNodes(pass).map((node) => node.name));
  return pass.view.pods.by("starting", "yes").filter((pod) => {
    const workload = names.has(pod.node) && !isResident(pod) && !isBatch(pod) && workloadOf(pod);
    if (!workload || !rollout.watched.includes(podTag(pod))) return false;
    return !pass.view.pods.by("workload", workload).some((it) => it.crashLooping && isLive(it) && !names.has(it.node));
  });
}

/** Until moved pods have been seen to work on the new revision, an emptied node is kept, so that they can return. */
export function awaitsCanary(pass: Pass, { name, ready }: Retirement): boolean {
  const { rollout } = pass.record;
  if (!ready || !rollout || rollout.verified || !rollout.proven) return false;
  const patient = !pass.lasted(`emptied ${name}`, SUCCESSOR_PATIENCE);
  const suspects = new Set(unreadyPods(pass, rollout).map(workloadOf));
  const names = new Set<string | undefined>(newNodes(pass).map((node) => node.name));
  const workloads = Object.entries(ready).flatMap(([workload, before]) => {
    const pods = pass.view.pods.by("workload", workload);
    // One pod that works there speaks for its workload, whose others may still be moving off other nodes.
    if (pods.some((pod) => isServing(pod) && names.has(pod.node))) return [];
    const short = countOf(pods, isServing) < before && !pods.some((pod) => pod.unschedulable);
    return suspects.has(workload) || (short && patient) ? workload : [];
  });
  if (workloads.length) pass.wait({ kind: "verifying", workloads });
  if (workloads.length || !checksPass(pass, `canary ${name}`)) return true;
  const moved = (pod: Pod) => isServing(pod) && Object.hasOwn(ready, workloadOf(pod) ?? "");
  if (newNodes(pass).some((node) => tenantsOf(pass.view, node).some(moved))) rollout.verified = true;
  return false;
}

/** Fails the gate on lasting trouble. True while there is trouble that may yet pass, so that the rollout holds. */
export function watchHealth(pass: Pass, rollout: Rollout): boolean {
  const { failAfter, readyTimeout } = pass.settings.health;
  let troubled = false;
  const judge = (key: string, evidence: Evidence) => {
    troubled = true;
    if (pass.lasted(key, failAfter)) failGate(pass, evidence);
    else pass.wait({ kind: "suspect", evidence });
  };

  for (const member of pass.members) {
    const { node, machine } = member;
    if (!node || node.ready === "True" || !isStanding(member) || pass.isOutdated(member)) continue;
    // A preemption or a partition is not the revision's fault.
    if ((machine?.spot && node.ready === "Unknown") || outageIn(pass, member.zone)) continue;
    judge(`unhealthy ${node.uid}`, { kind: "node", node: node.name });
  }
  for (const pod of unreadyPods(pass, rollout)) {
    const evidence = { kind: "pod", pod: idOf(pod), node: pod.node ?? "", crashLooping: pod.crashLooping } as const;
    if (pass.lasted(`unready ${pod.uid}`, readyTimeout)) failGate(pass, evidence);
    else if (pod.crashLooping) judge(`unready ${pod.uid}`, evidence);
  }
  for (const check of checksOf(pass)) {
    const last = pass.outcome("probe", `${check} watch`);
    const result = probe(pass, check, "watch", PROBE_EVERY) ?? (last?.state === "running" ? last.before : undefined);
    if (result?.passed) rollout.excused = rollout.excused?.filter((it) => it !== check);
    else if (result && !rollout.excused?.includes(check))
      judge(`failing ${check}`, { kind: "check", check, detail: result.detail });
  }
  return troubled;
}
