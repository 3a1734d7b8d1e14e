import { DateTime } from "luxon";
import { type MaintenanceWindow, WEEKDAYS } from "../spec/safeguards.js";
import type { Pass } from "./pass.js";

/** A window lasts a week at most, so a week each way holds both the current opening and the next. */
const DAYS = Array.from({ length: 16 }, (_, index) => index - 7);

function openings({ days, startTime, duration, timeZone }: MaintenanceWindow, now: number) {
  const [hour, minute] = startTime.split(":").map(Number);
  const today = DateTime.fromMillis(now, { zone: timeZone });
  return DAYS.map((offset) => today.plus({ days: offset }).set({ hour, minute, second: 0, millisecond: 0 }))
    .filter((start) => days?.some((day) => WEEKDAYS.indexOf(day) + 1 === start.weekday) ?? true)
    .map((start) => ({ start: start.toMillis(), end: start.toMillis() + duration }));
}

/** Whether work may start now. If not, the pool rests until the next window opens. */
export function isWindowOpen(pass: Pass): boolean {
  const { maintenanceWindows } = pass.settings;
  if (!maintenanceWindows.length) return true;
  const ahead = maintenanceWindows.flatMap((it) => openings(it, pass.now)).filter(({ end }) => !pass.reached(end));
  const opensAt = Math.min(...ahead.map(({ start }) => start));
  if (!pass.reached(opensAt)) pass.wait({ kind: "window", opensAt }, "resting");
  return opensAt <= pass.now;
}
