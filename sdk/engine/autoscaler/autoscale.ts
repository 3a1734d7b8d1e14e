/** One decision for one group. It only asks: each pool's disruption budget grants. */
import { SECOND } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { Effects } from "../effects.js";
import { isPinned } from "../termination/blockers.js";
import { UNBOUND } from "../model/cluster-view.js";
import { isBoundToNode, livePodsToDrain } from "../workloads/pod-classes.js";
import { isLive, isDaemonOrStatic } from "../workloads/pods.js";
import type { Node, Pod } from "../model/cluster.js";
import { Capacity, sizeOf } from "./capacity.js";
import { consolidate, type Release, trackUse } from "./consolidate.js";
import {
  type ClassRecord,
  DEFAULT_CLASS,
  drainContextOf,
  type Group,
  type GroupPool,
  type PoolTemplate,
} from "./group.js";
import { awaitLastMove, migrate } from "./migrate.js";
import { learn } from "./refusals.js";
import { type Placing, ScaleUp } from "./scale-up.js";
import { Tiers } from "./tiers.js";

/** A pod that the scheduler has not judged by then is held by something else, such as a scheduling gate. */
const SCHEDULED_WITHIN = 10 * SECOND;

export interface Request {
  kind: PoolTemplate;
  /** Nodes to add, by zone. */
  add?: Record<string, number>;
  /** Machines to let go, by provider ID, which unlike a node's marks nobody can edit. */
  release?: string[];
}

export interface Scaling {
  record: ClassRecord;
  requests: Request[];
  /** Created pools that are no longer needed. */
  empty: GroupPool[];
  marks: { node: Node; since: string | null }[];
  /** Of the pods that needed a place, or that a migration moves. */
  placings: Placing[];
  released: (Release & { why: "underused" | "migration" })[];
  /** Nodes are still coming or going. */
  busy: boolean;
  wakeAt: number;
}

function classOf({ placement }: Pod): string {
  const required = placement.nodeAffinity?.flat().find((it) => it.key === Label.computeClass && it.operator === "In");
  return placement.nodeSelector?.[Label.computeClass] ?? required?.values[0] ?? DEFAULT_CLASS;
}

export const waitingPods = ({ view, serves }: Pick<Group, "view" | "serves">) =>
  view.pods.by("node", UNBOUND).filter((pod) => isLive(pod) && !isDaemonOrStatic(pod) && serves(classOf(pod)));

/** Pods on a draining node need a place too, and get it before they are evicted. */
const displacedPods = ({ view, pools }: Group) =>
  pools.flatMap((pool) =>
    (pool.spec.deleting ? [] : pool.record.retirements).flatMap(({ providerId, cause }) => {
      const node = view.nodes.by("providerId", providerId).find((it) => it.ready === "True");
      const context = drainContextOf(view, pool);
      const pods = livePodsToDrain(context, node);
      // The pool is about to back out of this removal.
      if (cause === "unneeded" && pods.some((pod) => isPinned(context, pod))) return [];
      return pods.filter((pod) => pod.owner && !isBoundToNode(context, pod));
    }),
  );

const isShrinking = ({ record }: GroupPool) => record.retirements.some(({ cause }) => cause === "unneeded");

const isAtRest = ({ record }: GroupPool) => !record.launches.length && !record.retirements.length;

export function autoscale(observed: Group): Scaling {
  const group = { ...observed, record: structuredClone(observed.record) };
  const { record, pools, now } = group;
  const effects = new Effects(now, { outcomes: new Map(), timers: new Map() });
  const tiers = new Tiers(group);
  learn(group, tiers);
  for (const { until } of record.backoffs) effects.awaitTime(until);

  const waiting = waitingPods(group);
  const capacity = new Capacity(group);
  const placings = new ScaleUp(group, capacity, tiers).place([
    ...waiting.filter((pod) => pod.unschedulable),
    ...displacedPods(group),
  ]);
  const requests: Request[] = [...capacity.growth.values()];
  const { marks, due } = trackUse(group, effects);
  const released: Scaling["released"] = [];

  // Nothing is given up while a pod is about to land, as the room that it takes cannot be seen yet.
  const landing =
    placings.some((it) => it.node) ||
    waiting.some((pod) => !pod.unschedulable && !effects.awaitTime(pod.createdAt + SCHEDULED_WITHIN));
  const migration = landing ? undefined : migrate(group, tiers, effects);
  if (migration?.ready) {
    record.moves.push(now);
    released.push({ pool: migration.pool, node: migration.node, why: "migration" });
  } else if (migration) {
    requests.push(...migration.capacity.growth.values());
    placings.push(...migration.placings);
  } else if (!landing) {
    const open = capacity.nodes.filter((node) => !capacity.incoming.has(node));
    released.push(...consolidate(group, tiers, due, open).map((it) => ({ ...it, why: "underused" as const })));
  }
  for (const pool of pools) {
    const release = released.flatMap((it) => (it.pool === pool && it.node.providerId) || []);
    if (release.length) requests.push({ kind: pool, release });
  }

  const isEmpty = (pool: GroupPool) =>
    pool.origin && !pool.spec.deleting && !sizeOf(pool) && !pool.nodes.length && isAtRest(pool);
  const empty = pools.filter((pool) => isEmpty(pool) && !requests.some(({ kind }) => kind.pool === pool.pool));
  const busy =
    Boolean(requests.length || empty.length || migration) ||
    capacity.incoming.size > 0 ||
    pools.some(isShrinking) ||
    !awaitLastMove(group, effects);
  return { record, requests, empty, marks, placings, released, busy, wakeAt: effects.wakeAt };
}
