/** The fields of `gcp.container.NodePool`'s `nodeConfig` that we pass on as they are, with the provider's own names. */
import { z } from "zod";
import { GKE_ACCELERATOR_FIELDS, GKE_NODE_FIELDS } from "./gke-fields.js";

const SCALARS = { string: z.string(), number: z.number(), boolean: z.boolean(), map: z.record(z.string(), z.string()) };

type Field = keyof typeof SCALARS | readonly [Field] | { readonly [name: string]: Field };

type ValueOf<F> = F extends keyof typeof SCALARS
  ? z.output<(typeof SCALARS)[F]>
  : F extends readonly [infer Item]
    ? ValueOf<Item>[]
    : { -readonly [Name in keyof F]?: ValueOf<F[Name]> };

type ShapeOf<Fields> = {
  -readonly [Name in keyof Fields]: z.ZodOptional<z.ZodType<ValueOf<Fields[Name]>, ValueOf<Fields[Name]>>>;
};

function schemaOf(field: Field): z.ZodType {
  if (typeof field === "string") return SCALARS[field];
  return Array.isArray(field)
    ? z.array(schemaOf(field[0] as Field))
    : z.strictObject(shapeOf(field as Record<string, Field>));
}

function shapeOf<Fields extends Record<string, Field>>(fields: Fields) {
  const entries = Object.entries(fields).map(([name, field]) => [name, schemaOf(field).optional()]);
  return Object.fromEntries(entries) as ShapeOf<Fields>;
}

export const gkeNodeFields = shapeOf(GKE_NODE_FIELDS);
export const gkeAcceleratorFields = shapeOf(GKE_ACCELERATOR_FIELDS);

export type GkeNodeFields = ValueOf<typeof GKE_NODE_FIELDS>;

/** Those of the fields that are set. A flag that is `false` is as good as absent. */
export const gkeFieldsOf = (config: GkeNodeFields): GkeNodeFields =>
  Object.fromEntries(
    Object.entries(config).filter(([name, value]) => name in GKE_NODE_FIELDS && value !== undefined && value !== false),
  );
