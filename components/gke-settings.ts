/** Our settings, checked and respelt for `gcp.container.NodePool`. */
import { z } from "zod";
import { DAY, HOUR, SECOND } from "../sdk/spec/duration.js";
import { GKE_NODE_FIELDS } from "../sdk/spec/gke-fields.js";
import { LIMITS } from "../sdk/spec/limits.js";
import { Label } from "../sdk/spec/names.js";
import type { Taint } from "../sdk/spec/node-config.js";
import { parse } from "../sdk/spec/parse.js";
import { type PoolInput, poolFields, poolSchema } from "../sdk/spec/pool.js";
import type { UpgradeSettings } from "../sdk/spec/upgrade.js";

const nodeConfig = poolFields.shape.nodeConfig.omit({ image: true, instanceTemplate: true, startupScript: true });
export type GkeNodeConfig = z.input<typeof nodeConfig>;

type Upgrade = NonNullable<PoolInput["upgradeSettings"]>;
export interface GkeUpgradeSettings extends Pick<Upgrade, "strategy" | "maxSurge" | "blueGreenSettings"> {
  /** Nodes in a zone that may be out of service during a surge upgrade. Default: 0. */
  maxUnavailable?: number;
}

/** Narrows our schema to what GKE has. The pool's own schema judges the values. */
const any = z.unknown().optional();
export const gkeUpgradeFields = z.strictObject({
  strategy: any,
  maxSurge: any,
  maxUnavailable: z.number().optional(),
  blueGreenSettings: any,
});

const gkeFields = z
  .strictObject({
    name: any,
    nodeLocations: any,
    nodeCount: any,
    autoscaling: any,
    maxPodsPerNode: any,
    upgradeSettings: any,
    nodeConfig,
    computeClass: z.string().min(1).max(63).optional(),
  })
  .superRefine(({ computeClass, nodeConfig: { labels = {}, taints = [], flexStart }, autoscaling }, context) => {
    const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", path, message });
    if (computeClass && (Label.computeClass in labels || taints.some(({ key }) => key === Label.computeClass)))
      refuse(`sets the label and taint ${Label.computeClass}: remove yours from nodeConfig`, "computeClass");
    if (flexStart && !autoscaling) refuse("is required with flexStart: set it in place of nodeCount", "autoscaling");
  });

/** Stand in for what our own pools require and GKE's do not. */
const UNUSED = { name: "pool", version: "1.0.0", cloud: { kind: "gce", project: "unused" } };

export function checkPool(settings: object, what: string) {
  const { computeClass: _, name = UNUSED.name, ...pool } = settings as Record<string, unknown>;
  const { autoscaling, nodeConfig } = parse(gkeFields, settings, what);
  // GKE has these, and our own pools on Compute Engine do not.
  const { locationPolicy: _policy, ...limits } = (autoscaling ?? {}) as { locationPolicy?: string };
  const ours = Object.entries(pool.nodeConfig as object).filter(([field]) => !(field in GKE_NODE_FIELDS));
  const guestAccelerators = nodeConfig.guestAccelerators?.map(({ type, count }) => ({ type, count }));
  const common = { autoscaling: autoscaling && limits, nodeConfig: { ...Object.fromEntries(ours), guestAccelerators } };
  parse(poolSchema, { ...UNUSED, ...pool, ...common, name }, what);
}

export const checkNodeConfig = (part: object, what: string) =>
  parse(z.object({ nodeConfig: nodeConfig.partial() }), { nodeConfig: part }, what).nodeConfig;

export const seconds = (ms: number) => `${ms / SECOND}s`;

export const gkeTaint = ({ key, value, effect }: Taint) => ({
  key,
  value,
  effect: effect.replace(/\B[A-Z]/g, "_$&").toUpperCase(),
});

export function gkeUpgradeSettings(given: GkeUpgradeSettings, parsed: UpgradeSettings) {
  const { strategy = "SURGE", maxSurge, poolSoak, batches, waitForDrain } = parsed;
  if (strategy !== "BLUE_GREEN") return { strategy, maxSurge, maxUnavailable: given.maxUnavailable ?? 0 };
  if (waitForDrain !== undefined) {
    const autoscaledRolloutPolicy = { waitForDrainDuration: seconds(waitForDrain) };
    return { strategy, blueGreenSettings: { autoscaledRolloutPolicy } };
  }
  const { batchNodeCount = 1, batchPercentage, batchSoakDuration } = batches;
  const standardRolloutPolicy = {
    ...(batchPercentage === undefined ? { batchNodeCount } : { batchPercentage }),
    batchSoakDuration: seconds(batchSoakDuration),
  };
  return { strategy, blueGreenSettings: { nodePoolSoakDuration: seconds(poolSoak), standardRolloutPolicy } };
}

/** The provider's own two hours do not outlast two nodes whose budgets hold for GKE's hour each. */
const WORK = DAY;

export function timeoutsOf({ strategy, poolSoak, batches, waitForDrain }: UpgradeSettings) {
  // The number of batches follows the pool's size on the day, so only GKE's cap bounds their soaks.
  const soak = waitForDrain ?? (batches.batchSoakDuration ? LIMITS.longestWait : poolSoak);
  const hours = (ms: number) => `${Math.ceil(ms / HOUR)}h`;
  return { create: hours(WORK), update: hours(WORK + (strategy === "BLUE_GREEN" ? soak : 0)), delete: hours(WORK) };
}
