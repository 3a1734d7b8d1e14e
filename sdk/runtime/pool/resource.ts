/** Reads and names what the cluster holds of a pool. */
import { z } from "zod";
import { memoized } from "../../engine/model/memo.js";
import { PHASES, poolRecord } from "../../engine/model/pool-record.js";
import { UserError } from "../../spec/errors.js";
import { parse, problemsOf } from "../../spec/parse.js";
import { FORMAT, type PoolSpec, RECORD_FORMAT, type StoredSpec, storedSpec } from "../../spec/stored.js";
import { commonStatusFields } from "../store/conditions.js";
import { migratePoolStatus } from "./migrations.js";
import { type Cluster, Conflict, type Doc } from "../ports.js";
import { historyEntry } from "../status/history.js";
import { timings } from "../status/timings.js";
import { timelineRow } from "../status/timeline.js";

export const poolStatus = z.object({
  ...commonStatusFields,
  /** Where the pool stands in its present work. */
  phase: z.enum(PHASES),
  /** An operator, a failed gate, a drain or a closed maintenance window has stopped the rollout. */
  paused: z.boolean(),
  /** `done` and `total`, for people. */
  progress: z.string(),
  /** The Kubernetes version that new machines get. */
  version: z.string(),
  /** The most serious thing that the pool waits for. */
  message: z.string(),
  /** `working` needs a runner, `resting` only time, and `stuck` a person. `halted` is a pause or a finished rollback. */
  state: z.enum(["working", "resting", "stuck", "halted", "settled"]),
  /** In a rollout, the machines that have been replaced. Otherwise, the nodes that the pool has. */
  done: z.int(),
  /** What `done` will be at the end. */
  total: z.int(),
  /** When the rollout last started or went on after a break, and `done` at that time. The time left follows from it. */
  workingSince: z.object({ at: z.number(), done: z.int() }).optional(),
  /** What the pool waits for, the most serious first. */
  waits: z.array(z.string()),
  /** When a long wait ends, in Unix milliseconds. */
  until: z.number().optional(),
  /** It cannot get machines without a person's help, so the autoscaler passes it over. */
  stalled: z.literal(true).optional(),
  /** The last rollouts and commands, which `nodepools history` shows. */
  history: z.array(historyEntry).optional(),
  /** The id of the last entry of `history` that `notify` has been told of. */
  notified: z.int().optional(),
  /** The latest machines to come or go. */
  timeline: z.array(timelineRow).optional(),
  /** How long things take in this pool, in milliseconds. A forecast starts from these. */
  timings: timings.optional(),
  /** What the next runner needs to continue. Never edit it. */
  record: poolRecord,
});
export type PoolStatus = z.output<typeof poolStatus>;

export type PoolDoc = Doc<StoredSpec, PoolStatus>;

/** The one state that conditions, Events, logs, metrics and `status` all report. An operator's own stop is not it. */
export const needsPerson = ({ state, record }: Pick<PoolStatus, "state" | "record">) =>
  state === "stuck" || (state === "halted" && (record.halt ?? record.rolledBack)?.by !== "operator");

/** Of its lease and its Secret. */
export const leaseAndSecretName = (pool: string) => `pool-${pool}`;

interface Stored<Status> {
  title: string;
  recordFormat: number;
  schema: z.ZodType<Status>;
  migrate(status: object): object;
}

/** Refuses a custom resource of a newer release, or with a record that is damaged. One with no record has no status. */
export function parseDoc<Spec, Status>(
  doc: Doc,
  { title, recordFormat, schema, migrate }: Stored<Status>,
): Doc<Spec, Status> {
  const { spec, status } = doc as Doc<Spec & { format?: number }, { record?: { format?: number } }>;
  for (const [found = 0, known] of [
    [spec?.format, FORMAT],
    [status?.record?.format, recordFormat],
  ] as const) {
    if (found <= known) continue;
    throw new UserError(
      `${title} ${doc.name} is stored in format ${found}, and this release reads ${known}: upgrade pulumi-nodepools`,
    );
  }
  if (!status?.record) return { ...doc, spec, status: undefined };
  const parsed = schema.safeParse(migrate(status));
  if (parsed.success) return { ...doc, spec, status: parsed.data };
  const fields = problemsOf(schema, migrate(status)).map(({ field }) => `status.${field}`);
  throw new UserError(
    `${title} ${doc.name} has been damaged in ${fields.slice(0, 3).join(", ")}. Delete its custom resource, ` +
      "and run `pulumi up`, which takes its machines back",
  );
}

const parsePool = memoized((doc: Doc) =>
  parseDoc<StoredSpec, PoolStatus>(doc, {
    title: "Pool",
    recordFormat: RECORD_FORMAT,
    schema: poolStatus,
    migrate: migratePoolStatus,
  }),
);

export function asPool(doc: Doc): PoolDoc;
export function asPool(doc: Doc | undefined): PoolDoc | undefined;
export function asPool(doc: Doc | undefined): PoolDoc | undefined {
  return doc && parsePool(doc);
}

const parseLeniently = memoized((doc: Doc): PoolDoc => {
  try {
    return parsePool(doc);
  } catch {
    return { ...(doc as PoolDoc), status: undefined };
  }
});

/** A pool that cannot be read must not stop the others, so here it has no status. Its own runner says what is wrong. */
export const asPools = (docs: Iterable<Doc>): PoolDoc[] => Array.from(docs, parseLeniently);

export const specOf = (doc: PoolDoc): PoolSpec => parse(storedSpec, doc.spec, `The spec of pool ${doc.name}`);

/** Whether the status speaks of the spec as it is now. */
export const isCurrent = (doc: Doc<unknown, { observedGeneration: number }>) =>
  doc.status !== undefined && doc.status.observedGeneration >= doc.generation;

/** Repeats a read-modify-write that lost a race. The record is written often, so that happens. */
export async function retryOnConflict<T>(write: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await write();
    } catch (error) {
      if (!(error instanceof Conflict) || tries === 50) throw error;
    }
  }
}

/** The Secret goes first, as nothing would lead a later runner to it once the pool had gone. */
export async function removePool(cluster: Cluster, doc: PoolDoc) {
  const secret = await cluster.secrets.get(leaseAndSecretName(doc.name));
  if (secret) await cluster.secrets.remove(secret);
  await cluster.pools.remove(doc);
}
