import { z } from "zod";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY };

/** A number and one unit: `"3600s"`, `"90m"`, `"1.5h"`, `"3d"`. */
export type Duration = `${number}${keyof typeof UNITS}`;

const DURATION = /^(\d{1,12}(?:\.\d{1,9})?)(ms|s|m|h|d)$/;

/** Milliseconds, or undefined if the text is not a duration. */
export function parseDuration(text: string): number | undefined {
  const [, amount, unit] = DURATION.exec(text) ?? [];
  return unit ? Math.round(Number(amount) * UNITS[unit as keyof typeof UNITS]) : undefined;
}

/** For people: the two largest units, as in `1h 30m`. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < SECOND) return `${Math.round(ms)}ms`;
  const total = Math.max(0, Math.round(ms / SECOND) * SECOND);
  const units = ["d", "h", "m", "s"] as const;
  const index = units.findIndex((unit) => total >= UNITS[unit]);
  const [large = "s", small] = index < 0 ? [] : units.slice(index);
  const rest = small ? Math.floor((total % UNITS[large]) / UNITS[small]) : 0;
  return `${Math.floor(total / UNITS[large])}${large}${rest ? ` ${rest}${small}` : ""}`;
}

const FORMAT = 'must be a number and a unit (ms, s, m, h or d), such as "3600s" or "1.5h"';

/** Reads a duration as milliseconds. */
export function duration({ min = 0, max = 365 * DAY } = {}) {
  return (
    z
      // TypeScript widens the text in an object that has no `as const`, so any string must compile.
      .custom<Duration | (string & {})>((text) => typeof text === "string", FORMAT)
      .meta({ type: "string", pattern: DURATION.source })
      .transform((text, context) => {
        const ms = parseDuration(text);
        if (ms !== undefined && ms >= min && ms <= max) return ms;
        context.addIssue(
          ms === undefined ? FORMAT : `must be between ${formatDuration(min)} and ${formatDuration(max)}`,
        );
        return z.NEVER;
      })
  );
}
