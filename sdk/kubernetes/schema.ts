/** Turns a zod schema into the structural OpenAPI schema that a CustomResourceDefinition needs. */
import { z } from "zod";

interface Schema {
  type?: string;
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema | boolean;
  anyOf?: Schema[];
  pattern?: string;
  [keyword: string]: unknown;
}

/** Defaults are left out, since settings are stored as they were given. */
const KEPT = ["type", "enum", "required", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];

const ANY = { "x-kubernetes-preserve-unknown-fields": true };

/** The API server's regular expressions cannot look around. */
const isSupported = (pattern: string) => !/\(\?<?[=!]/.test(pattern);

function structural(schema: Schema, path: string, descriptions: Record<string, string>): Schema {
  const { type, properties, items, additionalProperties: values, anyOf = [], pattern } = schema;
  const description = descriptions[path];
  const isIntOrString = String(anyOf.map((it) => it.type).sort()) === "integer,string";
  if (!type) return { description, ...(isIntOrString ? { "x-kubernetes-int-or-string": true } : ANY) };
  const fields = Object.entries(properties ?? {}).map(
    ([name, field]) => [name, structural(field, `${path}.${name}`, descriptions)] as const,
  );
  return {
    ...Object.fromEntries(Object.entries(schema).filter(([keyword]) => KEPT.includes(keyword))),
    description,
    ...(pattern && isSupported(pattern) && { pattern }),
    ...(items && { items: { ...structural(items, path, descriptions), description: undefined } }),
    ...(properties && { properties: Object.fromEntries(fields) }),
    ...(!properties && typeof values === "object" && { additionalProperties: structural(values, "", descriptions) }),
  };
}

const convert = (schema: z.ZodType) =>
  z.toJSONSchema(schema, { io: "input", target: "openapi-3.0", unrepresentable: "any" }) as Schema;

/** `descriptions` are by path, as `spec.settings.drain`. */
export function resourceSchema(spec: z.ZodType, status: z.ZodObject, descriptions: Record<string, string>) {
  // The record has a format of its own, which the runner migrates and parses.
  const shown = status.partial().extend({ record: z.unknown().optional() });
  return {
    type: "object",
    description: descriptions[""],
    required: ["spec"],
    properties: {
      spec: structural(convert(spec), "spec", descriptions),
      // Nothing that an earlier release has stored may be pruned.
      status: { ...structural(convert(shown), "status", descriptions), ...ANY },
    },
  };
}
