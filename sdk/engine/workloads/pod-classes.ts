/** What a drain does with a pod. It follows from how the pod behaves, unless one of `drain.rules` says otherwise. */
import { Label } from "../../spec/names.js";
import type { DrainRule } from "../../spec/safeguards.js";
import type { PoolSpec } from "../../spec/stored.js";
import { matchesWildcard } from "../../spec/wildcard.js";
import { type ClusterView, workloadOf } from "../model/cluster-view.js";
import { memoized } from "../model/memo.js";
import { isLive, isDaemonOrStatic, isServing, isStandby, workloadPodsOn } from "./pods.js";
import { labelOf } from "../scheduling/selector.js";
import type { Node, Placement, Pod, Selector } from "../model/cluster.js";

/** The cluster, and one pool's drain settings. */
export interface DrainContext {
  view: ClusterView;
  drain: PoolSpec["settings"]["drain"];
}

const matchesRule = (pod: Pod, { namespace = "*", matchLabels = {} }: DrainRule) =>
  matchesWildcard(namespace, pod.namespace) &&
  Object.entries(matchLabels).every(([key, value]) => labelOf(pod.labels, key) === value);

const ruleFinder = memoized((rules: DrainRule[]) =>
  memoized((pod: Pod) => rules.find((rule) => matchesRule(pod, rule))?.behavior),
);

export const ruleFor = ({ drain: { rules } }: DrainContext, pod: Pod) =>
  rules.length ? ruleFinder(rules)(pod) : undefined;

const namesOneNode = (term: Selector) =>
  term.some(
    ({ key, operator, values }) =>
      (key === Label.hostname || key === "metadata.name") && operator === "In" && values.length === 1,
  );

const selectsOneNode = ({ nodeSelector, nodeAffinity }: Placement) =>
  nodeSelector?.[Label.hostname] !== undefined || (nodeAffinity?.length === 1 && nodeAffinity.every(namesOneNode));

/** Its owner runs it for this node alone, so no successor will run elsewhere. */
export function isBoundToNode({ view }: DrainContext, pod: Pod): boolean {
  if (isDaemonOrStatic(pod)) return true;
  if (!pod.owner || pod.runsToCompletion || pod.claims.length) return false;
  if (selectsOneNode(pod.placement)) return true;
  // An operator that places several pods itself may well place the next one on another node.
  return Boolean(pod.assigned) && view.pods.by("workload", workloadOf(pod) ?? "").every((it) => it.node === pod.node);
}

/** The node waits until it ends. */
export function isProtected(context: DrainContext, pod: Pod): boolean {
  const rule = ruleFor(context, pod);
  return rule ? rule === "wait" : pod.runsToCompletion && pod.safeToEvict === false;
}

/** It only fills room that no other pod needs, as a placeholder or a best-effort worker does. */
export const isPreemptible = (pod: Pod) => pod.priority < 0;

/** The user has agreed to lose the pod itself, and what it keeps on its node. */
export function isExpendable(context: DrainContext, pod: Pod): boolean {
  const rule = ruleFor(context, pod);
  return rule ? rule !== "wait" : pod.safeToEvict === true;
}

export const localVolumesOf = (view: ClusterView, pod: Pod) => view.volumesOf(pod).filter((volume) => volume.local);

/** It is not evicted. A budget over a pod that is bound to its node still has to be asked, and its data still counts. */
export function goesWithNode(context: DrainContext, pod: Pod): boolean {
  const rule = ruleFor(context, pod);
  if (rule) return rule === "skip";
  const holdsData = pod.hostPaths !== undefined && !pod.safeToEvict;
  return isBoundToNode(context, pod) && !holdsData && !context.view.pdbsOf(pod).length;
}

/** It serves, and its owner replaces it on another node. These are the pods whose return we answer for. */
export function isReplica(context: DrainContext, pod: Pod): boolean {
  if (!pod.owner || pod.runsToCompletion || isPreemptible(pod) || isBoundToNode(context, pod)) return false;
  return (ruleFor(context, pod) ?? "evict") === "evict";
}

/** Its successor could run, and must have a node to run on. */
export function needsDestination(context: DrainContext, pod: Pod): boolean {
  // The successor of a released pod has been made already.
  if (!pod.owner || pod.released || pod.crashLooping || isPreemptible(pod) || isBoundToNode(context, pod)) return false;
  // No node can take a pod whose local volume is lost, until its claim is cleared.
  return !isProtected(context, pod) && !localVolumesOf(context.view, pod).length;
}

/** The pods that must leave before the node can go, those already leaving included. */
export const podsToDrain = (context: DrainContext, node: Node | undefined) =>
  workloadPodsOn(context.view, node).filter((pod) => !goesWithNode(context, pod));

export const livePodsToDrain = (context: DrainContext, node: Node | undefined) =>
  podsToDrain(context, node).filter(isLive);

export const isOccupied = (context: DrainContext, node: Node | undefined) =>
  workloadPodsOn(context.view, node).some((pod) => isLive(pod) && !goesWithNode(context, pod));

const workingReplicasOn = (context: DrainContext, node: Node | undefined) =>
  workloadPodsOn(context.view, node).filter((pod) => (isServing(pod) || isStandby(pod)) && isReplica(context, pod));

const workloadsOf = (pods: Pod[]) => [...new Set(pods.flatMap((pod) => workloadOf(pod) ?? []))];

/** The workloads that have a ready replica on the node, or a standby. */
export const workloadsOn = (context: DrainContext, node: Node | undefined) =>
  workloadsOf(workingReplicasOn(context, node));

/** Those of them whose successors would put a new node to the test. One that loses its local volume does not start. */
export const witnessesOn = (context: DrainContext, node: Node | undefined) =>
  workloadsOf(workingReplicasOn(context, node).filter((pod) => !localVolumesOf(context.view, pod).length));
