import { DAY } from "../spec/duration.js";
import type { Clock } from "./ports.js";

export const systemClock: Clock = {
  now: Date.now,
  after(ms, callback) {
    // Node fires at once past 24.8 days. Waking early is harmless, as every caller looks at the time again.
    const timer = setTimeout(callback, Math.min(ms, 20 * DAY));
    return () => clearTimeout(timer);
  },
};
