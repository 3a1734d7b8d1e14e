/** What the hooks of our dynamic resources share. They run in Pulumi's provider process. */
import type { z } from "zod";
import { messageOf, UserError } from "../../spec/errors.js";
import { problemsOf } from "../../spec/parse.js";
import { connection } from "../../spec/pool.js";

/** What Pulumi puts in place of a value that is not known during a preview. */
const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export const hasUnknowns = (value: unknown) => JSON.stringify(value ?? null).includes(UNKNOWN);

/** Inputs as hooks get them, with the outputs of the last run if they come from the state. */
export type Props<Input> = Input & {
  owner: string;
  claim?: string;
  isPreview?: boolean;
  __provider: string;
  clusterId?: string;
  incarnation?: string;
};

/** The inputs that the user gave. */
export function inputOf<Input>(props: Props<Input>, outputs: readonly string[] = []): Input {
  const own = new Set(["owner", "claim", "__provider", "clusterId", "incarnation", ...outputs]);
  return Object.fromEntries(Object.entries(props).filter(([field]) => !own.has(field))) as Input;
}

/** Pulumi would quote the value of a failure's `property`, whole and secret or not, so the field is in the reason. */
export const failure = (field: string, message: string) => ({ property: "", reason: `${field} ${message}` });

/** Faults of the values that are known. Pulumi checks again once all are, before anything changes. */
export function checkInput(schema: z.ZodType, input: object) {
  // No rule compares these with other fields, and they are what a first preview most often lacks.
  const rulesCanTell = !hasUnknowns(Object.entries(input).filter(([field]) => !(field in connection)));
  const valueAt = (path: PropertyKey[]) =>
    path.reduce<unknown>((at, key) => (at as Record<PropertyKey, unknown> | null)?.[key], input);
  return problemsOf(schema, input)
    .filter(({ path, byRule }) => (rulesCanTell || !byRule) && !hasUnknowns(valueAt(path)))
    .map(({ field, message }) => failure(field, message));
}

/** `destroy` does not run the program, so the environment is the only way to ask for something at that moment. */
export const isNamedIn = (variable: `NODEPOOLS_${"TEARDOWN" | "CLUSTER_GONE" | "TAKE_OVER"}`, name: string) =>
  (process.env[variable] ?? "").split(/[\s,]+/).includes(name);

/**
 * Besides reporting the message, Pulumi logs `${error}: ${error.stack}` when `diff`, `read` or `delete` fails. This
 * turns that into one short line, except for a fault of ours.
 */
export const asUserError = (name: string, outcome: string) => (error: unknown) => {
  if (error instanceof TypeError) throw error;
  throw Object.assign(new Error(messageOf(error)), { toString: () => name, stack: outcome });
};

/** Makes Pulumi record the resource although the step has failed, so that `destroy` finds it and `up` goes on. */
export function partialFailure(id: string, properties: object, error: unknown) {
  const reason = messageOf(error);
  return Object.assign(new Error(reason), {
    id,
    properties: JSON.parse(JSON.stringify(properties)) as object,
    reasons: [reason],
  });
}

export class WrongCluster extends UserError {}

export function assertPinned(
  name: string,
  pinned: string | undefined,
  found: string,
  otherwise = "choose another `name` to start afresh in this one",
) {
  if (pinned === undefined || pinned === found) return;
  throw new WrongCluster(
    `${name} belongs to cluster ${pinned}, but the kubeconfig leads to cluster ${found}. ` +
      `Point it at the right cluster, or ${otherwise}`,
  );
}
