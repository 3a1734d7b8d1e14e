/** A pool's `drain`, `health` and `maintenanceWindows`. Changing them replaces no machine. */
import { z } from "zod";
import { DAY, duration, HOUR, MINUTE, SECOND } from "./duration.js";
import { LIMITS } from "./limits.js";

const drainRule = z
  .strictObject({
    /** The pods' namespace, in which `*` stands for any text. Default: every namespace. */
    namespace: z
      .string()
      .max(63)
      .regex(/^[-a-z0-9*]+$/, 'must be a namespace, such as "rook-ceph" or "team-*"')
      .optional(),
    /** Labels that the pods must all have. Default: none. */
    matchLabels: z.record(z.string().min(1), z.string()).optional(),
    /**
     * `skip`: the pod is not evicted, and goes with its node. `wait`: the node waits until the pod ends. `evict`: the
     * pod is evicted although it has no controller, is marked as protected or has data on the node.
     */
    behavior: z.enum(["skip", "wait", "evict"]),
  })
  .refine(({ namespace, matchLabels = {} }) => namespace !== undefined || Object.keys(matchLabels).length > 0, {
    path: ["namespace"],
    message: 'or matchLabels is required: to match every pod, give the namespace "*"',
  });
export type DrainRule = z.output<typeof drainRule>;

export const drain = z.strictObject({
  /** How long a pod may hold up its node's drain. A pod's own grace period does not count. Default: `1h`. */
  timeout: duration().default(HOUR),
  /**
   * `pause` stops the rollout. `skip` leaves the node and goes on. `force` does as GKE does: it deletes the pods
   * whatever their budgets say, and caps grace periods at an hour. Default: `pause`.
   */
  onTimeout: z.enum(["pause", "skip", "force"]).default("pause"),
  /** How long to wait for the evicted pods' volumes to detach before deleting the machine anyway. Default: `10m`. */
  volumeTimeout: duration().default(10 * MINUTE),
  /**
   * The least time from a node's exclusion from load balancers to its deletion. Default: `2m` if a Service of type
   * LoadBalancer or NodePort sends traffic to the node, and otherwise none.
   */
  loadBalancerDelay: duration({ max: HOUR }).optional(),
  /**
   * Budgets, as `namespace/name`, that stay shut on purpose because an operator moves the pods. `*` stands for any
   * text. Default: none.
   */
  operatorBudgets: z
    .array(
      z
        .string()
        .max(320)
        .regex(/^[-a-z0-9*]+\/[-.a-z0-9*]+$/, 'must be "namespace/name", in which * stands for any text'),
    )
    .max(LIMITS.rules)
    .default([]),
  /** How to treat pods whose needs cannot be told from their spec. The first rule that matches holds. Default: none. */
  rules: z.array(drainRule).max(LIMITS.rules).default([]),
  /** Delete a pod that is not ready when its budget refuses to let it go. Default: false. */
  deleteUnhealthyPods: z.boolean().default(false),
  /**
   * Evict a Deployment's pod only once its successor is ready, as many at once as the Deployment's `maxSurge` allows.
   * Default: false.
   */
  surgeReplicas: z.boolean().default(false),
  /** As `surgeReplicas`, but only for Deployments with one replica. Default: false. */
  surgeSingleReplicas: z.boolean().default(false),
});

export const request = {
  url: z.url({ protocol: /^https?$/ }),
  /** Sent with each request, and kept secret. */
  headers: z.record(z.string().regex(/^[-\w]+$/), z.string().regex(/^[\t -~]*$/, "must be plain text")).optional(),
};

export const checks = {
  /** Passes while a GET of the URL answers 2xx. Default: none. */
  http: z.strictObject(request).optional(),
  /** Passes while the query has a result, and every sample is within `min` and `max`. Default: none. */
  prometheus: z
    .strictObject({ ...request, query: z.string().min(1), min: z.number().optional(), max: z.number().optional() })
    .refine(({ min, max }) => (min ?? max) !== undefined, { path: ["max"], message: "is required unless min is set" })
    .optional(),
};
export type Checks = z.output<z.ZodObject<typeof checks>>;

export const health = z.strictObject({
  /** How long a new node must stay healthy before it counts. Default: `30s`. */
  stableFor: duration({ max: DAY }).default(30 * SECOND),
  /** How long a new machine has to become a healthy node. Default: `15m`. */
  joinTimeout: duration({ min: SECOND, max: DAY }).default(15 * MINUTE),
  /** How much longer a machine that missed `joinTimeout` is kept, outside a rollout. It may still join. Default: `10m`. */
  reclaimAfter: duration({ max: DAY }).default(10 * MINUTE),
  /** How long a workload may stay short of ready pods after one has moved, before the gate fails. Default: `10m`. */
  readyTimeout: duration({ min: SECOND, max: DAY }).default(10 * MINUTE),
  /** How long a new node, a crash-looping or refused pod, or a check may keep failing before the gate does. Default: `1m`. */
  failAfter: duration({ max: DAY }).default(MINUTE),
  /** What a failed gate does. A strategy that cannot roll back pauses. Default: `rollback`. */
  onFailure: z.enum(["rollback", "pause"]).default("rollback"),
  /** Start a rollout although `http` or `prometheus` fails. The check counts once it has passed. Default: false. */
  startWhenFailing: z.boolean().default(false),
  /**
   * The resource under which a new node must list its GPUs before it counts, or `none` where no node lists them, as
   * with a DRA driver. Default: any resource under `nvidia.com/`.
   */
  gpuResource: z
    .string()
    .regex(/^(none|[-.a-z0-9]+\/[-.\w]+)$/, 'must be a resource, such as "nvidia.com/gpu", or "none"')
    .optional(),
});

export const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"] as const;

function isTimeZone(timeZone: string) {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

export const maintenanceWindow = z.strictObject({
  /** The days on which it opens. Default: every day. */
  days: z.array(z.enum(WEEKDAYS)).min(1).optional(),
  /** The local time at which it opens, as `HH:MM`. */
  startTime: z.string().regex(/^([01]\d|2[0-3]):[0-5]\d$/, 'must be a time of day, such as "02:30"'),
  /** How long it stays open. */
  duration: duration({ min: MINUTE, max: 7 * DAY }),
  /** An IANA time zone. Default: `UTC`. */
  timeZone: z.string().refine(isTimeZone, 'must be an IANA time zone, such as "Europe/Amsterdam"').default("UTC"),
});
export type MaintenanceWindow = z.output<typeof maintenanceWindow>;
