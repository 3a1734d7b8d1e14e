/** A pool's last rollouts and commands. They are kept in its status, and so outlast Events. */
import { z } from "zod";
import type { Node } from "../../engine/model/cluster.js";
import { memoized } from "../../engine/model/memo.js";
import { commandOn } from "../../engine/model/node-commands.js";
import type { Decision } from "../../engine/reconcile.js";
import { formatDuration } from "../../spec/duration.js";
import { authorship, type PoolSpec } from "../../spec/stored.js";
import { describe, describeStop, plural } from "./messages.js";

const MOST_ENTRIES = 50;
const MOST_PODS_NAMED = 200;

export const historyEntry = z.object({
  /** Grows by one with each entry. */
  id: z.int(),
  /** In Unix milliseconds. */
  at: z.number(),
  event: z.enum(["started", "needsPerson", "rollingBack", "rolledBack", "finished", "command", "forced"]),
  /** One sentence, or a few. */
  text: z.string(),
  ...authorship,
  /** The Kubernetes version that a rollout leaves. */
  from: z.string().optional(),
  /** The version that it leads to. */
  to: z.string().optional(),
  /** Of a rollout or a rollback that has ended, in milliseconds. */
  duration: z.number().optional(),
  /** The pods that were deleted past their budgets. */
  pods: z.array(z.string()).optional(),
});
export type HistoryEntry = z.output<typeof historyEntry>;
type Entry = Omit<HistoryEntry, "id" | "at"> & { at?: number };

export interface Turn {
  pool: string;
  spec: PoolSpec;
  versionOf(revision: string): string | undefined;
  before?: Decision["record"];
  decision: Decision;
  /** Set where the pool has just come to need a person. */
  alarm?: string;
  nodes: readonly Node[];
  now: number;
}

function* rolloutEntries({ pool, spec, versionOf, before, decision: { record, events }, now }: Turn): Generator<Entry> {
  const [was, is] = [before?.rollout, record.rollout];
  const { from = "", total = 0 } = is ?? {};
  const versions = { from: versionOf(from), to: versionOf(record.target) };
  const isBack = record.phase === "RollingBack";
  if (is?.begun && !isBack && !(was?.begun && before?.target === record.target)) {
    const text = describe({
      kind: "rolloutStarted",
      strategy: is.strategy,
      total,
      version: versions.to ?? spec.version,
    });
    yield { event: "started", text, by: spec.appliedBy, ...versions };
  }
  // A rollback with nothing to undo ends in the decision that starts it.
  const hasTurnedBack = events.some((it) => it.kind === "phase" && it.phase === "RollingBack");
  if (hasTurnedBack)
    yield { event: "rollingBack", text: describeStop(pool, record) ?? "Rolling back, as the program has changed" };
  if (!was?.begun || is || spec.deleting) return;
  const duration = now - was.startedAt;
  const wasBack = hasTurnedBack || before?.phase === "RollingBack";
  const text = `${wasBack ? "Rolled back" : "Finished the rollout"} to version ${versions.to}, in ${formatDuration(duration)}`;
  yield { event: wasBack ? "rolledBack" : "finished", text, to: versions.to, duration };
}

const nodeCommandsOf = memoized((nodes: readonly Node[]) =>
  nodes.flatMap((node): Entry[] => {
    const { verb, ...rest } = commandOn(node) ?? {};
    return verb ? [{ event: "command", text: `${verb} ${node.name}`, ...rest }] : [];
  }),
);

function* entriesOf(history: readonly HistoryEntry[], turn: Turn): Generator<Entry> {
  const { spec, decision, alarm, nodes } = turn;
  // The command stays on its node after its entry has been dropped.
  const since = history.length < MOST_ENTRIES ? 0 : Math.min(...history.map(({ at }) => at));
  for (const entry of nodeCommandsOf(nodes))
    if ((entry.at ?? 0) > since && !history.some(({ at, text }) => at === entry.at && text === entry.text)) yield entry;
  if (spec.command && decision.events.some(({ kind }) => kind === "commanded")) {
    const { verb, now, by, reason } = spec.command;
    yield { event: "command", text: now ? `${verb} --now` : verb, by, reason };
  }
  yield* rolloutEntries(turn);
  if (alarm !== undefined) yield { event: "needsPerson", text: `Needs a person: ${alarm}` };
}

export function extendHistory(earlier: readonly HistoryEntry[] = [], turn: Turn): HistoryEntry[] | undefined {
  const history = [...earlier];
  const add = (entry: Entry) => history.push({ at: turn.now, ...entry, id: (history.at(-1)?.id ?? 0) + 1 });
  for (const entry of entriesOf(earlier, turn)) add(entry);

  const forced = turn.decision.events.flatMap((it) => (it.kind === "forced" ? it.pod : []));
  if (forced.length) {
    const last = history.at(-1)?.event === "forced" ? history.pop() : undefined;
    const all = [...new Set([...(last?.pods ?? []), ...forced])];
    const count = all.length > MOST_PODS_NAMED ? `more than ${MOST_PODS_NAMED} pods` : plural(all.length, "pod");
    add({
      ...last,
      event: "forced",
      text: `Deleted ${count} without an eviction`,
      pods: all.slice(0, MOST_PODS_NAMED),
    });
  }
  return history.length ? history.slice(-MOST_ENTRIES) : undefined;
}
