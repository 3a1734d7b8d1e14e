/** Which nodes the autoscaler may let go, whatever its reason. */
import { Annotation } from "../../spec/names.js";
import { blockerOf, isPinned } from "../termination/blockers.js";
import type { ClusterView } from "../model/cluster-view.js";
import { mayScaleDown } from "../provisioning/scale-requests.js";
import { idleVolumesOn } from "../termination/local-data.js";
import { managedMetadataOf } from "../nodes/metadata.js";
import { isInitialized } from "../model/pool-member.js";
import { type DrainContext, livePodsToDrain } from "../workloads/pod-classes.js";
import type { Node, Pod } from "../model/cluster.js";
import { sizeOf } from "./capacity.js";
import { drainContextOf, type GroupPool, isLeaving, isTarget, zoneOf } from "./group.js";

/** `going` are the nodes of this pool that the same decision has already let go. */
export function isAboveMinimum(pool: GroupPool, node: Node, going: Node[] = []): boolean {
  if (pool.record.phase === "WaitingToDrain" && !isTarget(pool, node)) return true;
  const { minNodeCount = 0, totalMinNodeCount = 0 } = pool.spec.settings.autoscaling ?? {};
  const inZone = (pool.record.sizes[zoneOf(node)] ?? 0) - going.filter((it) => zoneOf(it) === zoneOf(node)).length;
  return inZone > minNodeCount && sizeOf(pool) - going.length > totalMinNodeCount;
}

export function isRemovable(pool: GroupPool, node: Node): boolean {
  const pinned =
    node.annotations[Annotation.scaleDownDisabled] === "true" &&
    !managedMetadataOf(node).annotations.includes(Annotation.scaleDownDisabled);
  const standing = isInitialized(node) && node.ready === "True" && !isLeaving(pool, node);
  return (
    Boolean(pool.spec.settings.autoscaling) &&
    standing &&
    !pinned &&
    mayScaleDown(pool.record, isTarget(pool, node)) &&
    isAboveMinimum(pool, node)
  );
}

function isMovable(context: DrainContext, pod: Pod): boolean {
  if (isPinned(context, pod) || blockerOf(context, pod)) return false;
  return context.view.pdbsOf(pod).every((budget) => budget.allowed > 0);
}

/** The pods that would have to move, or undefined if one of them may not, or if data would stay behind. */
export function movablePods(view: ClusterView, pool: GroupPool, node: Node): Pod[] | undefined {
  const context = drainContextOf(view, pool);
  if (idleVolumesOn(context, node).length) return undefined;
  const pods = livePodsToDrain(context, node);
  return pods.every((pod) => isMovable(context, pod)) ? pods : undefined;
}
