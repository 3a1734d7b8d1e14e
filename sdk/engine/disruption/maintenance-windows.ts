import { DateTime } from "luxon";
import { type MaintenanceWindow, WEEKDAYS } from "../../spec/safeguards.js";
import type { ReconcileContext } from "../context.js";

/** A window lasts a week at most, so a week each way holds both the current opening and the next. */
const DAYS = Array.from({ length: 16 }, (_, index) => index - 7);

function openings({ days, startTime, duration, timeZone }: MaintenanceWindow, now: number) {
  const [hour, minute] = startTime.split(":").map(Number);
  const today = DateTime.fromMillis(now, { zone: timeZone });
  // Counting from midnight gives a time that the clocks show twice its first meaning, whenever we ask.
  return DAYS.map((offset) => today.plus({ days: offset }).startOf("day").set({ hour, minute }))
    .filter((start) => days?.some((day) => WEEKDAYS.indexOf(day) + 1 === start.weekday) ?? true)
    .map((start) => ({ start: start.toMillis(), end: start.toMillis() + duration }));
}

const openingsOf = ({ settings, now }: ReconcileContext) =>
  settings.maintenanceWindows.flatMap((it) => openings(it, now));

/** When the next window opens, or undefined if work may start now. */
function nextOpening(context: ReconcileContext): number | undefined {
  if (context.record.urgent === context.spec.revision) return undefined;
  const starts = openingsOf(context).flatMap(({ start, end }) => (end > context.now ? start : []));
  const first = Math.min(...starts);
  return starts.length && first > context.now ? first : undefined;
}

/** True while work may start. Otherwise the pool rests until the next window. The runner wakes when either changes. */
export function awaitWindow(context: ReconcileContext): boolean {
  for (const { end } of openingsOf(context)) context.awaitTime(end);
  const opensAt = nextOpening(context);
  if (opensAt === undefined || context.awaitTime(opensAt)) return true;
  context.wait({ kind: "window", opensAt }, "resting");
  return false;
}
