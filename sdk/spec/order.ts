/** The order in which pools roll. */
interface Ordered {
  after?: readonly string[];
  dependsOnPools?: readonly string[];
}

export const predecessorsOf = ({ after = [], dependsOnPools = [] }: Ordered) => [
  ...new Set([...after, ...dependsOnPools]),
];

/** The pools that lead from this one back to it, with it at both ends, if any do. */
export function cycleThrough(pool: string, predecessors: (pool: string) => readonly string[]): string[] | undefined {
  const paths = new Map([[pool, [pool]]]);
  for (const [last, path] of paths) {
    for (const next of predecessors(last)) {
      if (next === pool) return [...path, pool];
      if (!paths.has(next)) paths.set(next, [...path, next]);
    }
  }
  return undefined;
}
