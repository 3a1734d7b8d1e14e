/** What can be known to stop a drain before it starts. */
import { isForced } from "../model/node-commands.js";
import { SECOND } from "../../spec/duration.js";
import { matchesWildcard } from "../../spec/wildcard.js";
import { idOf, ownerIdOf, workloadOf } from "../model/cluster-view.js";
import { idleVolumesOn, lossOf } from "./local-data.js";
import { surgeAllowance } from "./surge-allowance.js";
import {
  type DrainContext,
  isExpendable,
  isProtected,
  isReplica,
  livePodsToDrain,
  localVolumesOf,
} from "../workloads/pod-classes.js";
import { isStarting, ordinalOf } from "../workloads/pods.js";
import type { DrainHold } from "../model/reasons.js";
import type { Pdb, Node, Pod } from "../model/cluster.js";

/** A budget can look shut for good in the moment between a pod and its successor. */
export const BLOCKED_FOR = 10 * SECOND;

/** It would refuse even if every pod that it covers were healthy. */
export const alwaysBlocks = ({ stale, failure, expected, desired }: Pdb) =>
  failure !== undefined || (!stale && expected > 0 && desired >= expected);

/** The pods that it lets go at a time while all of them are healthy, and at least one. */
export const disruptionsAtOnce = ({ expected, desired }: Pdb) => Math.max(1, expected - desired);

export const pdbHold = (kind: "budget" | "closedBudget" | "unhealthy", pod: Pod, pdb: Pdb, unready?: Pod): DrainHold =>
  pdb.failure === undefined
    ? {
        kind,
        pod: idOf(pod),
        budget: idOf(pdb),
        healthy: pdb.healthy,
        desired: pdb.desired,
        ...(unready && { unready: idOf(unready) }),
      }
    : { kind: "failedBudget", pod: idOf(pod), budget: idOf(pdb), message: pdb.failure };

export const isOperatorPdb = ({ drain }: DrainContext, pdb: Pdb) =>
  drain.operatorBudgets.some((pattern) => matchesWildcard(pattern, idOf(pdb)));

export type Pin = "constraint" | "localVolume" | "marked" | "bare" | "job";

/** What of the pod keeps its node from a removal that nobody has asked for, where any doubt counts. */
export function pinOf(context: DrainContext, pod: Pod): Pin | undefined {
  if (pod.placement.unsupported !== undefined) return "constraint";
  if (localVolumesOf(context.view, pod).length) return "localVolume";
  if (isExpendable(context, pod)) return undefined;
  if (pod.safeToEvict === false || isProtected(context, pod)) return "marked";
  if (!pod.owner) return "bare";
  return pod.runsToCompletion ? "job" : undefined;
}

export const isPinned = (context: DrainContext, pod: Pod) =>
  pinOf(context, pod) !== undefined || lossOf(context, pod) !== undefined;

export function twoPdbsOver({ view }: DrainContext, pod: Pod): DrainHold | undefined {
  const pdbs = pod.phase === "Pending" ? [] : view.pdbsOf(pod);
  return pdbs.length > 1 ? { kind: "twoBudgets", pod: idOf(pod), budgets: pdbs.map(idOf).sort() } : undefined;
}

export function refusedSuccessor(context: DrainContext, pod: Pod): DrainHold | undefined {
  const refusal = context.view.deploymentOf(pod)?.refusal;
  if (!refusal?.lasting || !pod.ready || !isReplica(context, pod)) return undefined;
  return { kind: "noSuccessor", pod: idOf(pod), message: refusal.message };
}

/** An OrderedReady StatefulSet does not replace a pod while one with a lower ordinal is not ready. */
export function unreadyPredecessorOf({ view }: DrainContext, pod: Pod): Pod | undefined {
  if (!pod.ready || pod.owner?.kind !== "StatefulSet" || !view.statefulSets.get(ownerIdOf(pod))?.ordered)
    return undefined;
  const siblings = view.pods.by("workload", workloadOf(pod) ?? "");
  return siblings.find((it) => isStarting(it) && ordinalOf(it.name) < ordinalOf(pod.name));
}

export function blockingPdbOver(context: DrainContext, pod: Pod): DrainHold | undefined {
  const [pdb] = pod.phase === "Pending" ? [] : context.view.pdbsOf(pod);
  if (!pdb || !alwaysBlocks(pdb) || isOperatorPdb(context, pdb)) return undefined;
  if (!pod.ready && (pdb.evictsUnhealthy || context.drain.deleteUnhealthyPods)) return undefined;
  // A ready successor gives the budget one healthy pod more than the Deployment has replicas.
  const opens = surgeAllowance(context, pod) > 0 && pdb.failure === undefined && pdb.desired <= pdb.expected;
  return opens ? undefined : pdbHold("closedBudget", pod, pdb);
}

export function blockerOf(context: DrainContext, pod: Pod): DrainHold | undefined {
  // A protected pod is never evicted, so nothing that would refuse its eviction matters.
  if (isProtected(context, pod)) return lossOf(context, pod);
  return (
    lossOf(context, pod) ?? twoPdbsOver(context, pod) ?? refusedSuccessor(context, pod) ?? blockingPdbOver(context, pod)
  );
}

export const blockersOn = (context: DrainContext, node: Node | undefined): DrainHold[] =>
  isForced(node)
    ? []
    : [
        ...livePodsToDrain(context, node).flatMap((pod) => blockerOf(context, pod) ?? []),
        ...idleVolumesOn(context, node),
      ];
