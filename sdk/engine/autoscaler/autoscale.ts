/** One decision for one group. It only asks: each pool's disruption budget grants. */
import { Effects } from "../effects.js";
import type { Node } from "../model/cluster.js";
import { Capacity, sizeOf } from "./capacity.js";
import { consolidate, type Survey } from "./consolidate.js";
import { expiringNodes, podsToRehouse, replacedNodes } from "./expiry.js";
import { fillFloors, floorsOf, headroomPieces, type Reserve } from "./floors.js";
import type { Group, GroupPool, PoolNode, PoolTemplate } from "./group.js";
import { awaitLastMove, migrate } from "./migrate.js";
import { learnFromNodes } from "./node-models.js";
import { type PendingPod, servePods } from "./pending.js";
import type { ClassRecord } from "./record.js";
import { learnFromRefusals } from "./refusals.js";
import type { Plan } from "./savings.js";
import { type Placing, ScaleUp } from "./scale-up.js";
import { Tiers } from "./tiers.js";

export interface Request {
  kind: PoolTemplate;
  /** Nodes to add, by zone. */
  add?: Record<string, number>;
  /** Machines to let go, by provider ID, which unlike a node's marks nobody can edit. */
  release?: string[];
}

/** A runner's short-term memory of a group. Losing it costs a restarted timer or a new plan, and never safety. */
export interface GroupMemory {
  timers: ReadonlyMap<string, number>;
  /** By UID. */
  pods: ReadonlyMap<string, PendingPod>;
  survey?: Survey;
}

export const NO_MEMORY: GroupMemory = { timers: new Map(), pods: new Map() };

export interface Scaling {
  record: ClassRecord;
  memory: GroupMemory;
  /** At most one for each pool. */
  requests: Request[];
  /** Created pools that are no longer needed. */
  empty: GroupPool[];
  marks: { node: Node; since: string | null }[];
  /** Of the pods that needed a place, or that a migration moves. */
  placings: Placing[];
  reserves: Reserve[];
  /** A swap that this decision has begun. */
  swap?: Plan;
  released: (PoolNode & { why: "consolidation" | "migration" | "expiry" })[];
  /** Nodes are still coming or going. */
  busy: boolean;
  wakeAt: number;
}

const isShrinking = ({ record }: GroupPool) => record.retirements.some(({ cause }) => cause === "unneeded");

const isEmpty = (pool: GroupPool) =>
  !sizeOf(pool) && !pool.nodes.length && !pool.record.launches.length && !pool.record.retirements.length;

function requestsFor({ growth }: Capacity, released: PoolNode[]): Request[] {
  const requests = new Map<string, Request>(growth);
  for (const [pool, nodes] of Map.groupBy(released, (it) => it.pool)) {
    const release = nodes.flatMap(({ node }) => node.providerId ?? []);
    requests.set(pool.pool, { ...requests.get(pool.pool), kind: pool, release });
  }
  return [...requests.values()];
}

export function autoscale(observed: Group, memory: GroupMemory): Scaling {
  const group = { ...observed, record: structuredClone(observed.record) };
  const { record, pools, now } = group;
  const effects = new Effects(now, { outcomes: new Map(), timers: memory.timers });
  const tiers = new Tiers(group);
  learnFromRefusals(group, tiers);
  learnFromNodes(group);
  for (const { until } of record.backoffs) effects.awaitTime(until);

  const expiring = expiringNodes(group, tiers, effects);
  const capacity = Capacity.of(group, expiring);
  const scaleUp = new ScaleUp(group, tiers);
  const rehoused = expiring.flatMap((it) => podsToRehouse(group, it));
  const served = servePods({ group, capacity, scaleUp }, effects, memory.pods, rehoused);
  const floors = floorsOf(group, tiers);
  const reserves = fillFloors(group, floors, capacity, scaleUp);
  // Headroom takes no room in `capacity`, as a consolidation may move it to other nodes.
  const spare = scaleUp.place(capacity.fork(), headroomPieces(group));
  const headroom = spare.flatMap(({ pod, node }) => (node && group.view.nodes.get(node.name) === node ? pod : []));
  for (const { offer } of spare) if (offer) capacity.add(offer);
  reserves.push(...spare.map((it) => ({ ...it, field: "headroom" })));

  const around = { group, tiers, scaleUp, capacity, floors, headroom };
  const replaced = replacedNodes(group, expiring, capacity, served.placings);
  const migration = record.swap || expiring.length ? undefined : migrate(around, effects);
  const awaited = new Set([...served.placings.flatMap(({ node }) => node ?? []), ...expiring.map(({ node }) => node)]);
  const isMoving = migration !== undefined || replaced.length > 0;
  const { marks, survey, ...plan } = consolidate(around, effects, { last: memory.survey, awaited, isMoving });
  const swap = plan.offers.length ? plan : undefined;
  const moved = migration?.ready ? [migration] : [];
  const purchased = migration?.ready ? [] : (migration?.placings ?? []);
  if (migration?.ready) record.moves.push(now);
  for (const offer of [...plan.offers, ...purchased.flatMap(({ offer }) => offer ?? [])]) capacity.add(offer);

  const released: Scaling["released"] = [
    ...replaced.map((it) => ({ ...it, why: "expiry" as const })),
    ...moved.map(({ pool, node }) => ({ pool, node, why: "migration" as const })),
    ...(swap ? [] : plan.going).map(({ pool, node }) => ({ pool, node, why: "consolidation" as const })),
  ];
  if (released.length && record.purchases?.some(({ open }) => open)) record.releasedAt = now;
  const requests = requestsFor(capacity, released);
  const empty = pools.filter((it) => it.origin && !it.spec.deleting && isEmpty(it) && !capacity.growth.has(it.pool));
  const busy =
    Boolean(requests.length || empty.length || migration || record.swap) ||
    served.isGathering ||
    capacity.incoming.size > 0 ||
    pools.some(isShrinking) ||
    !awaitLastMove(group, effects);
  return {
    record,
    memory: { timers: effects.timers, pods: served.memory, survey },
    requests,
    empty,
    marks,
    placings: [...served.placings, ...purchased],
    reserves,
    swap,
    released,
    busy,
    wakeAt: effects.wakeAt,
  };
}
