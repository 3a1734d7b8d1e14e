export interface Measurement {
  name: string;
  value: number;
  unit: string;
  /** The value should be under this. */
  target?: number;
}

/** What it starts with the tests' helpers is ended after it. */
export type Benchmark = () => Promise<Measurement[]>;

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}
