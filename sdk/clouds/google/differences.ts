/** Compares what a request would ask for with what Google has, which adds defaults and writes some numbers as text. */
const isBlank = (value: unknown) => !value || (typeof value === "object" && !Object.keys(value).length);

const textOf = (value: unknown) => JSON.stringify(value).replaceAll('"', "").toLowerCase();

function covers(found: unknown, wanted: unknown): boolean {
  if (wanted === undefined) return true;
  if (isBlank(wanted)) return isBlank(found) || (typeof wanted === "object" && !Array.isArray(wanted));
  if (Array.isArray(wanted))
    return (
      Array.isArray(found) &&
      found.length === wanted.length &&
      wanted.every((it) => found.some((has) => covers(has, it)))
    );
  if (typeof wanted !== "object") return found !== undefined && textOf(found) === textOf(wanted);
  return !differences(found ?? {}, wanted as object).length;
}

/** The fields that `wanted` sets and `found` has otherwise. */
export const differences = (found: object, wanted: object) =>
  Object.entries(wanted).flatMap(([name, value]) =>
    covers((found as Record<string, unknown>)[name], value) ? [] : name,
  );
