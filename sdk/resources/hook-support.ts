/** What the hooks of our dynamic resources share. They run in Pulumi's provider process. */
import type { z } from "zod";
import { messageOf, UserError } from "../spec/errors.js";
import { problemsOf } from "../spec/parse.js";

/** What Pulumi puts in place of a value that is not known during a preview. */
const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export const hasUnknowns = (value: unknown) => JSON.stringify(value ?? null).includes(UNKNOWN);

/** Inputs as hooks get them, with the outputs of the last run if they come from the state. */
export type Props<Input> = Input & { owner: string; __provider: string; clusterId?: string; incarnation?: string };

/** The inputs that the user gave. */
export function inputOf<Input>(props: Props<Input>, outputs: readonly string[] = []): Input {
  const own = new Set(["owner", "__provider", "clusterId", "incarnation", ...outputs]);
  return Object.fromEntries(Object.entries(props).filter(([field]) => !own.has(field))) as Input;
}

/** Faults of the values that are known. */
export function checkInput(schema: z.ZodType, input: unknown) {
  const isUnknown = (path: PropertyKey[]) =>
    path.reduce<unknown>(
      (at, key) => (at === UNKNOWN ? at : (at as Record<PropertyKey, unknown> | null)?.[key]),
      input,
    ) === UNKNOWN;
  return problemsOf(schema, input)
    .filter(({ path }) => !isUnknown(path))
    .map(({ field, message }) => ({ property: field, reason: `${field} ${message}` }));
}

const orphaned = new AbortController();
let listening = false;

/** After `kill -9` of `pulumi` this process lives on, and the end of its stdin is the only sign. */
export function whileEngineLives(): AbortSignal {
  if (listening) return orphaned.signal;
  listening = true;
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => orphaned.abort());
  process.stdin.on("end", () => orphaned.abort()).resume();
  // Time enough to release a lease.
  orphaned.signal.addEventListener("abort", () => setTimeout(() => process.exit(1), 1000));
  return orphaned.signal;
}

export const print = (line: string) => void (orphaned.signal.aborted || console.log(line));

/** Pulumi prints a hook's stack beside its message, which helps only with a fault of ours. */
export function plain(error: unknown): never {
  if (error instanceof UserError) error.stack = "";
  throw error;
}

/** Makes Pulumi record the resource although the step has failed, so that `destroy` finds it and `up` goes on. */
export function partialFailure(id: string, properties: object, error: unknown) {
  const reason = messageOf(error);
  return Object.assign(new Error(reason), {
    id,
    properties: JSON.parse(JSON.stringify(properties)) as object,
    reasons: [reason],
  });
}

export function assertPinned(name: string, pinned: string | undefined, found: string) {
  if (pinned === undefined || pinned === found) return;
  throw new UserError(
    `${name} belongs to cluster ${pinned}, but the kubeconfig leads to cluster ${found}. Nothing was changed. ` +
      "Set `kubeconfig` or `context` to the right cluster, or choose another `name` to start afresh in this one",
  );
}
