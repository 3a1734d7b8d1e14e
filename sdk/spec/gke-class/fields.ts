/** Shorthand for the schemas of Google's API, in which nearly every field is optional. */
import { z } from "zod";

/** An object whose fields may all be left out. `extend` adds the required ones. */
export const some = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).partial();

/** The same schema for several fields. */
export const each = <const Name extends string, Schema>(names: Name[], schema: Schema) =>
  Object.fromEntries(names.map((name) => [name, schema])) as NoInfer<Record<Name, Schema>>;

export const text = z.string();
export const flag = z.boolean();
export const int = z.int();
export const between = (min: number, max: number) => int.min(min).max(max);
export const like = (pattern: RegExp, example: string) => text.regex(pattern, `must be written like "${example}"`);
export const toggle = some({ enabled: flag });

/** A duration as Google's APIs write it. */
export const seconds = (min: number, max: number) =>
  text
    .regex(/^\d+(\.\d{1,9})?s$/, { error: 'must be in seconds, such as "30s"', abort: true })
    .refine((it) => parseFloat(it) >= min && parseFloat(it) <= max, `must be between ${min}s and ${max}s`);
