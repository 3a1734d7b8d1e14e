/** Compute Engine's zonal operations. */
import { STATUS_CODES } from "node:http";
import { z } from "zod";
import { MINUTE } from "../../spec/duration.js";
import { invalid, notFound, type OperationError } from "./errors.js";
import type { Outcome } from "./machine-store.js";
import { link, nextId, zonePath } from "./names.js";

/** Google's `wait` gives up after about this long, and returns the operation unfinished. */
const LONGEST_WAIT = 2 * MINUTE;

const requestIdSchema = z.guid().regex(/[1-9a-f]/i);

interface Work {
  target: string;
  id: string;
  outcome: Outcome;
}

function failed({ status, code, message, errorDetails }: OperationError) {
  return {
    httpErrorStatusCode: status,
    httpErrorMessage: STATUS_CODES[status]?.toUpperCase(),
    error: { errors: [{ code, message, errorDetails }] },
  };
}

export class Operations {
  private readonly byPath = new Map<string, { resource: object; done: Promise<void> }>();
  private readonly byRequest = new Map<string, object>();

  /** Begins the work, unless this request id has begun some: then it gives that operation, even a failed one. */
  begin(zone: string, operationType: string, requestId: string | null, start: () => Work): object {
    if (requestId !== null && !requestIdSchema.safeParse(requestId).success) {
      throw invalid(`Invalid value for field 'requestId': '${requestId}'. It must be a UUID that is not all zeros.`);
    }
    const requestKey = `${zone}/${operationType}/${requestId}`;
    const earlier = this.byRequest.get(requestKey);
    if (earlier) return earlier;

    const { target, id: targetId, outcome } = start();
    const id = nextId();
    const path = `${zonePath(zone)}/operations/operation-${id}`;
    const resource = {
      kind: "compute#operation",
      id,
      name: `operation-${id}`,
      selfLink: link(path),
      zone: link(zonePath(zone)),
      operationType,
      clientOperationId: requestId ?? undefined,
      targetLink: link(target),
      targetId,
      status: "RUNNING",
      insertTime: new Date().toISOString(),
    };
    const done = outcome.then((error) => {
      Object.assign(resource, { status: "DONE", endTime: new Date().toISOString() }, error && failed(error));
    });
    this.byPath.set(path, { resource, done });
    if (requestId !== null) this.byRequest.set(requestKey, resource);
    return resource;
  }

  get(zone: string, name: string): object {
    return this.find(zone, name).resource;
  }

  wait(zone: string, name: string): Promise<object> {
    const { resource, done } = this.find(zone, name);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, LONGEST_WAIT, resource);
      void done.then(() => {
        clearTimeout(timer);
        resolve(resource);
      });
    });
  }

  private find(zone: string, name: string) {
    const path = `${zonePath(zone)}/operations/${name}`;
    const operation = this.byPath.get(path);
    if (!operation) throw notFound(path);
    return operation;
  }
}
