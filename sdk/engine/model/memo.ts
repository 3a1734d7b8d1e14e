/** Remembers a pure function's result for each immutable object, for as long as that object lives. */
export function memoized<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => known.get(key) ?? known.getOrInsertComputed(key, compute);
}
