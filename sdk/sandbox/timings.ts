import { z } from "zod";
import { DAY, type Duration, duration, SECOND } from "../spec/duration.js";
import { parse } from "../spec/parse.js";
import type { Timings } from "./api.js";

/** The timings in milliseconds. */
export type Delays = Record<keyof Timings, number>;

/** Long enough to watch the order of things, and short enough for a rollout to take seconds. */
const DEFAULTS: Delays = { boot: 2 * SECOND, podStart: SECOND, podStop: SECOND / 2, operation: 50 };

const delay = duration({ max: DAY }).optional();
const schema = z.strictObject({ boot: delay, podStart: delay, podStop: delay, operation: delay });

export function withTimings(changes: unknown, current = DEFAULTS): Delays {
  const data = parse(schema, changes, "The sandbox's timing");
  return { ...current, ...Object.fromEntries(Object.entries(data).filter(([, ms]) => ms !== undefined)) };
}

export const asTimings = (delays: Delays) =>
  Object.fromEntries(Object.entries(delays).map(([name, ms]) => [name, `${ms}ms`])) as Record<keyof Timings, Duration>;
