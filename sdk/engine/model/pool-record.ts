/** What a runner must remember, because it cannot be observed. The lease holder keeps it in the pool's status. */
import { z } from "zod";
import { HOOK_POINTS } from "../../spec/hooks.js";
import { type Overrides, type PoolSpec, RECORD_FORMAT } from "../../spec/stored.js";
import type { Node } from "./cluster.js";
import { holdOn, isForced } from "./node-commands.js";
import type { Reason } from "./reasons.js";

export const PHASES = [
  "Creating",
  "Ready",
  "Surging",
  "CreatingGreen",
  "CordoningBlue",
  "WaitingToDrain",
  "DrainingBlue",
  "Soaking",
  "DeletingBlue",
  "Converging",
  "RollingBack",
  "RolledBack",
  "Deleting",
] as const;
export type Phase = (typeof PHASES)[number];

const strategyName = z.enum(["surge", "blue-green", "autoscaled blue-green", "short-lived"]);
export type StrategyName = z.output<typeof strategyName>;

const cause = z.enum(["upgrade", "rollback", "recycle", "resize", "unneeded", "reclaim", "lost", "deletion"]);
export type Cause = z.output<typeof cause>;

/** In Unix milliseconds. */
const time = z.number();
const flag = z.literal(true).optional();
const names = z.array(z.string());
/** A stored reason is only ever shown, so no decision depends on its fields. */
const reason: z.ZodType<Reason> = z.custom<Reason>((value) => z.object({ kind: z.string() }).safeParse(value).success);

/** One way to get a machine. */
const choice = z.object({
  /** Rule 0 is the pool's `nodeConfig`, and the fallback rules follow. */
  rule: z.int(),
  /** Its place among the rule's choices. */
  rank: z.int(),
  overrides: z.record(z.string(), z.unknown()).transform((fields): Overrides => fields),
});
export type Offering = z.output<typeof choice>;

/** How far one node's hooks of one kind have come. */
const hookProgress = z.object({
  passed: z.int(),
  /** Tells one try of the next hook from another, so that a later runner finds the same Job. */
  triedAt: time.optional(),
  /** Why that try has failed. Only a person starts another. */
  failure: z.string().optional(),
});
const hooks = z.partialRecord(z.enum(HOOK_POINTS), hookProgress).optional();

/** The name that kubectl knows, where it is not the machine's own. */
const nodeName = z.string().optional();

/** A machine from the decision to create it until its node has proved itself. */
const launch = z.object({
  name: z.string(),
  zone: z.string(),
  revision: z.string(),
  askedAt: time,
  /** Absent for a machine that was found rather than asked for. */
  request: z.object({ id: z.string(), choice }).optional(),
  /** Set once the machine exists. */
  made: z.object({ id: z.string(), providerId: z.string(), nodeName }).optional(),
  /** When it was first seen running, which starts the join timeout. */
  runningAt: time.optional(),
  hooks,
});
export type Launch = z.output<typeof launch>;

/** A machine from the decision to remove it until its Node is gone. */
const termination = z.object({
  name: z.string(),
  zone: z.string(),
  id: z.string(),
  providerId: z.string(),
  nodeName,
  cause,
  startedAt: time,
  /** When `drain.onTimeout` applies. It moves back by any time without a runner. */
  deadline: time,
  /** `drain-only` ends with an empty node, and `deleting` cannot be undone. */
  stage: z.enum(["drain-only", "draining", "deleting"]),
  /** The machine has gone, and only its Node is left. */
  gone: flag,
  /** For the canary: its workloads that have yet to be seen running on the new revision. */
  unproven: names.optional(),
  /** It was granted before the first new node had joined, and its machine stays until the canary has passed. */
  early: flag,
  hooks,
  /** Its drain waits for a hook, an annotation or the first new node, which does not count toward the deadline. */
  deferred: flag,
});
export type Termination = z.output<typeof termination>;

const rollout = z.object({
  strategy: strategyName,
  /** The last healthy revision, which a rollback returns to. */
  from: z.string(),
  startedAt: time,
  /** Machines to replace. */
  total: z.int(),
  /** The preflight has passed, so machines may be bought. */
  begun: flag,
  /** The ledger holds how each workload of the pool stood at the start. */
  accountsOpened: flag,
  /** A new node has been initialized. */
  proven: flag,
  /** The canary has passed: moved pods have become ready on new nodes. */
  verified: flag,
  /** The cloud has refused a machine. */
  refused: flag,
  /** Checks that failed at the start, and have not passed since. */
  excused: names.optional(),
  /** Machines whose drain timed out, and that stay. The first few have their reason. */
  skipped: z.array(z.object({ name: z.string(), reason: reason.optional() })),
  /** Blue-green drains blue in the order of names, up to and including `through`. */
  batch: z.object({ number: z.int(), through: z.string() }).optional(),
  /** With `zoneSoakDuration`, the zone that a surge has worked on last. */
  zone: z.string().optional(),
  /** The end of the current soak or wait. */
  until: time.optional(),
  /** Soak time granted so far. */
  soaked: z.number().optional(),
});
export type Rollout = z.output<typeof rollout>;

/** A refusal of the cloud's, which holds until a time. */
export const backoff = z.object({
  /** What it covers. */
  key: z.string(),
  zone: z.string(),
  machineType: z.string(),
  rule: z.int(),
  failure: z.object({
    kind: z.enum(["stockout", "quota", "reservation", "invalid", "denied", "transient", "unknown"]),
    scope: z.enum(["zone", "region", "all"]),
    message: z.string(),
  }),
  failures: z.int(),
  at: time,
  until: time,
});
export type Backoff = z.output<typeof backoff>;

/** An operator's decision stands until an operator ends it. The others end with the next `pulumi up`. */
const stop = z.discriminatedUnion("by", [
  z.object({ by: z.literal("operator"), frozen: flag }),
  z.object({ by: z.enum(["gate", "drain"]), reason }),
]);
export type Stop = z.output<typeof stop>;

export const poolRecord = z.object({
  format: z.literal(RECORD_FORMAT),
  phase: z.enum(PHASES),
  /** The revision that the pool is moving to. It is the spec's, except after a rollback. */
  target: z.string(),
  rollout: rollout.optional(),
  /** The ledger of the workloads that the pool is moving. See `workloads/ledger.ts`. */
  workloads: z.string().optional(),
  halt: stop.optional(),
  /** An operator has let the rollout to this revision run outside the maintenance windows. */
  urgent: z.string().optional(),
  rolledBack: z.intersection(stop, z.object({ revision: z.string() })).optional(),
  /** The size that each zone's budget is measured from. It shrinks only once the new capacity is there. */
  sizes: z.record(z.string(), z.int()),
  launches: z.array(launch),
  /** The label keys and taints that the launches' nodes may register with, and that the pool may since have dropped. */
  registered: z.object({ labels: names, taints: names }).optional(),
  retirements: z.array(termination),
  /** Machines whose join tokens are still to be revoked. */
  tokens: names.optional(),
  backoffs: z.array(backoff),
  /** Rounds of machines in a row that never joined. */
  joinFailures: z.object({ rounds: z.int(), at: time }).optional(),
  /** The node whose recycle is next or under way. While `started`, this pool has the cluster's one turn. */
  recycling: z.object({ name: z.string(), zone: z.string(), claimed: flag, started: flag }).optional(),
  /** The last time that a runner was known to be present. */
  attendedAt: time,
  /** The last command and the last attempt of the spec that were taken up. */
  command: z.int(),
  attempt: z.int(),
  /** The autoscaler's last request that was taken up. */
  demand: z.int().optional(),
  /** When the cloud last took a Spot machine back. */
  lostAt: time.optional(),
  /** A command that the phase had outrun by the time that it was taken up. */
  refused: z.object({ id: z.int(), reason }).optional(),
});
export type PoolRecord = z.output<typeof poolRecord>;

/** The rollout passes it over, as its drain has timed out or an operator holds it. */
export const isSkipped = (rollout: Rollout, { name, node }: { name: string; node?: Node }) =>
  holdOn(node) !== undefined || (rollout.skipped.some((it) => it.name === name) && !isForced(node));

/** More reasons than these are never shown, and thousands would not fit in the record. */
const SKIP_REASONS_KEPT = 3;

export function skip({ skipped }: Rollout, name: string, reason: Reason) {
  skipped.push(skipped.length < SKIP_REASONS_KEPT ? { name, reason } : { name });
}

/** After `pause`, nothing is evicted or deleted. After `cancel`, the nodes that have started still finish. */
export const isFrozen = ({ halt }: PoolRecord) => halt?.by === "operator" && halt.frozen === true;

export const failedHooksIn = ({ launches, retirements }: PoolRecord) =>
  [...launches, ...retirements].flatMap(({ hooks = {} }) => Object.values(hooks).filter(({ failure }) => failure));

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
