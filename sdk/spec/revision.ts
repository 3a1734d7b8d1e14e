import { createHash } from "node:crypto";
import { gkeFieldsOf } from "./gke-node-config.js";
import type { Template } from "./node-config.js";

/** Sorts keys and drops undefined ones, so that equal data gives equal text. */
export const canonical = (data: unknown) =>
  JSON.stringify(data, (_, value: unknown) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );

/** Whether both would be stored alike as JSON: the order of keys, and fields that are undefined, do not count. */
export function isSameData(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return canonical(a) === canonical(b);
  if (Array.isArray(a) !== Array.isArray(b)) return false;
  const [left, right] = [a as Record<string, unknown>, b as Record<string, unknown>];
  for (const key in left) if (!isSameData(left[key], right[key])) return false;
  for (const key in right) if (left[key] === undefined && right[key] !== undefined) return false;
  return true;
}

export const digest = (data: unknown, length: number) =>
  createHash("sha256").update(canonical(data)).digest("hex").slice(0, length);

/** Leaves out what says nothing: `spot: false` and `tags: []` describe the same machine as their absence does. */
function significant(value: unknown): unknown {
  if (Array.isArray(value)) return value.length ? value.map(canonical).sort() : undefined;
  if (!value || typeof value !== "object") return value === false || value === 0 ? undefined : value;
  const entries = Object.entries(value)
    // The one flag whose default is true.
    .map(([key, it]) => [key, significant(key === "enablePrivateNodes" && typeof it === "boolean" ? !it : it)] as const)
    .filter(([, it]) => it !== undefined);
  return entries.length ? Object.fromEntries(entries) : undefined;
}

/**
 * Names a template. Machines carry it, and one with another revision is replaced, so it must never change for the
 * same input: a new field must be optional and have no default here. Another algorithm needs another prefix, and
 * must still recognise `r1`.
 */
export function revisionOf(template: Template) {
  const { driverConfig = {}, ...known } = template.nodeConfig;
  // Only the driver knows whether `false`, 0 or the order of a list matters, so its settings count exactly.
  const exactly = (data: object) => (canonical(data) === "{}" ? undefined : canonical(data));
  const nodeConfig = { ...known, driverConfig: exactly(driverConfig), ofGke: exactly(gkeFieldsOf(known)) };
  const features = template.features && canonical(template.features);
  return `r1-${digest(significant({ ...template, features, nodeConfig }), 12)}`;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The paths at which two values differ, such as `nodeConfig.machineType`. */
export function differingFields(before: unknown, after: unknown, path = ""): string[] {
  if (!isObject(before) || !isObject(after)) return isSameData(before ?? null, after ?? null) ? [] : [path];
  return Object.keys({ ...before, ...after }).flatMap((field) =>
    differingFields(before[field], after[field], path ? `${path}.${field}` : field),
  );
}
