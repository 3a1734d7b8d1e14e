/** Reads and names what the cluster holds of a pool. */
import type { State } from "../engine/decide.js";
import type { Phase, PoolRecord } from "../engine/record.js";
import { UserError } from "../spec/errors.js";
import { parse } from "../spec/parse.js";
import { FORMAT, type PoolSpec, RECORD_FORMAT, type StoredSpec, storedSpec } from "../spec/stored.js";
import { migrated } from "./migrations.js";
import { type Cluster, Conflict, type Doc } from "./ports.js";
import type { Timings } from "./stopwatch.js";
import type { Row } from "./timeline.js";

/** The first five fields are the columns of `kubectl get nodepools`. */
export interface PoolStatus {
  phase: Phase;
  paused: boolean;
  progress: string;
  version: string;
  message: string;
  state: State;
  /** Of the spec that this status answers. */
  generation: number;
  done: number;
  total: number;
  /** What the pool waits for, the most serious first. */
  waits: string[];
  /** When a long wait ends. */
  until?: number;
  /** It cannot get machines without a person's help, so the autoscaler passes it over. */
  stalled?: true;
  /** The latest machines to come or go. */
  timeline?: Row[];
  timings?: Timings;
  record: PoolRecord;
}

export type PoolDoc = Doc<StoredSpec, PoolStatus>;

/** Of its lease and its Secret. */
export const companionOf = (pool: string) => `pool-${pool}`;

export function assertReadable(kind: string, doc: Doc | undefined, recordFormat = FORMAT) {
  const { spec, status } = (doc ?? {}) as Partial<PoolDoc>;
  for (const [found = 0, known] of [
    [spec?.format, FORMAT],
    [status?.record?.format, recordFormat],
  ] as const) {
    if (found <= known) continue;
    throw new UserError(
      `${kind} ${doc?.name} is stored in format ${found}, and this release reads ${known}: upgrade pulumi-nodepools`,
    );
  }
}

export function asPool(doc: Doc): PoolDoc;
export function asPool(doc: Doc | undefined): PoolDoc | undefined;
export function asPool(doc: Doc | undefined): PoolDoc | undefined {
  const pool = doc as PoolDoc | undefined;
  assertReadable("Pool", doc, RECORD_FORMAT);
  if (!pool?.status?.record) return pool && { ...pool, status: undefined };
  const record = migrated(pool.status.record);
  return record === pool.status.record ? pool : { ...pool, status: { ...pool.status, record } };
}

export const specOf = (doc: PoolDoc): PoolSpec => parse(storedSpec, doc.spec, `The spec of pool ${doc.name}`);

/** Whether the status speaks of the spec as it is now. */
export const isCurrent = (doc: Doc<unknown, { generation: number }>) =>
  doc.status !== undefined && doc.status.generation >= doc.generation;

/** Repeats a read-modify-write that lost a race. The record is written often, so that happens. */
export async function untilWritten<T>(write: () => Promise<T>): Promise<T> {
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
  const secret = await cluster.secrets.get(companionOf(doc.name));
  if (secret) await cluster.secrets.remove(secret);
  await cluster.pools.remove(doc);
}
