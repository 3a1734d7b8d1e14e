/** Moves pods to a better rule, one node at a time: the better nodes come first, and then the worse one goes. */
import { HOUR, MINUTE } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import type { Effects } from "../effects.js";
import { isStarting, workloadPodsOn } from "../workloads/pods.js";
import type { Node, Pod } from "../model/cluster.js";
import { floorBrokenBy } from "./floors.js";
import { type Group, type PoolNode, zoneOf } from "./group.js";
import { pausedUntil } from "./record.js";
import { isRemovable, movablePods } from "./removable.js";
import type { Surroundings } from "./savings.js";
import type { Placing } from "./scale-up.js";
import type { Offer } from "./tiers.js";

/** After the cloud takes machines back, the wait doubles with each round, so that flickering stock causes no churn. */
const COOLDOWN = { first: 30 * MINUTE, longest: 12 * HOUR };
const TRIES_PER_DECISION = 10;
/** A run does not wait for ever for a moved pod that never becomes ready. */
const RECOVERS_WITHIN = 15 * MINUTE;

export type Migration = PoolNode & { placings: Placing[]; ready: boolean };

/** True once the last move's pods have started. Until then, their budgets may hold up the next move. */
export function awaitLastMove({ record, pools, view }: Group, effects: Effects): boolean {
  const movedAt = record.moves.at(-1);
  if (movedAt === undefined) return true;
  const isAwaited = (pod: Pod) => isStarting(pod) && pod.createdAt >= movedAt && view.pdbsOf(pod).length > 0;
  const starting = pools.some(({ nodes }) => nodes.some((node) => workloadPodsOn(view, node).some(isAwaited)));
  return !starting || effects.awaitTime(movedAt + RECOVERS_WITHIN);
}

export function migrate(around: Surroundings, effects: Effects): Migration | undefined {
  const { group, tiers, scaleUp, floors } = around;
  const { pools, settings, record, view } = group;
  const { minNodeAge, nodesPerHour } = settings.migrationLimits;
  if (!settings.activeMigration.optimizeRulePriority || pools.some((pool) => pool.record.retirements.length))
    return undefined;
  const nextMoveAt = Math.max(pausedUntil(record.losses, COOLDOWN), (record.moves.at(-nodesPerHour) ?? 0) + HOUR);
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
      const movable = movablePods(view, it.pool, it.node);
      return "pods" in movable && movable.pods.length ? { ...it, ...movable } : [];
    });

  for (const { pool, node, rank, pods } of candidates.slice(0, TRIES_PER_DECISION)) {
    const capacity = around.capacity.fork();
    const arch = node.labels[Label.arch];
    const nodes = capacity.nodes.filter((it) => {
      const home = pools.find(({ pool }) => pool === it.labels[Label.pool]);
      // An image that runs here may not run on another architecture.
      return home && tiers.rankOf(home, zoneOf(it)) < rank && it.labels[Label.arch] === arch;
    });
    const accepts = ({ kind }: Offer) => !arch || kind.catalogue.archOf(kind.template.nodeConfig.machineType) === arch;
    const placings = scaleUp.place(capacity, pods, { nodes, before: rank, accepts });
    capacity.retire({ pool, node });
    if (placings.some((it) => !it.node) || floorBrokenBy(floors, around.capacity, capacity)) continue;
    return { pool, node, placings, ready: placings.every((it) => it.node && !capacity.incoming.has(it.node)) };
  }
  return undefined;
}
