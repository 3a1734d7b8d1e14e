/** Moves pods to a better rule, one node at a time: the better nodes come first, and then the worse one goes. */
import { HOUR, MINUTE } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import type { Effects } from "../effects.js";
import { isStarting, workloadPodsOn } from "../workloads/pods.js";
import type { Node, Pod } from "../model/cluster.js";
import { Capacity } from "./capacity.js";
import type { Release } from "./consolidate.js";
import { type Group, zoneOf } from "./group.js";
import { isRemovable, movablePods } from "./removable.js";
import { type Placing, ScaleUp } from "./scale-up.js";
import type { Tiers } from "./tiers.js";

/** After the cloud takes machines back, the wait doubles with each round, so that flickering stock causes no churn. */
const COOLDOWN = { first: 30 * MINUTE, longest: 12 * HOUR };
const TRIES_PER_DECISION = 10;
/** A run does not wait for ever for a moved pod that never becomes ready. */
const RECOVERS_WITHIN = 15 * MINUTE;

export type Migration = Release & { capacity: Capacity; placings: Placing[]; ready: boolean };

/** True once the last move's pods have started. Until then, their budgets may hold up the next move. */
export function awaitLastMove({ record, pools, view }: Group, effects: Effects): boolean {
  const movedAt = record.moves.at(-1);
  if (movedAt === undefined) return true;
  const isAwaited = (pod: Pod) => isStarting(pod) && pod.createdAt >= movedAt && view.pdbsOf(pod).length > 0;
  const starting = pools.some(({ nodes }) => nodes.some((node) => workloadPodsOn(view, node).some(isAwaited)));
  return !starting || effects.awaitTime(movedAt + RECOVERS_WITHIN);
}

export function migrate(group: Group, tiers: Tiers, effects: Effects): Migration | undefined {
  const { pools, settings, record, view } = group;
  const { minNodeAge, nodesPerHour } = settings.migrationLimits;
  if (!settings.activeMigration.optimizeRulePriority || pools.some((pool) => pool.record.retirements.length))
    return undefined;
  const { rounds = 0, at = 0 } = record.losses ?? {};
  const calmAt = rounds ? at + Math.min(COOLDOWN.first * 2 ** (rounds - 1), COOLDOWN.longest) : 0;
  const nextMoveAt = Math.max(calmAt, (record.moves.at(-nodesPerHour) ?? 0) + HOUR);
  // The damping is against flickering stock. Nodes from before a change of the rules move at once.
  const awaitTurn = ({ createdAt }: Node) =>
    createdAt < (record.rules?.at ?? 0) || effects.awaitTime(Math.max(nextMoveAt, createdAt + minNodeAge));

  const ranked = pools.flatMap((pool) =>
    pool.nodes.map((node) => ({ pool, node, rank: tiers.rankOf(pool, zoneOf(node)) })),
  );
  const candidates = ranked
    .filter(({ pool, node, rank }) => rank > 0 && isRemovable(pool, node) && awaitTurn(node))
    .sort((a, b) => b.rank - a.rank || a.node.createdAt - b.node.createdAt || (a.node.name < b.node.name ? -1 : 1))
    .flatMap((it) => {
      const pods = movablePods(view, it.pool, it.node);
      return pods?.length ? { ...it, pods } : [];
    });

  for (const { pool, node, rank, pods } of candidates.slice(0, TRIES_PER_DECISION)) {
    const capacity = new Capacity(group);
    const arch = node.labels[Label.arch];
    const nodes = capacity.nodes.filter((it) => {
      const home = pools.find(({ pool }) => pool === it.labels[Label.pool]);
      // An image that runs here may not run on another architecture.
      return home && tiers.rankOf(home, zoneOf(it)) < rank && it.labels[Label.arch] === arch;
    });
    const placings = new ScaleUp(group, capacity, tiers).place(pods, { nodes, before: rank, arch });
    if (placings.some((it) => !it.node)) continue;
    return {
      pool,
      node,
      capacity,
      placings,
      ready: placings.every((it) => it.node && !capacity.incoming.has(it.node)),
    };
  }
  return undefined;
}
