/** What the autoscaler must remember of a group. A class keeps it in its status. */
import { z } from "zod";
import { FORMAT } from "../../spec/stored.js";
import { backoff } from "../model/pool-record.js";

/** In Unix milliseconds. */
const time = z.number();
const resources = z.record(z.string(), z.number());
const setbacks = z.object({ rounds: z.int(), at: time });
export type Setbacks = z.output<typeof setbacks>;

/** What the newest real node of a pool was like. It outlasts the node and the pool. */
const nodeModel = z.object({
  pool: z.string(),
  revision: z.string(),
  version: z.string(),
  machineType: z.string(),
  /** When that node was created. */
  createdAt: time,
  labels: z.record(z.string(), z.string()),
  /** Those that the cloud or an agent has put on it for good. */
  taints: z.array(
    z.object({ key: z.string(), value: z.string(), effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]) }),
  ),
  /** Less what its static pods request. */
  allocatable: resources,
});
export type NodeModel = z.output<typeof nodeModel>;

/** The machines that were bought for one workload's pods, and whether they helped. */
const purchase = z.object({
  /** A digest of the workload and of its pods' constraints. */
  key: z.string(),
  changedAt: time,
  /** The purchase that has yet to be judged. */
  open: z.object({ at: time, pools: z.array(z.string()) }).optional(),
  /** Purchases in a row that helped no pod, and the pools that they grew. */
  misses: setbacks.extend({ pools: z.array(z.string()) }).optional(),
  /** The scheduler has refused these pods every node that was there at this time. */
  refusedAt: time.optional(),
});
export type Purchase = z.output<typeof purchase>;

export const classRecord = z.object({
  format: z.literal(FORMAT),
  /** The pools' refusals, which must outlive the pools. */
  backoffs: z.array(backoff),
  /** When nodes were let go for better ones, within the last hour. */
  moves: z.array(time),
  /** Rounds of machines that the cloud took back. */
  losses: setbacks.optional(),
  /** The digest of the rules, and when they last changed. */
  rules: z.object({ digest: z.string(), at: time }).optional(),
  attempt: z.int(),
  models: z.array(nodeModel).optional(),
  /** By DaemonSet: what its template requests, and what its pods did once they were admitted, where those differ. */
  daemonSets: z.record(z.string(), z.object({ template: resources, admitted: resources })).optional(),
  purchases: z.array(purchase).optional(),
  /** When a node was last let go while a purchase had yet to be judged. */
  releasedAt: time.optional(),
  /** The provider IDs of the nodes that go once these pools' cheaper nodes have joined. */
  swap: z.object({ nodes: z.array(z.string()), pools: z.array(z.string()), since: time }).optional(),
  /** Swaps in a row that could not be finished. */
  failedSwaps: setbacks.optional(),
});
export type ClassRecord = z.output<typeof classRecord>;

export const NEW_CLASS_RECORD: ClassRecord = { format: FORMAT, backoffs: [], moves: [], attempt: 0 };

/** The end of a pause that doubles with each setback. */
export const pausedUntil = (given: Setbacks | undefined, pause: { first: number; longest: number }) =>
  given ? given.at + Math.min(pause.first * 2 ** (given.rounds - 1), pause.longest) : 0;
