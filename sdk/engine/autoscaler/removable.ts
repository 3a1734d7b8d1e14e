/** Which nodes the autoscaler may let go, whatever its reason, and why the others stay. */
import { Annotation } from "../../spec/names.js";
import { blockerOf, pdbHold, type Pin, pinOf } from "../termination/blockers.js";
import { type ClusterView, idOf } from "../model/cluster-view.js";
import { mayScaleDown } from "../provisioning/scale-requests.js";
import { idleVolumesOn } from "../termination/local-data.js";
import { managedMetadataOf } from "../nodes/metadata.js";
import { holdOn } from "../model/node-commands.js";
import { isInitialized } from "../model/pool-member.js";
import type { DrainHold } from "../model/reasons.js";
import { type DrainContext, livePodsToDrain } from "../workloads/pod-classes.js";
import type { Node, Pod } from "../model/cluster.js";
import { sizeOf } from "./capacity.js";
import { drainContextOf, type GroupPool, isLeaving, isTarget, zoneOf } from "./group.js";

/** Why a node stays. */
export type Stay =
  | { kind: "fixedSize" | "notReady" | "scaleDownDisabled" | "onHold" | "poolBusy" | "poolMinimum" }
  | { kind: "pinned"; pod: string; pin: Pin }
  | { kind: "held"; hold: DrainHold }
  | { kind: "floor"; field: string }
  | { kind: "delay"; until: number }
  | { kind: "threshold" | "awaited" | "turn" | "swapping" | "worseRule" | "headroom" | "noSaving" };

/** `going` are the nodes of this pool that the same decision has already let go. */
export function isAboveMinimum(pool: GroupPool, node: Node, going: Node[] = []): boolean {
  if (pool.record.phase === "WaitingToDrain" && !isTarget(pool, node)) return true;
  const { minNodeCount = 0, totalMinNodeCount = 0 } = pool.spec.settings.autoscaling ?? {};
  const inZone = (pool.record.sizes[zoneOf(node)] ?? 0) - going.filter((it) => zoneOf(it) === zoneOf(node)).length;
  return inZone > minNodeCount && sizeOf(pool) - going.length > totalMinNodeCount;
}

/** What keeps the node, whichever pods it runs. */
export function whyNotRemovable(pool: GroupPool, node: Node): Stay | undefined {
  const isDisabled =
    node.annotations[Annotation.scaleDownDisabled] === "true" &&
    !managedMetadataOf(node).annotations.includes(Annotation.scaleDownDisabled);
  if (!pool.spec.settings.autoscaling) return { kind: "fixedSize" };
  if (!isInitialized(node) || node.ready !== "True" || isLeaving(pool, node)) return { kind: "notReady" };
  if (holdOn(node)) return { kind: "onHold" };
  if (isDisabled) return { kind: "scaleDownDisabled" };
  if (!mayScaleDown(pool.record, isTarget(pool, node))) return { kind: "poolBusy" };
  return isAboveMinimum(pool, node) ? undefined : { kind: "poolMinimum" };
}

export const isRemovable = (pool: GroupPool, node: Node) => !whyNotRemovable(pool, node);

function whyNotMovable(context: DrainContext, pod: Pod): Stay | undefined {
  const pin = pinOf(context, pod);
  if (pin) return { kind: "pinned", pod: idOf(pod), pin };
  const shut = context.view.pdbsOf(pod).find((budget) => budget.allowed <= 0);
  const hold = blockerOf(context, pod) ?? (shut && pdbHold("budget", pod, shut));
  return hold && { kind: "held", hold };
}

/** The pods that would have to move, unless one of them may not, or data would stay behind. */
export function movablePods(view: ClusterView, pool: GroupPool, node: Node): { pods: Pod[] } | Stay {
  const context = drainContextOf(view, pool);
  const [idle] = idleVolumesOn(context, node);
  if (idle) return { kind: "held", hold: idle };
  const pods = livePodsToDrain(context, node);
  const stays = pods.values().map((pod) => whyNotMovable(context, pod));
  return stays.find(Boolean) ?? { pods };
}
