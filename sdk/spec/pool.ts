/** The inputs of a `NodePool`. */
import { z } from "zod";
import { cloudSchema } from "./cloud.js";
import { checkAgainstCloud, checkFallbackAgainstCloud } from "./cloud-limits.js";
import { crossCheck, type Refuse } from "./cross-check.js";
import { duration } from "./duration.js";
import { hooks } from "./hooks.js";
import { LIMITS } from "./limits.js";
import {
  labels,
  type MachineConfig,
  machineConfig,
  maxPodsPerNode,
  networkConfig,
  taints,
  version,
} from "./node-config.js";
import { fallbackRule, zones } from "./rules.js";
import { checks, drain, health, maintenanceWindow, request } from "./safeguards.js";
import { type UpgradeSettings, upgradeSettings } from "./upgrade.js";

export const resourceName = z
  .string()
  .regex(
    /^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$/,
    "must be up to 40 lowercase letters, digits or `-`, starting with a letter",
  );

export const connection = {
  /** A kubeconfig's contents or path. Always kept secret. Default: `KUBECONFIG`, or else `~/.kube/config`. */
  kubeconfig: z.string().min(1).optional(),
  /** The kubeconfig context. Default: its current one. */
  context: z.string().min(1).optional(),
  /** Where the machines are. Always kept secret. */
  cloud: cloudSchema,
};

const count = z.int().min(0).max(LIMITS.nodes);

export const autoscaling = z
  .strictObject({
    /** The fewest nodes in each zone. Default: 0. */
    minNodeCount: count.optional(),
    /** The most nodes in each zone. */
    maxNodeCount: count.optional(),
    /** The fewest nodes in all zones together. Default: 0. */
    totalMinNodeCount: count.optional(),
    /** The most nodes in all zones together. */
    totalMaxNodeCount: count.optional(),
    /** The pool grows in its smallest zone that suits the pods and has machines. Default: `BALANCED`. */
    locationPolicy: z
      .literal("BALANCED", 'can only be "BALANCED", which also moves on when a zone is sold out: remove it')
      .optional(),
  })
  .check(
    crossCheck((it, refuse) => {
      const total = (it.totalMinNodeCount ?? it.totalMaxNodeCount) !== undefined;
      const [min, max] = total
        ? (["totalMinNodeCount", "totalMaxNodeCount"] as const)
        : (["minNodeCount", "maxNodeCount"] as const);
      if (total && (it.minNodeCount ?? it.maxNodeCount) !== undefined) {
        refuse("", "must give limits for each zone or total ones, not both");
      } else if (it[max] === undefined) refuse(max, "is required");
      else if ((it[min] ?? 0) > it[max]) refuse(min, `must be at most ${max} (${it[max]})`);
    }),
  );

/** What the cluster's custom resource holds in the clear. None of it replaces a machine. */
export const settingFields = {
  /** The zones, all in one region. Adding one creates machines, and removing one drains it. */
  nodeLocations: zones,
  /** Nodes in each zone. Give this or `autoscaling`. */
  nodeCount: count.optional(),
  /** Limits within which the pool follows demand. */
  autoscaling: autoscaling.optional(),
  /** How machines are replaced. Changing it replaces none. */
  upgradeSettings: upgradeSettings.prefault({}),
  /** How a node is emptied. */
  drain: drain.prefault({}),
  /** When rollouts may start. A surge upgrade pauses outside them. Default: any time. */
  maintenanceWindows: z.array(maintenanceWindow).max(50).default([]),
  /** Pools of this cluster that must be Ready before a rollout starts. Default: none. */
  after: z.array(resourceName).max(100).optional(),
  /** The same for the pools in `dependsOn`, as far as they are in this cluster. The resource sets it. */
  dependsOnPools: z.array(z.string()).optional(),
  /** Recycle a node by deleting it before its replacement is created, for a full reservation. Default: false. */
  recycleDeletesFirst: z.boolean().default(false),
  /** How long `pulumi up` waits for a machine that is sold out. Default: `1h` in a rollout, and otherwise `1m`. */
  capacityTimeout: duration().optional(),
};

export const DELETION_POLICIES = ["DELETE", "ABANDON", "PREVENT"] as const;

export const fallback = z.array(fallbackRule).max(LIMITS.rules).default([]);

export const poolFields = z.strictObject({
  /** The pool's name in the cluster. Default: the resource's name. Changing it makes a new pool and drains this one. */
  name: resourceName,
  ...connection,
  ...settingFields,
  /** The nodes' exact Kubernetes version. Changing it replaces machines. */
  version,
  nodeConfig: machineConfig.extend({
    /** Kubernetes labels. They change in place. Default: none. */
    labels: labels.optional(),
    /** Kubernetes taints. They change in place. Default: none. */
    taints: taints.optional(),
    /** Taints that a node joins with and that an agent removes. The node counts once they are gone. Default: none. */
    startupTaints: taints.optional(),
  }),
  /** Changing it replaces machines. */
  networkConfig: networkConfig.optional(),
  /** Changing it replaces machines. Default: 110. */
  maxPodsPerNode: maxPodsPerNode.optional(),
  /** Rules tried in order when `nodeConfig` cannot be had. Changing them affects only new machines. Default: none. */
  fallback,
  /** When a new node counts, and when a rollout has failed. */
  health: health.extend(checks).prefault({}),
  /** Your own steps for each node. Default: none. */
  hooks: hooks.optional(),
  /** Gets a POST of JSON when a rollout starts, needs a person, rolls back or ends. Default: none. */
  notify: z.strictObject(request).optional(),
  /** Return from `pulumi up` at a long wait, such as a soak, and let a later runner finish. Default: false. */
  detach: z.boolean().default(false),
  /** On deletion, delete the machines without a drain, as when the whole cluster goes. Default: false. */
  teardown: z.boolean().default(false),
  /** Running nodes that become the pool's, as they are, when it is created. Default: none. */
  adopt: z
    .strictObject({
      /** The labels of those nodes. */
      nodeSelector: z.record(z.string(), z.string()).refine((all) => Object.keys(all).length > 0, "must have a label"),
    })
    .optional(),
  /** On deletion, `ABANDON` hands the machines back as they run, and `PREVENT` refuses. Default: `DELETE`. */
  deletionPolicy: z.enum(DELETION_POLICIES).default("DELETE"),
});

/** What autoscaled blue-green and flex-start need, in our pools and in GKE's alike. */
export function checkStrategy(
  {
    upgradeSettings,
    autoscaling,
    nodeConfig,
  }: {
    upgradeSettings: UpgradeSettings;
    autoscaling?: unknown;
    nodeConfig: Pick<MachineConfig, "flexStart" | "spot"> & {
      reservationAffinity?: { consumeReservationType: string };
    };
  },
  refuse: Refuse,
) {
  if (upgradeSettings.waitForDrain !== undefined && !autoscaling) {
    refuse("autoscaling", "is required with autoscaledRolloutPolicy: set it in place of nodeCount");
  }
  if (nodeConfig.flexStart) {
    if (nodeConfig.spot) refuse("nodeConfig.spot", "cannot go with flexStart: remove one of them");
    if ((nodeConfig.reservationAffinity?.consumeReservationType ?? "NO_RESERVATION") !== "NO_RESERVATION") {
      refuse("nodeConfig.reservationAffinity", "must be NO_RESERVATION with flexStart");
    }
    if ((upgradeSettings.strategy ?? "SHORT_LIVED") !== "SHORT_LIVED") {
      refuse(
        "upgradeSettings.strategy",
        "cannot be chosen with flexStart, which always upgrades short-lived: remove it",
      );
    }
  } else if (upgradeSettings.strategy === "SHORT_LIVED") {
    refuse("upgradeSettings.strategy", "needs nodeConfig.flexStart");
  }
}

export function checkTemplateSize(
  { version, nodeConfig, networkConfig }: { version?: string; nodeConfig?: object; networkConfig?: object },
  refuse: Refuse,
) {
  if (Buffer.byteLength(JSON.stringify([version, nodeConfig, networkConfig])) <= LIMITS.templateBytes) return;
  refuse("nodeConfig", `must be under ${LIMITS.templateBytes / 1024} KiB: have the startup script fetch large files`);
}

export const poolSchema = poolFields.check(
  crossCheck((pool, refuse) => {
    const { nodeCount, autoscaling, nodeLocations } = pool;
    if ((nodeCount === undefined) === !autoscaling) refuse("nodeCount", "or autoscaling is required, but not both");
    if ((nodeCount ?? autoscaling?.maxNodeCount ?? 0) * nodeLocations.length > LIMITS.nodes) {
      refuse(
        autoscaling ? "autoscaling" : "nodeCount",
        `must give at most ${LIMITS.nodes} nodes in all zones together`,
      );
    }
    checkStrategy(pool, refuse);
    checkTemplateSize(pool, refuse);
    checkAgainstCloud(pool, refuse);
    checkFallbackAgainstCloud(pool, refuse);
  }),
);

export type PoolInput = z.input<typeof poolSchema>;
export type Pool = z.output<typeof poolSchema>;
