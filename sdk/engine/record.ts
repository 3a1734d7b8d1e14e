/** What a runner must remember, because it cannot be observed. The lease holder keeps it in the pool's status. */
import { type Overrides, type PoolSpec, RECORD_FORMAT } from "../spec/stored.js";
import type { Reason } from "./reasons.js";
import type { Failure } from "./world.js";

export type Phase =
  | "Creating"
  | "Ready"
  | "Surging"
  | "CreatingGreen"
  | "CordoningBlue"
  | "WaitingToDrain"
  | "DrainingBlue"
  | "Soaking"
  | "DeletingBlue"
  | "Converging"
  | "RollingBack"
  | "RolledBack"
  | "Deleting";

export type StrategyName = "surge" | "blue-green" | "autoscaled blue-green" | "short-lived";

/** One way to get a machine. Rule 0 is the pool's `nodeConfig`, and the fallback rules follow. */
export interface Choice {
  rule: number;
  /** Its place among the rule's choices. */
  rank: number;
  overrides: Overrides;
}

/** A machine from the decision to create it until its node has proved itself. */
export interface Launch {
  name: string;
  zone: string;
  revision: string;
  askedAt: number;
  /** Absent for a machine that was found rather than asked for. */
  request?: { id: string; choice: Choice };
  /** Set once the machine exists. */
  made?: { id: string; providerId: string };
  /** When it was first seen running, which starts the join timeout. */
  runningAt?: number;
}

export type Cause = "upgrade" | "rollback" | "recycle" | "resize" | "unneeded" | "reclaim" | "lost" | "deletion";

/** A machine from the decision to remove it until its Node is gone. */
export interface Retirement {
  name: string;
  zone: string;
  id: string;
  providerId: string;
  cause: Cause;
  startedAt: number;
  /** When `drain.onTimeout` applies. It moves back by any time without a runner. */
  deadline: number;
  /** `drain-only` ends with an empty node, and `deleting` cannot be undone. */
  stage: "drain-only" | "draining" | "deleting";
  /** The machine has gone, and only its Node is left. */
  gone?: true;
  /** For the canary: its workloads that have yet to be seen running on the new revision. */
  unproven?: string[];
}

export interface Rollout {
  strategy: StrategyName;
  /** The last healthy revision, which a rollback returns to. */
  from: string;
  startedAt: number;
  /** Machines to replace. */
  total: number;
  /** The checks that come before the first purchase have passed. */
  begun?: true;
  /** The ledger holds how each workload of the pool stood at the start. */
  accountsOpened?: true;
  /** A new node has been admitted. */
  proven?: true;
  /** Moved pods have become ready on new nodes. */
  verified?: true;
  /** The cloud has refused a machine. */
  refused?: true;
  /** Checks that failed at the start, and have not passed since. */
  excused?: string[];
  /** Machines whose drain timed out, and that stay. The first few have their reason. */
  skipped: { name: string; reason?: Reason }[];
  /** Blue-green drains blue in the order of names, up to and including `through`. */
  batch?: { number: number; through: string };
  /** The end of the current soak or wait. */
  until?: number;
  /** Soak time granted so far. */
  soaked?: number;
}

export const isSkipped = (rollout: Rollout, { name }: { name: string }) =>
  rollout.skipped.some((it) => it.name === name);

/** More reasons than these are never shown, and thousands would not fit in the record. */
const SKIP_REASONS_KEPT = 3;

export function skip({ skipped }: Rollout, name: string, reason: Reason) {
  skipped.push(skipped.length < SKIP_REASONS_KEPT ? { name, reason } : { name });
}

export interface Backoff {
  /** What it covers. */
  key: string;
  zone: string;
  machineType: string;
  rule: number;
  failure: Failure;
  failures: number;
  at: number;
  until: number;
}

/** An operator's decision stands until an operator ends it. The others end with the next `pulumi up`. */
export type Stop = { by: "operator"; frozen?: true } | { by: "gate" | "drain"; reason: Reason };

/** After `pause`, nothing is evicted or deleted. After `cancel`, the nodes that have started still finish. */
export const isFrozen = ({ halt }: PoolRecord) => halt?.by === "operator" && halt.frozen === true;

export interface PoolRecord {
  format: number;
  phase: Phase;
  /** The revision that the pool is moving to. It is the spec's, except after a rollback. */
  target: string;
  rollout?: Rollout;
  /** The ledger of the workloads that the pool is moving. See `ledger.ts`. */
  workloads?: string;
  halt?: Stop;
  rolledBack?: Stop & { revision: string };
  /** The size that each zone's budget is measured from. It shrinks only once the new capacity is there. */
  sizes: Record<string, number>;
  launches: Launch[];
  /** The label keys and taints that the launches' nodes may register with, and that the pool may since have dropped. */
  registered?: { labels: string[]; taints: string[] };
  retirements: Retirement[];
  /** Machines whose join tokens are still to be revoked. */
  tokens?: string[];
  backoffs: Backoff[];
  /** Rounds of machines in a row that never joined. */
  joinFailures?: { rounds: number; at: number };
  /** The node whose recycle is next or under way. While `started`, this pool has the cluster's one turn. */
  recycling?: { name: string; zone: string; claimed?: true; started?: true };
  /** The last time that a runner was known to be present. */
  attendedAt: number;
  /** The last command and the last attempt of the spec that were taken up. */
  command: number;
  attempt: number;
  /** The autoscaler's last request that was taken up. */
  demand?: number;
  /** When the cloud last took a Spot machine back. */
  lostAt?: number;
  /** A command that the phase had outrun by the time that it was taken up. */
  refused?: { id: number; reason: Reason };
}

export const newRecord = ({ revision: target, command }: PoolSpec, now: number): PoolRecord => ({
  format: RECORD_FORMAT,
  phase: "Creating",
  target,
  sizes: {},
  launches: [],
  retirements: [],
  backoffs: [],
  attendedAt: now,
  // A command that is older than the record has had its turn.
  command: command?.id ?? 0,
  attempt: 0,
});

/** The revisions whose templates the pool may still need. */
export const revisionsIn = ({ target, rollout, launches }: PoolRecord) =>
  new Set([target, ...(rollout ? [rollout.from] : []), ...launches.map((launch) => launch.revision)]);
