export interface Measurement {
  name: string;
  value: number;
  unit: string;
  /** The value should be under this. */
  target?: number;
  /** Targets that the value may also equal. */
  atMost?: number;
  atLeast?: number;
  /** More figures of the same run, which get a table of their own. */
  columns?: Record<string, number>;
  /** Shown only in JSON. */
  detail?: unknown;
}

export interface Options {
  seed: string;
  atOnce: number;
  /** Chooses among the runs of `rollout` and of `traffic`. */
  only: RegExp;
}

export function verdictOn({ value, unit, target, atMost, atLeast }: Measurement) {
  const verdict = (words: string, met: boolean) => `${`${words} ${unit}`.trim()}: ${met ? "met" : "MISSED"}`;
  if (target !== undefined) return verdict(`under ${target}`, value < target);
  if (atMost !== undefined) return verdict(`at most ${atMost}`, value <= atMost);
  return atLeast === undefined ? "" : verdict(`at least ${atLeast}`, value >= atLeast);
}

/** What it starts with the tests' helpers is ended after it. */
export type Benchmark = (options: Options) => Promise<Measurement[]>;

/** In milliseconds. */
export async function timesOf(runs: number, work: () => Promise<unknown>) {
  const times = [];
  while (times.length < runs) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return times;
}

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}
