/** A value that a preview lacks is no ground for a violation. Pulumi runs the policies again once it is known. */
import { unknownCheckingProxy, UnknownValueError } from "@pulumi/policy";
import { runtime } from "@pulumi/pulumi";
import type { z } from "zod";
import { checkInput } from "../sdk/resources/provider/inputs.js";

/** The value, or undefined if reading it meets an unknown one. */
export function ifKnown<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof UnknownValueError) return undefined;
    throw error;
  }
}

/** Plain data with one mark for every unknown, and without nulls or a provider's bookkeeping, such as `__defaults`. */
function snapshot(value: unknown): unknown {
  if (typeof value !== "object" || !value) return value;
  const entries = Object.keys(value).map((key) => {
    const [field] = ifKnown(() => [(value as Record<string, unknown>)[key]]) ?? [runtime.unknownValue];
    return [key, snapshot(field)] as const;
  });
  if (Array.isArray(value)) return entries.map(([, item]) => item);
  return Object.fromEntries(entries.filter(([key, field]) => field != null && !key.startsWith("__")));
}

/** A copy that throws where an unknown value is read. */
export const guarded = <T>(props: object) => (unknownCheckingProxy as (props: unknown) => T)(snapshot(props));

/** As sentences that start with the field, and quote no secret. */
export const faultsOf = (schema: z.ZodType, input: object) =>
  checkInput(schema, snapshot(input) as object).map(({ reason }) => reason);

export const parsed = <Schema extends z.ZodType>(schema: Schema, input: unknown) =>
  schema.safeParse(snapshot(input)).data;
