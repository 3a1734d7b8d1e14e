/** What can be known to stop a drain before it starts. */
import { SECOND } from "../spec/duration.js";
import type { PoolSpec } from "../spec/stored.js";
import { type ClusterView, idOf } from "./cluster-view.js";
import { matchesAny } from "./fit-node.js";
import { isBatch, isLive, isResident, tenantsOf } from "./pods.js";
import type { Hold } from "./reasons.js";
import type { Budget, Node, Pod, Volume } from "./world.js";

type Drain = PoolSpec["settings"]["drain"];

/** A budget can look shut for good in the moment between a pod and its successor. */
export const BLOCKED_FOR = 10 * SECOND;

/** It would refuse even if every pod that it covers were healthy. */
export const neverOpens = ({ stale, expected, desired }: Budget) => !stale && expected > 0 && desired >= expected;

export const budgetHold = (kind: "budget" | "closedBudget" | "unhealthy", pod: Pod, budget: Budget): Hold => ({
  kind,
  pod: idOf(pod),
  budget: idOf(budget),
  healthy: budget.healthy,
  desired: budget.desired,
});

/** Evicting it would destroy something that nothing brings back. `safe-to-evict: "true"` is the owner's consent. */
export function lossOf(view: ClusterView, pod: Pod): Hold | undefined {
  if (pod.safeToEvict) return undefined;
  const volumes = view.volumesOf(pod).filter((volume) => volume.local);
  if (volumes.length) return { kind: "localVolume", pod: idOf(pod), volumes: volumes.map((volume) => volume.name) };
  return pod.owner ? undefined : { kind: "bare", pod: idOf(pod) };
}

/** Local volumes on the node that no pod there speaks for, as when a StatefulSet is scaled down or a Job has ended. */
export function idleVolumesOn(view: ClusterView, node: Node | undefined): Hold[] {
  if (!node) return [];
  const isSpokenFor = ({ claim }: Volume) =>
    view.pods.by("namespace", claim.slice(0, claim.indexOf("/"))).some((pod) => {
      const here = pod.node === node.name;
      if (pod.claims.some((name) => idOf({ namespace: pod.namespace, name }) === claim))
        return pod.safeToEvict || (here && (isLive(pod) || isResident(pod)));
      // A generic ephemeral volume is named after its pod, and ends with it.
      return here && claim.startsWith(`${idOf(pod)}-`);
    });
  return view.volumes
    .by("local", "yes")
    .filter((volume) => matchesAny(volume.nodeAffinity, node) && !isSpokenFor(volume))
    .map(({ claim }) => ({ kind: "idleVolume", pod: claim }));
}

/** The local volumes that would be lost with the node's machine, whether or not their pods run. */
export const localDataOn = (view: ClusterView, node: Node | undefined): Hold[] => [
  ...tenantsOf(view, node)
    .flatMap((pod) => (isLive(pod) && lossOf(view, pod)) || [])
    .filter(({ kind }) => kind === "localVolume"),
  ...idleVolumesOn(view, node),
];

/** It keeps its node from a removal that nobody has asked for, where any doubt counts. */
export function isPinned(view: ClusterView, pod: Pod): boolean {
  if (pod.safeToEvict === false || pod.placement.unsupported !== undefined) return true;
  if (view.volumesOf(pod).some((volume) => volume.local)) return true;
  return !pod.safeToEvict && (!pod.owner || pod.scratch || isBatch(pod));
}

/** The Deployment, if a second copy of this pod may run beside it for a moment. */
export function surgeable(view: ClusterView, drain: Drain, pod: Pod) {
  if (!drain.surgeSingleReplicas || pod.owner?.kind !== "Deployment") return undefined;
  const deployment = view.deployments.get(idOf({ namespace: pod.namespace, name: pod.owner.name }));
  const safe = !deployment?.recreates && !view.volumesOf(pod).some((volume) => volume.exclusive);
  return safe ? deployment : undefined;
}

export function blockerOf(view: ClusterView, drain: Drain, pod: Pod): Hold | undefined {
  const loss = lossOf(view, pod);
  if (loss || pod.phase === "Pending") return loss;
  const [budget, ...others] = view.budgetsOf(pod);
  if (!budget) return undefined;
  if (others.length) return { kind: "twoBudgets", pod: idOf(pod), budgets: [budget, ...others].map(idOf).sort() };
  if (!neverOpens(budget) || drain.operatorBudgets.includes(idOf(budget))) return undefined;
  if (!pod.ready && (budget.evictsUnhealthy || drain.deleteUnhealthyPods)) return undefined;
  return surgeable(view, drain, pod)?.replicas === 1 ? undefined : budgetHold("closedBudget", pod, budget);
}

export const blockersOn = (view: ClusterView, drain: Drain, node: Node | undefined): Hold[] => [
  ...tenantsOf(view, node).flatMap((pod) => (isLive(pod) && blockerOf(view, drain, pod)) || []),
  ...idleVolumesOn(view, node),
];
