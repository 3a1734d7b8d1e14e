/** Filtering and paging, as every Compute Engine list has them. */
import { invalid } from "./errors.js";

const PAGE_SIZE = 500;
const COMPARISON = /\s*(?:AND\s+)?\(?\s*([\w.-]+)\s*(?:(!=|=)\s*(?:"([^"]*)"|([^\s()"]+))|:\*)\s*\)?\s*/gy;

const valueAt = (resource: unknown, field: string) =>
  field.split(".").reduce((value, key) => (value as Record<string, unknown> | undefined)?.[key], resource);

/** Understands `=`, `!=` and `:*` (is set) joined by `AND`. It refuses the rest of Google's syntax rather than ignore it. */
function parseFilter(filter: string): (resource: object) => boolean {
  const comparisons = [...filter.matchAll(COMPARISON)];
  if (comparisons.map(([text]) => text).join("") !== filter) {
    throw invalid(`Invalid value for field 'filter': '${filter}'. The sandbox understands =, !=, :* and AND.`);
  }
  return (resource) =>
    comparisons.every(([, field = "", operator, quoted, bare]) => {
      if (!operator) return valueAt(resource, field) !== undefined;
      return (String(valueAt(resource, field)) === (quoted ?? bare)) === (operator === "=");
    });
}

/** A token is the last id shown, so a deletion between pages skips nothing. `resources` must be in order of id. */
export function page<Resource extends { id: string }>(resources: Resource[], query: URLSearchParams) {
  const size = Number(query.get("maxResults") ?? 0) || PAGE_SIZE;
  if (size < 1 || size > PAGE_SIZE) throw invalid(`Invalid value for field 'maxResults': must be 0 to ${PAGE_SIZE}.`);
  const after = query.get("pageToken") ?? "";
  const rest = resources.filter(({ id }) => id > after).filter(parseFilter(query.get("filter") ?? ""));
  const items = rest.slice(0, size);
  return {
    items: items.length > 0 ? items : undefined,
    nextPageToken: rest.length > size ? items.at(-1)?.id : undefined,
  };
}
