/** `upgradeSettings`, with the names and units of `gcp.container.NodePool`. */
import { z } from "zod";
import { crossCheck } from "./cross-check.js";
import { DAY, duration, HOUR } from "./duration.js";
import { LIMITS } from "./limits.js";

const wait = duration({ max: LIMITS.longestWait });

const standardRolloutPolicy = z
  .strictObject({
    /** Blue nodes drained in a batch. Zero skips the drain phase. Default: 1. */
    batchNodeCount: z.int().min(0).max(LIMITS.nodes).optional(),
    /** The same as a share of blue, from 0 to 1: rounded down, but at least one node. Zero skips the drain phase. */
    batchPercentage: z.number().min(0).max(1, "must be a share from 0 to 1, such as 0.25 for 25%").optional(),
    /** The wait after each batch. Default: `0s`. */
    batchSoakDuration: wait.default(0),
  })
  .refine((it) => it.batchNodeCount === undefined || it.batchPercentage === undefined, {
    path: ["batchPercentage"],
    message: "cannot go with batchNodeCount: remove one of them",
  });

const blueGreenSettings = z
  .strictObject({
    /** How long blue is kept after its drain. Default: `3600s`. With the batch soaks, it ends after seven days. */
    nodePoolSoakDuration: wait.optional(),
    standardRolloutPolicy: standardRolloutPolicy.optional(),
    /** Chooses autoscaled blue-green, which needs `autoscaling`. */
    autoscaledRolloutPolicy: z
      .strictObject({
        /** How long cordoned blue nodes may keep working. Default: `3d`. */
        waitForDrainDuration: wait.default(3 * DAY),
      })
      .optional(),
  })
  .check(
    crossCheck((it, refuse) => {
      for (const field of ["standardRolloutPolicy", "nodePoolSoakDuration"] as const) {
        if (!it.autoscaledRolloutPolicy || it[field] === undefined) continue;
        refuse(field, "cannot go with autoscaledRolloutPolicy: remove it");
      }
    }),
  );

const parallel = z.int().min(0).max(LIMITS.maxParallel);

const fields = z.strictObject({
  /** Default: `SURGE`. A flex-start pool always uses `SHORT_LIVED`, which has no settings. */
  strategy: z.enum(["SURGE", "BLUE_GREEN", "SHORT_LIVED"]).optional(),
  /** Extra machines in a zone during a surge upgrade. Default: 1. */
  maxSurge: parallel.optional(),
  /**
   * Nodes in a zone that may be out of service during a surge upgrade. With `"auto"`, as many as the other nodes have
   * room for the pods of, up to `maxParallel`. Default: 0.
   */
  maxUnavailable: z
    .union([parallel, z.literal("auto")], `must be a whole number from 0 to ${LIMITS.maxParallel}, or "auto"`)
    .optional(),
  /** With `"auto"`, the share of a zone's CPU and memory that stays free for growth, from 0 to 1. Default: 0.05. */
  headroom: z.number().min(0).max(1).optional(),
  /** While surge machines boot, move pods that have a budget into free room on the new nodes. Default: true. */
  movePodsAhead: z.boolean().default(true),
  /**
   * Let `maxUnavailable` empty old nodes while the first machines boot, and let `"auto"` use the room on old nodes. A pod
   * that starts quickly, and whose workload stays up meanwhile, may then move more than once. Default: true.
   */
  parkPods: z.boolean().default(true),
  /** The wait between one zone of a surge upgrade and the next. Default: none. */
  zoneSoakDuration: wait.optional(),
  /** Nodes replaced or drained at once. Default: 20. At most 100. */
  maxParallel: parallel.min(1).default(LIMITS.defaultParallel),
  /** Wait for a Spot surge node before draining an old one. GKE does not. Default: true. */
  waitForSpot: z.boolean().default(true),
  blueGreenSettings: blueGreenSettings.optional(),
});

export const upgradeSettings = fields
  .check(
    crossCheck((it, refuse) => {
      const { strategy = "SURGE", maxSurge = 1, maxUnavailable = 0 } = it;
      if (strategy !== "BLUE_GREEN" && it.blueGreenSettings) refuse("blueGreenSettings", 'needs strategy "BLUE_GREEN"');
      if (it.headroom !== undefined && maxUnavailable !== "auto") refuse("headroom", 'needs maxUnavailable "auto"');
      if (strategy !== "SURGE") {
        for (const field of ["maxSurge", "maxUnavailable", "zoneSoakDuration"] as const) {
          if (it[field]) refuse(field, `has no effect with strategy "${strategy}": remove it`);
        }
      } else if (maxUnavailable === "auto") {
        if (!maxSurge)
          refuse(
            "maxSurge",
            'must be at least 1 with maxUnavailable "auto", which needs a new node to try the revision on',
          );
      } else if (!maxSurge && !maxUnavailable) {
        refuse("maxSurge", "cannot be 0 while maxUnavailable is 0, as no node could be replaced: raise one of them");
      } else if (maxSurge + maxUnavailable > LIMITS.maxParallel) {
        refuse("maxSurge", `plus maxUnavailable (${maxUnavailable}) must be at most ${LIMITS.maxParallel}`);
      }
    }),
  )
  .transform(({ blueGreenSettings: blueGreen, ...it }) => ({
    ...it,
    // A rollback and a change to flex-start still surge, so every strategy has a window.
    maxSurge: (it.strategy ?? "SURGE") === "SURGE" ? (it.maxSurge ?? 1) : 1,
    maxUnavailable: it.maxUnavailable === "auto" ? 0 : (it.maxUnavailable ?? 0),
    auto: it.maxUnavailable === "auto",
    headroom: it.headroom ?? 0.05,
    poolSoak: blueGreen?.nodePoolSoakDuration ?? HOUR,
    batches: blueGreen?.standardRolloutPolicy ?? standardRolloutPolicy.parse({}),
    waitForDrain: blueGreen?.autoscaledRolloutPolicy?.waitForDrainDuration,
  }));

export type UpgradeSettings = z.output<typeof upgradeSettings>;

/** Zero means that the drain phase is skipped. */
export function batchSize({ batches }: UpgradeSettings, blue: number): number {
  const { batchNodeCount = 1, batchPercentage } = batches;
  if (batchPercentage === undefined) return batchNodeCount;
  // The nudge keeps 0.29 of 100 at 29.
  return batchPercentage && Math.max(1, Math.floor(batchPercentage * blue + 1e-9));
}
