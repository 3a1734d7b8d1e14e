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

/** One line for each workload. Unlike thousands of objects, one text costs nothing to copy and compare in each decision. */
export function formatLedger(ledger: Ledger): string {
  const lines = [...ledger].map(([workload, { readyAtStart, mostReady, standbys, state, owner, zones }]) =>
    [workload, readyAtStart, mostReady, standbys, state, owner, ...zones].join(" "),
  );
  return lines.join("\n");
}

export function parseLedger(text: string | undefined): Ledger {
  const entries = (text ? text.split("\n") : []).map((line) => {
    const [kind, id, readyAtStart, mostReady, standbys, state, owner, ...zones] = line.split(" ");
    const counts = { readyAtStart: Number(readyAtStart), mostReady: Number(mostReady), standbys: Number(standbys) };
    const entry = { ...counts, state, owner, zones };
    return [`${kind} ${id}`, entry as LedgerEntry] as const;
  });
  return new Map(entries);
}
