/** Google says no in an HTTP error, with camelCase reasons, or in a finished operation, with UPPER_SNAKE codes. */
import type { Failure } from "../../engine/model/cluster.js";
import { MachineError } from "../../runtime/ports.js";
import { messageOf } from "../../spec/errors.js";

/** A refusal from either channel. */
export interface Complaint {
  status?: number;
  codes: string[];
  message: string;
}

/** Keeps the HTTP status, but nothing of the library's error, which holds the whole request and so its secrets. */
export class GoogleError extends MachineError {
  constructor(
    failure: Failure,
    readonly status?: number,
    /** A quota of calls is used up, and refills with the next minute. */
    readonly isRateLimit = false,
  ) {
    super(failure);
  }
}

export const refusal = (kind: Failure["kind"], message: string, scope: Failure["scope"] = "all") =>
  new GoogleError({ kind, scope, message });

/** GKE refuses an operation beside an incompatible one. Only the message says so every time. */
export const BUSY = /incompatible operation|Please wait and try again once it is done|Too many operations/;

const RATE_LIMIT = /ratelimitExceeded|RATE_LIMIT_EXCEEDED/i;

/** The first match decides. Each is tried on the status, the codes and the message, in that order on one line. */
const CLASSES: [RegExp, Failure["kind"], Failure["scope"]][] = [
  // These come as 400 or 403, and one has QUOTA in its name.
  [RATE_LIMIT, "transient", "all"],
  [/RATE_EXCEEDED|CONCURRENT_OPERATIONS|resourceNotReady/i, "transient", "all"],
  [BUSY, "transient", "all"],
  // Only the message tells one fault of a reservation from another. A misspelt name must not fall back to on-demand.
  [/reservations? .*do(es)? not exist/i, "invalid", "all"],
  [
    /reservation.* (available|enough) resources|available resources .*reservation|reservation to be in READY/i,
    "reservation",
    "zone",
  ],
  [/RESOURCE_POOL_EXHAUSTED|INSUFFICIENT_?CAPACITY/i, "stockout", "zone"],
  // Seen when a Spot machine is preempted while it is being created.
  [/UNSUPPORTED_OPERATION/, "stockout", "zone"],
  [/QUOTA_?EXCEEDED|Insufficient \w+ quota/i, "quota", "region"],
  [/(Machine|Accelerator) type .*does not exist in zone|acceleratorTypes\/\S+ was not found/i, "invalid", "zone"],
  [/Invalid machine type/i, "invalid", "zone"],
  [/IP_SPACE_EXHAUSTED/, "invalid", "all"],
  [/^40[13] |PERMISSIONS_ERROR|Constraint constraints\//, "denied", "all"],
  [/^4(?!08|29)\d\d /, "invalid", "all"],
];

export function classify({ status, codes, message }: Complaint): GoogleError {
  const line = [status, ...codes, message].join(" ");
  const [, kind, scope] =
    CLASSES.find(([pattern]) => pattern.test(line)) ?? ([undefined, "transient", "zone"] as const);
  return new GoogleError({ kind, scope, message }, status, RATE_LIMIT.test(line));
}

interface Thrown {
  config?: unknown;
  response?: {
    status: number;
    data?: { error?: string | { message?: string; errors?: { reason?: string }[]; details?: { reason?: string }[] } };
  };
}

/** Reads what a client library threw. */
export function fromThrown(thrown: unknown): GoogleError {
  if (thrown instanceof GoogleError) return thrown;
  const { config, response } = (thrown ?? {}) as Thrown;
  if (!response) {
    // Without a request, the library stopped earlier, which it does when it finds no credentials.
    return config
      ? refusal("unknown", `no reply from Google Cloud: ${messageOf(thrown)}`)
      : refusal("denied", messageOf(thrown));
  }
  const { status, data } = response;
  // Only the token endpoint gives its error as a string, such as `invalid_grant`.
  if (typeof data?.error === "string" && status < 500) return refusal("denied", `credentials refused: ${data.error}`);
  const { message = `HTTP ${status}`, errors = [], details = [] } = typeof data?.error === "object" ? data.error : {};
  return classify({ status, message, codes: [...errors, ...details].flatMap(({ reason }) => reason ?? []) });
}

/** Whatever `work` throws comes out as a `GoogleError`. */
export async function guarded<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw fromThrown(error);
  }
}
