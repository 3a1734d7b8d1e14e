/** Serves the pods that need a node. It gathers a burst before it plans, and keeps to a plan while the machines boot. */
import { MINUTE, SECOND } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import type { Effects } from "../effects.js";
import { UNBOUND } from "../model/cluster-view.js";
import type { Placement, Pod } from "../model/cluster.js";
import { memoized } from "../model/memo.js";
import { CAUSES } from "../disruption/causes.js";
import { largestFirst } from "../scheduling/preference.js";
import { isPinned } from "../termination/blockers.js";
import { JUDGED_WITHIN } from "../termination/eviction-order.js";
import { isBoundToNode, livePodsToDrain } from "../workloads/pod-classes.js";
import { isDaemonOrStatic, isLive } from "../workloads/pods.js";
import { type Capacity, sizeOf } from "./capacity.js";
import { DEFAULT_CLASS, drainContextOf, type Group } from "./group.js";
import { Purchases } from "./purchases.js";
import type { Placing, ScaleUp } from "./scale-up.js";

/** A burst is cheaper to serve whole. It has ended once no new pod has come for `quiet`. */
const BURST = { quiet: 300, longest: 10 * SECOND };
/** A plan is kept while its machines boot, and then while the scheduler fills them, but no longer than this. */
const PLAN_KEPT = { booting: 3 * MINUTE, filling: 15 * SECOND };

/** What the runner remembers of a pod that the scheduler has found no node for. */
export interface PendingPod {
  seenAt: number;
  /** A decision has looked for a place for it. */
  decided?: boolean;
  /** It was given a place on a coming node, when that node's pool was to have this size. */
  plan?: { pool: string; size: number; until: number };
}

function classOf({ placement }: Pod): string {
  const required = placement.nodeAffinity?.flat().find((it) => it.key === Label.computeClass && it.operator === "In");
  return placement.nodeSelector?.[Label.computeClass] ?? required?.values[0] ?? DEFAULT_CLASS;
}

export const waitingPods = ({ view, serves }: Pick<Group, "view" | "serves">) =>
  view.pods.by("node", UNBOUND).filter((pod) => isLive(pod) && !isDaemonOrStatic(pod) && serves(classOf(pod)));

/** Pods on a draining node need a place too, and get it before they are evicted. */
const displacedPods = ({ view, pools }: Group, { isVoluntary }: { isVoluntary: boolean }) =>
  pools.flatMap((pool) =>
    (pool.spec.deleting ? [] : pool.record.retirements).flatMap(({ providerId, cause }) => {
      if (CAUSES[cause].voluntary !== isVoluntary) return [];
      const node = view.nodes.by("providerId", providerId).find((it) => it.ready === "True");
      const context = drainContextOf(view, pool);
      const pods = livePodsToDrain(context, node);
      // The pool is about to back out of this removal.
      if (isVoluntary && pods.some((pod) => isPinned(context, pod))) return [];
      return pods.filter((pod) => pod.owner && !isBoundToNode(context, pod));
    }),
  );

/**
 * The pods of a consolidation were found to fit. Packing them in another order may say otherwise, so a machine is
 * bought for them only once the drain has really come to a pod that has no room.
 */
function serveConsolidated(group: Group, capacity: Capacity, scaleUp: ScaleUp): Placing[] {
  const pods = displacedPods(group, { isVoluntary: true }).sort(largestFirst);
  const [next] = pods;
  const isStuck = next !== undefined && !capacity.packing.find(next, capacity.nodes, next.node);
  return isStuck ? scaleUp.place(capacity, pods) : scaleUp.fill(capacity, pods).placed;
}

const withoutDoubt = memoized((placement: Placement): Placement => ({ ...placement, unsupported: undefined }));

/**
 * A constraint that we cannot judge, such as another scheduler's, keeps a pod from being moved but not from getting a
 * node. `Purchases` stops if that node does not help. No machine type is known to bring the devices of a resource claim.
 */
function forGrowth(pod: Pod): Pod {
  const { unsupported } = pod.placement;
  return unsupported && unsupported !== "resourceClaims" ? { ...pod, placement: withoutDoubt(pod.placement) } : pod;
}

function awaitEndOfBurst(effects: Effects, seenAts: number[]): boolean {
  if (!seenAts.length) return true;
  const [first, last] = [seenAts.reduce((a, b) => Math.min(a, b)), seenAts.reduce((a, b) => Math.max(a, b))];
  return effects.awaitTime(Math.min(last + BURST.quiet, first + BURST.longest));
}

export interface Served {
  placings: Placing[];
  memory: Map<string, PendingPod>;
  /** Some pods have yet to be decided on. */
  isGathering: boolean;
}

/** `leaving` are more pods that must move, beside those of the nodes that are being drained. */
export function servePods(
  { group, capacity, scaleUp }: { group: Group; capacity: Capacity; scaleUp: ScaleUp },
  effects: Effects,
  remembered: ReadonlyMap<string, PendingPod>,
  leaving: Pod[],
): Served {
  const { now, pools, view } = group;
  const waiting = waitingPods(group).map(forGrowth);
  const unschedulable = waiting.filter((pod) => pod.unschedulable);
  const purchases = new Purchases(group, effects, unschedulable);
  const memory = new Map(unschedulable.map(({ uid }) => [uid, { seenAt: now, ...remembered.get(uid) }]));
  const stateOf = (pod: Pod): PendingPod => memory.get(pod.uid) ?? { seenAt: now, decided: true };
  const sizes = new Map(pools.map((pool) => [pool.pool, pool.stuck ? 0 : sizeOf(pool)]));
  // A refusal takes a machine off its pool's size, and the pods then need another at once.
  const keepToPlan = (pod: Pod) => {
    const { plan } = stateOf(pod);
    return plan !== undefined && (sizes.get(plan.pool) ?? 0) >= plan.size && !effects.awaitTime(plan.until);
  };

  // Packing these anew could leave some over that the first packing had room for, so nothing is bought for them yet.
  const planned = scaleUp.fill(capacity, unschedulable.filter(keepToPlan), { purchases });
  const isBooting = capacity.incoming.values().some(({ name }) => view.nodes.get(name)?.ready !== "True");
  const isFilling = !isBooting && planned.placed.length > 0 && !effects.awaitDuration("filling", PLAN_KEPT.filling);
  const leftOver = isBooting || isFilling ? [] : planned.left.flatMap(({ pods }) => pods);

  const fresh = unschedulable.filter((pod) => !stateOf(pod).decided);
  const seenAts = fresh.map((pod) => stateOf(pod).seenAt);
  const isGathering = !awaitEndOfBurst(effects, seenAts);
  const due = unschedulable.filter((pod) => !keepToPlan(pod) && (stateOf(pod).decided || !isGathering));
  const decided = scaleUp.place(
    capacity,
    [...leftOver, ...due, ...displacedPods(group, { isVoluntary: false }), ...leaving],
    { purchases },
  );
  for (const { pod, node, stop } of decided) {
    const pool = node && capacity.incoming.has(node) ? node.labels[Label.pool] : undefined;
    const size = (sizes.get(pool ?? "") ?? 0) + capacity.addedTo(pool ?? "");
    const plan = pool ? { pool, size, until: now + PLAN_KEPT.booting } : undefined;
    if (pod.unschedulable) memory.set(pod.uid, { ...stateOf(pod), decided: true, plan });
    if (stop?.kind === "checkingCapacity") effects.awaitTime(stop.until);
  }

  // Pods that are about to land hold their room, so that no consolidation counts on it.
  const unjudged = waiting.filter((pod) => !pod.unschedulable && !effects.awaitTime(pod.createdAt + JUDGED_WITHIN));
  const landing = scaleUp.fill(capacity, [...(isGathering ? fresh : []), ...unjudged], { purchases }).placed;
  const placings = [...planned.placed, ...decided, ...landing, ...serveConsolidated(group, capacity, scaleUp)];
  purchases.expectToLand(
    placings.flatMap(({ pod, node }) => (pod.unschedulable && node && !capacity.incoming.has(node) ? pod : [])),
  );
  purchases.store();
  return { placings, memory, isGathering };
}
