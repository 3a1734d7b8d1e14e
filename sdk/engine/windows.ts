import { DateTime } from "luxon";
import { type MaintenanceWindow, WEEKDAYS } from "../spec/safeguards.js";
import type { Pass } from "./pass.js";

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

/** When the next window opens, or undefined if work may start now. */
export function closedUntil(pass: Pass): number | undefined {
  const all = pass.settings.maintenanceWindows.flatMap((it) => openings(it, pass.now));
  const opensAt = Math.min(...all.filter(({ end }) => !pass.reached(end)).map(({ start }) => start));
  return all.length && !pass.reached(opensAt) ? opensAt : undefined;
}

/** Whether work may start now. If not, the pool rests until the next window opens. */
export function isWindowOpen(pass: Pass): boolean {
  const opensAt = closedUntil(pass);
  if (opensAt !== undefined) pass.wait({ kind: "window", opensAt }, "resting");
  return opensAt === undefined;
}
