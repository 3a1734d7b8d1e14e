import type { z } from "zod";
import { UserError } from "./errors.js";
import { MISPLACED } from "./misplaced.js";

export interface Problem {
  /** As `fallback[0].spot`. */
  field: string;
  path: PropertyKey[];
  message: string;
  /** Found by a rule of ours, which may have read other fields too. */
  byRule: boolean;
  /** The schema has no such field. */
  unknown: boolean;
}

/** Any string can be a secret that Pulumi has unwrapped, so only those of fields that name no secret are quoted. */
const QUOTABLE =
  /^(name|version|nodeLocations|upgradeSettings|drain|maintenanceWindows|capacityTimeout)\b|^health\.\w+(For|Timeout|After|Failure)$|(machineType|machineFamily|effect|Duration|affinity|whenUnsatisfiable)$/;
/** Users choose the keys of these maps, so a key's name says nothing about its value. */
const OPEN_MAP = /\b(headers|metadata|instanceMetadata|labels|nodeLabels|resourceLabels)\./;

function isQuotable(issue: z.core.$ZodIssue, given: unknown) {
  const field = fieldOf(issue.path);
  if (OPEN_MAP.test(field) || !["string", "number", "boolean"].includes(typeof given)) return false;
  // A secret of digits can arrive as a number.
  const isText = typeof given === "string" || (issue.code === "invalid_type" && issue.expected === "string");
  return !isText || QUOTABLE.test(field);
}

export const fieldOf = (path: readonly PropertyKey[]) =>
  path.map((key, at) => (typeof key === "number" ? `[${key}]` : `${at ? "." : ""}${String(key)}`)).join("");

export const valueAt = (input: unknown, path: readonly PropertyKey[]) =>
  path.reduce<unknown>((at, key) => (at as Record<PropertyKey, unknown> | null)?.[key], input);

const TYPE_NAMES: Record<string, string> = {
  int: "a whole number",
  array: "a list",
  record: "a map",
  object: "an object",
};

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      if (issue.input === undefined) return "is required";
      return `must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}`;
    case "too_small":
      return issue.origin === "number" ? `must be at least ${issue.minimum}` : "must not be empty";
    case "too_big":
      return `must ${issue.origin === "number" ? "be" : "have a length of"} at most ${issue.maximum}`;
    case "invalid_value":
      return `must be ${issue.values.length > 1 ? "one of " : ""}${issue.values.map((value) => JSON.stringify(value)).join(", ")}`;
    case "invalid_format":
      return issue.format === "url" ? "must be an http or https URL" : undefined;
    case "invalid_key":
      return `is not a valid key: it ${issue.issues[0]?.message}`;
    default:
      return undefined;
  }
}

/** Every fault of the input, each with its field. */
export function problemsOf(schema: z.ZodType, input: unknown): Problem[] {
  return (schema.safeParse(input, { error: explain }).error?.issues ?? []).flatMap((issue) => {
    const problem = (path: PropertyKey[], message: string) => ({
      field: fieldOf(path),
      path,
      message,
      byRule: issue.code === "custom",
      unknown: issue.code === "unrecognized_keys",
    });
    if (issue.code === "unrecognized_keys") {
      const paths = issue.keys.map((key) => [...issue.path, key]);
      return paths.map((path) =>
        problem(path, MISPLACED.get(fieldOf(path)) ?? "is not a known field: check its spelling"),
      );
    }
    const given = valueAt(input, issue.path);
    const quotable = isQuotable(issue, given);
    return problem(issue.path, issue.message + (quotable ? ` (given: ${JSON.stringify(given).slice(0, 80)})` : ""));
  });
}

export function parse<Schema extends z.ZodType>(schema: Schema, input: unknown, what: string): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const lines = problemsOf(schema, input).map(({ field, message }) => `\n  ${field} ${message}`);
  throw new UserError(`${what} is not valid:${lines.join("")}`);
}
