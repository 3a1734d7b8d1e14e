/** What each machine did when, followed from the record. `status` and the forecast draw the same thing. */
import { z } from "zod";
import type { PoolRecord } from "../../engine/model/pool-record.js";

const activity = z.enum(["booting", "draining", "deleting"]);
export type Activity = z.output<typeof activity>;

export const timelineRow = z.object({
  name: z.string(),
  zone: z.string().optional(),
  spans: z.array(z.object({ activity, from: z.number(), to: z.number().optional() })),
});
export type Row = z.output<typeof timelineRow>;

export type Span = Row["spans"][number];

/** What each machine is doing now, by the name that kubectl knows. */
function activitiesIn({ launches, retirements }: PoolRecord, now: number) {
  const activities = new Map<string, { zone: string; activity: Activity; from: number }>();
  for (const { name, zone, made, askedAt } of launches)
    if (made) activities.set(made.nodeName ?? name, { zone, activity: "booting", from: askedAt });
  for (const { name, nodeName = name, zone, stage, gone } of retirements)
    if (!gone) activities.set(nodeName, { zone, activity: stage === "deleting" ? "deleting" : "draining", from: now });
  return activities;
}

export function traced(before: readonly Row[], record: PoolRecord, now: number): Row[] {
  const current = activitiesIn(record, now);
  const rows = before.map((row) => {
    const { activity } = current.get(row.name) ?? {};
    current.delete(row.name);
    const open = row.spans.find((span) => span.to === undefined);
    if (open?.activity === activity) return row;
    const spans = row.spans.map((span) => ({ ...span, to: span.to ?? now }));
    return { ...row, spans: activity ? [...spans, { activity, from: now }] : spans };
  });
  return [...rows, ...[...current].map(([name, { zone, ...span }]) => ({ name, zone, spans: [span] }))];
}

/**
 * The steps that set the pace: the one that ended last, the one whose end let that one start, and so on back. Where
 * several ended together, it takes the step of the same machine, and otherwise the longest.
 */
export function criticalPath(rows: readonly Row[], end: number): Set<Span> {
  const steps = rows
    .flatMap((row) => row.spans.map((span) => ({ row, span, to: span.to ?? end })))
    .sort((a, b) => a.to - b.to || b.span.from - a.span.from);
  const path = new Set<Span>();
  for (let step = steps.pop(); step; step = steps.pop()) {
    const { row } = step;
    let { from } = step.span;
    path.add(step.span);
    for (const earlier of row.spans.toReversed()) {
      if (earlier.to !== from || path.has(earlier)) continue;
      path.add(earlier);
      from = earlier.from;
    }
    // A step that took no time has held nothing up.
    for (let last; (last = steps.at(-1)) && (last.to > from || last.span.from >= from);) steps.pop();
  }
  return path;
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
