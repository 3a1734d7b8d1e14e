/** The seeds that an environment variable gives as `FIRST-LAST` or as one number, and otherwise the usual ones. */
export function seedsIn(variable: string, usual: string) {
  const [first = 1, last = first] = (process.env[variable] ?? usual).split("-").map(Number);
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

/** One test takes several seeds, and still ends well within mocha's timeout. */
export function batchesOf(seeds: number[], size = 50) {
  const batches = Array.from({ length: Math.ceil(seeds.length / size) }, (_, index) =>
    seeds.slice(index * size, (index + 1) * size),
  );
  return batches.map((batch) => ({ seeds: batch, range: `${batch[0]} to ${batch.at(-1)}` }));
}
