/** What the record remembers of each workload while the pool moves pods, as that cannot be observed later. */

export interface LedgerEntry {
  readyAtStart: number;
  /** The ready pods that evictions are paced against. It follows a workload that grows. */
  mostReady: number;
  /** Its pods that ran at the start without being ready or failing, as those that wait to lead do. */
  standbys: number;
  /** Where its ready pods ran at the start. */
  zones: readonly string[];
  /** `carried` was moved by earlier work that has ended, and had not recovered by then. */
  state: "unmoved" | "moved" | "carried";
  /** We read the replicas of a `known` owner. Any other is `owed` until it has replaced the pods that we took. */
  owner: "known" | "unknown" | "owed";
}

/** By workload, as `Deployment default/web`. */
export type Ledger = ReadonlyMap<string, LedgerEntry>;

/** The line of each entry that has been parsed or formatted. Few of a large ledger's entries change at a time. */
const lines = new WeakMap<LedgerEntry, string>();

function lineOf(workload: string, entry: LedgerEntry): string {
  return lines.getOrInsertComputed(entry, ({ readyAtStart, mostReady, standbys, state, owner, zones }) =>
    [workload, readyAtStart, mostReady, standbys, state, owner, ...zones].join(" "),
  );
}

/** One line for each workload. Unlike thousands of objects, one text costs nothing to copy and compare in each decision. */
export const formatLedger = (ledger: Ledger) =>
  Array.from(ledger, ([workload, entry]) => lineOf(workload, entry)).join("\n");

function parseLine(line: string): [string, LedgerEntry] {
  const [kind, id, readyAtStart, mostReady, standbys, state, owner, ...zones] = line.split(" ");
  const counts = { readyAtStart: Number(readyAtStart), mostReady: Number(mostReady), standbys: Number(standbys) };
  return [`${kind} ${id}`, { ...counts, state, owner, zones } as LedgerEntry];
}

/** Lines that are as in the `earlier` ledger are not parsed again. */
export function parseLedger(text: string | undefined, earlier: Ledger = new Map()): Ledger {
  const known = [...earlier];
  const entries = (text ? text.split("\n") : []).map((line, index) => {
    const same = known[index];
    return same && lineOf(...same) === line ? same : parseLine(line);
  });
  return new Map(entries);
}
