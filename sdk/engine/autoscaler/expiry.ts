/** `flexStart.nodeRecycling`: a node that is about to expire gets its replacement first, and is then drained. */
import { SECOND } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import type { Effects } from "../effects.js";
import type { Pod } from "../model/cluster.js";
import { isBoundToNode, livePodsToDrain } from "../workloads/pod-classes.js";
import type { Capacity } from "./capacity.js";
import { drainContextOf, type Group, isLeaving, type PoolNode, zoneOf } from "./group.js";
import { isRemovable, movablePods } from "./removable.js";
import type { Placing } from "./scale-up.js";
import type { Tiers } from "./tiers.js";

export function expiringNodes({ pools }: Group, tiers: Tiers, effects: Effects): PoolNode[] {
  if (!tiers.rules.some(({ rule }) => rule.flexStart?.nodeRecycling)) return [];
  return pools.flatMap((pool) => {
    const { maxRunDuration = LIMITS.longestWait } = pool.template.nodeConfig;
    return pool.nodes.flatMap((node) => {
      const lead = tiers.ruleOf(pool, zoneOf(node))?.rule.flexStart?.nodeRecycling?.leadTimeSeconds;
      if (!lead || isLeaving(pool, node)) return [];
      return effects.awaitTime(node.createdAt + maxRunDuration - lead * SECOND) ? { pool, node } : [];
    });
  });
}

/** A pod that may not be evicted is among them: its successor needs the room once the cloud has taken the node. */
export function podsToRehouse({ view }: Group, { pool, node }: PoolNode): Pod[] {
  const context = drainContextOf(view, pool);
  return livePodsToDrain(context, node).filter((pod) => pod.owner && !isBoundToNode(context, pod));
}

/** Those whose pods all have room on nodes that have joined. */
export function replacedNodes({ view }: Group, expiring: PoolNode[], capacity: Capacity, placings: Placing[]) {
  const unserved = placings.filter(({ node }) => !node || capacity.incoming.has(node));
  const awaited = new Set(unserved.map(({ pod }) => pod.node));
  return expiring.filter(
    ({ pool, node }) => !awaited.has(node.name) && isRemovable(pool, node) && "pods" in movablePods(view, pool, node),
  );
}
