/** A pool's `hooks`: the user's own steps for each node. Changing them replaces no machine. */
import { z } from "zod";
import { DAY, duration, MINUTE, SECOND } from "./duration.js";
import { request } from "./safeguards.js";

export const HOOK_POINTS = ["beforeDrain", "afterDrain", "afterReady"] as const;
export type HookPoint = (typeof HOOK_POINTS)[number];

const hook = z
  .strictObject({
    /** Posts JSON about the node, again and again, until the answer is 2xx. */
    http: z.strictObject(request).optional(),
    /** A suspended CronJob, as `namespace/name`. A Job is made from it, with `NODE_NAME` set, and must succeed. */
    cronJob: z
      .string()
      .regex(/^[-a-z0-9]{1,63}\/[a-z0-9][-.a-z0-9]{0,51}$/, 'must be "namespace/name"')
      .optional(),
    /** How long it has to pass before it counts as failed. Default: `30m`. */
    timeout: duration({ min: SECOND, max: DAY }).default(30 * MINUTE),
  })
  .refine(({ http, cronJob }) => !http !== !cronJob, "must have either http or cronJob");

const inOrder = z.array(hook).max(20).optional();

export const hooks = z.strictObject({
  /** Run in order once a node is cordoned, before any pod leaves it. Default: none. */
  beforeDrain: inOrder,
  /** Run in order once a node is empty, before its machine is deleted. Default: none. */
  afterDrain: inOrder,
  /** Run in order once a new node is healthy, before it counts. Default: none. */
  afterReady: inOrder,
});
export type Hooks = z.output<typeof hooks>;
