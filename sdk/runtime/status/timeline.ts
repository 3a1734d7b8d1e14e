/** What each machine did when, followed from the record. `status` and the forecast draw the same thing. */
import { z } from "zod";
import type { PoolRecord } from "../../engine/model/pool-record.js";

const activity = z.enum(["booting", "draining", "deleting"]);
export type Activity = z.output<typeof activity>;

export const timelineRow = z.object({
  name: z.string(),
  spans: z.array(z.object({ activity, from: z.number(), to: z.number().optional() })),
});
export type Row = z.output<typeof timelineRow>;

export function traced(before: readonly Row[], record: PoolRecord, now: number): Row[] {
  const current = new Map<string, Activity>([
    ...record.launches.flatMap((it) => (it.made ? [[it.name, "booting"] as const] : [])),
    ...record.retirements
      .filter((it) => !it.gone)
      .map((it) => [it.name, it.stage === "deleting" ? "deleting" : "draining"] as const),
  ]);
  const askedAt = new Map(record.launches.map((it) => [it.name, it.askedAt]));
  const rows = before.map((row) => {
    const activity = current.get(row.name);
    current.delete(row.name);
    const open = row.spans.find((span) => span.to === undefined);
    if (open?.activity === activity) return row;
    const spans = row.spans.map((span) => ({ ...span, to: span.to ?? now }));
    return { name: row.name, spans: activity ? [...spans, { activity, from: now }] : spans };
  });
  return [
    ...rows,
    ...[...current].map(([name, activity]) => ({ name, spans: [{ activity, from: askedAt.get(name) ?? now }] })),
  ];
}

const isBusy = (record?: PoolRecord) => record?.rollout ?? record?.launches[0] ?? record?.retirements[0];

/** New work starts a new timeline, or the weeks since the last would squeeze both out of the picture. */
export const carriedOver = (status: { record: PoolRecord; timeline?: Row[] } | undefined, record: PoolRecord) =>
  isBusy(record) && !isBusy(status?.record) ? [] : (status?.timeline ?? []);

/** The number of machines after each change, worked back from how many there are at the end. */
export function machineCounts(rows: readonly Row[], start: number, atEnd: number): { at: number; count: number }[] {
  const changes = rows
    .flatMap(({ spans }) => spans)
    .flatMap(({ activity, from, to }) =>
      activity === "booting" ? { at: from, by: 1 } : activity === "deleting" && to ? { at: to, by: -1 } : [],
    )
    .sort((a, b) => a.at - b.at || a.by - b.by);
  let count = changes.reduce((sum, { by }) => sum - by, atEnd);
  return [{ at: start, count }, ...changes.map(({ at, by }) => ({ at, count: (count += by) }))];
}

/** Keeps the status small, however large the pool is. */
const ROWS_KEPT = 60;

/** The rows that are still open, and the newest of the rest. */
export const latest = (rows: Row[]) =>
  rows.filter((row, index) => index >= rows.length - ROWS_KEPT || row.spans.at(-1)?.to === undefined);
