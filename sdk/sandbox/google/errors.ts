/** Google's two ways of saying no: an HTTP error, and an operation that is accepted and then fails. */
import type { ErrorChannel } from "../api.js";
import { zonePath } from "./names.js";

export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
    /** The gRPC name of the status, which GKE adds. */
    readonly rpcStatus?: string,
  ) {
    super(message);
  }

  get body() {
    const { status: code, reason, message, rpcStatus: status } = this;
    return { error: { code, message, status, errors: [{ domain: "global", reason, message }] } };
  }
}

export const invalid = (message: string) => new ApiError(400, "invalid", message);
export const notFound = (path: string) => new ApiError(404, "notFound", `The resource '${path}' was not found`);

/** Why an operation failed. */
export interface OperationError {
  status: number;
  code: string;
  message: string;
  errorDetails?: object[];
}

/** A lack of capacity, which Google reports on either channel. */
export interface Shortage extends OperationError {
  channel: ErrorChannel;
  /** What stands for `code` in an HTTP error. */
  reason: string;
}

export function stockout(zone: string, vmType: string, channel: ErrorChannel): Shortage {
  const metadatas = { zone, vmType };
  return {
    channel,
    status: 503,
    code: "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
    reason: "insufficientCapacity",
    message: `The zone '${zonePath(zone)}' does not have enough resources available to fulfill the request.`,
    errorDetails: [{ errorInfo: { domain: "compute.googleapis.com", reason: "resource_availability", metadatas } }],
  };
}

export function quotaExceeded(metric: string, limit: number, region: string, channel: ErrorChannel): Shortage {
  const metricName = `compute.googleapis.com/${metric.toLowerCase()}`;
  const limitName = `${metric.replaceAll("_", "-")}-per-project-region`;
  return {
    channel,
    status: 403,
    code: "QUOTA_EXCEEDED",
    reason: "quotaExceeded",
    message: `Quota '${metric}' exceeded.  Limit: ${limit.toFixed(1)} in region ${region}.`,
    errorDetails: [{ quotaInfo: { metricName, limitName, limit, dimensions: { region } } }],
  };
}

export function reservationUnusable(message: string, channel: ErrorChannel = "operation"): Shortage {
  return { channel, status: 412, code: "CONDITION_NOT_MET", reason: "conditionNotMet", message };
}
