/** Lets go of nodes that have been underused for long enough, where their pods provably fit elsewhere. */
import { MINUTE } from "../../spec/duration.js";
import { Annotation, GPU_RESOURCE } from "../../spec/names.js";
import type { Effects } from "../effects.js";
import { Packing } from "../scheduling/fit.js";
import { isLive, workloadPodsOn } from "../workloads/pods.js";
import { scaleDownOrder } from "../disruption/scale-down-order.js";
import type { Node } from "../model/cluster.js";
import { type Group, type GroupPool, zoneOf } from "./group.js";
import { isAboveMinimum, isRemovable, movablePods } from "./removable.js";
import type { Tiers } from "./tiers.js";

/** Each try packs a node's pods into the whole cluster. */
const TRIES_PER_DECISION = 30;

export interface Release {
  pool: GroupPool;
  node: Node;
}

function isUnderused({ view, settings }: Group, node: Node): boolean {
  const pods = workloadPodsOn(view, node).filter(isLive);
  const { consolidationThreshold, gpuConsolidationThreshold } = settings.autoscalingPolicy;
  const isBelow = (name: string, percent: number) =>
    100 * pods.reduce((sum, pod) => sum + (pod.placement.requests[name] ?? 0), 0) <
    percent * (node.allocatable[name] ?? 0);
  if (!pods.length) return true;
  if (node.allocatable[GPU_RESOURCE]) return isBelow(GPU_RESOURCE, gpuConsolidationThreshold || 100);
  return isBelow("cpu", consolidationThreshold) && isBelow("memory", consolidationThreshold);
}

/** Since when a node has been underused is on the node, so that it outlasts the runner. */
export function trackUse(group: Group, effects: Effects) {
  const delay = group.settings.autoscalingPolicy.consolidationDelayMinutes * MINUTE;
  const marks: { node: Node; since: string | null }[] = [];
  const due: Release[] = [];
  for (const pool of group.pools) {
    for (const node of pool.nodes) {
      const since = Date.parse(node.annotations[Annotation.underusedSince] ?? "");
      const underused = isRemovable(pool, node) && isUnderused(group, node);
      const isMarked = !Number.isNaN(since);
      if (underused && !isMarked) marks.push({ node, since: new Date(group.now).toISOString() });
      else if (!underused && isMarked) marks.push({ node, since: null });
      else if (underused && effects.awaitTime(since + delay)) due.push({ pool, node });
    }
  }
  return { marks, due };
}

/** Empty nodes go together. One that has pods goes alone, and only while no other is leaving. */
export function consolidate(group: Group, tiers: Tiers, due: Release[], open: Node[]): Release[] {
  const { view, pools, settings } = group;
  const ordered = scaleDownOrder(due.map((it) => ({ ...it, name: it.node.name }))).map(({ member }) => member);
  const going: Release[] = [];
  for (const { pool, node } of ordered) {
    const fromPool = going.flatMap((it) => (it.pool === pool ? it.node : []));
    const hasTurn = fromPool.length + pool.record.retirements.length < pool.spec.settings.upgradeSettings.maxParallel;
    if (hasTurn && isAboveMinimum(pool, node, fromPool) && movablePods(view, pool, node)?.length === 0)
      going.push({ pool, node });
  }
  if (going.length || pools.some((pool) => pool.record.retirements.length)) return going;

  const ranks = new Map(
    pools.flatMap((pool) => pool.nodes.map((node) => [node, tiers.rankOf(pool, zoneOf(node))] as const)),
  );
  const movable = ordered.flatMap(({ pool, node }) => {
    const pods = movablePods(view, pool, node);
    return pods ? { pool, node, pods } : [];
  });
  // Starting elsewhere each minute gives every node its try.
  const first =
    movable.length > TRIES_PER_DECISION ? (Math.floor(group.now / MINUTE) * TRIES_PER_DECISION) % movable.length : 0;
  const chosen = movable.slice(first, first + TRIES_PER_DECISION).find(({ node, pods }) => {
    // Migration would only bring back a pod that went to a worse node.
    const worst = settings.activeMigration.optimizeRulePriority ? (ranks.get(node) ?? 0) : Infinity;
    const others = open.filter((it) => it !== node && (ranks.get(it) ?? 0) <= worst);
    const packing = new Packing(view);
    return pods.every((pod) => {
      const home = packing.find(pod, others);
      if (home) packing.place(pod, home);
      return home;
    });
  });
  return chosen ? [chosen] : [];
}
