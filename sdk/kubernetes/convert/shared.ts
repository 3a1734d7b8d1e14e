const known = new Map<string, WeakRef<object>>();
const cleanup = new FinalizationRegistry<string>((json) => {
  if (!known.get(json)?.deref()) known.delete(json);
});

/** One copy of equal JSON values, without undefined fields, kept only while something uses it. */
export function shared<T extends object>(value: T): T {
  const json = JSON.stringify(value);
  const existing = known.get(json)?.deref();
  if (existing) return existing as T;
  const copy = JSON.parse(json) as T;
  known.set(json, new WeakRef(copy));
  cleanup.register(copy, json);
  return copy;
}
