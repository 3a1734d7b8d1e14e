/** The inputs of a `ComputeClass`: the part of Google's API that our engine can honour, and where to run it. */
import { z } from "zod";
import { checkAgainstCloud, checkGoogleNames } from "./cloud-limits.js";
import { crossCheck } from "./cross-check.js";
import { DAY, duration, MINUTE } from "./duration.js";
import { labels, machineConfig, maxPodsPerNode, networkConfig, taints, version } from "./node-config.js";
import { checkTemplateSize, connection, resourceName, settingFields } from "./pool.js";
import {
  checkMachineRule,
  checkPoolsRule,
  locationPolicy,
  machineRuleFields,
  priorities,
  priorityScore,
  zones,
} from "./rules.js";
import { health } from "./safeguards.js";
import { FORMAT } from "./stored.js";

const location = z.strictObject({
  /** Limits the rule to these of the class's zones. */
  zones: zones.optional(),
  /** New nodes are spread evenly over the zones that have capacity, which meets both values. */
  locationPolicy: locationPolicy.optional(),
});

const rule = z
  .strictObject({
    ...machineRuleFields,
    gpu: machineRuleFields.gpu
      .unwrap()
      .extend({
        /** The node's image or startup script must bring the driver, so a version cannot be chosen. */
        driverVersion: z.enum(["default", "autoinstall-disabled"]).optional(),
      })
      .optional(),
    location: location.optional(),
    /** Existing pools to grow, in no order. It goes with no other field but `priorityScore`. */
    nodepools: z.array(resourceName).min(1).max(100).optional(),
    /** Replaces the list's order: higher goes first, and up to three rules may tie. On every rule, or on none. */
    priorityScore: priorityScore.optional(),
    /** Default: 110. */
    maxPodsPerNode: maxPodsPerNode.optional(),
    /** Labels for the rule's nodes. */
    nodeLabels: labels.optional(),
    /** Taints for the rule's nodes. */
    taints: taints.optional(),
  })
  .check(
    crossCheck((it, refuse) => {
      checkMachineRule(it, refuse);
      checkPoolsRule(it, refuse);
      if (
        it.storage?.localSSDCount &&
        it.reservations &&
        it.reservations.affinity !== "None" &&
        !it.machineType &&
        !it.gpu
      ) {
        refuse("storage.localSSDCount", "needs machineType when the rule uses reservations");
      }
    }),
  );
export type Rule = z.output<typeof rule>;

const percent = z.int().min(0).max(100);
export const autoscalingFields = {
  consolidationDelayMinutes: z.int().min(1).max(1440),
  consolidationThreshold: percent,
  gpuConsolidationThreshold: percent,
};
export const whenUnsatisfiable = z.enum(["ScaleUpAnyway", "DoNotScaleUp"]);

/** As in `spec` of a `cloud.google.com/v1` ComputeClass. */
export const classSpecFields = {
  /** Free text, which `nodepools status` shows. */
  description: z.string().max(4096).optional(),
  /** The rules, best first. */
  priorities: priorities(rule),
  /** For rules that have no such field of their own. */
  priorityDefaults: z.strictObject({ location: location.optional() }).optional(),
  /** Whether the class may create pools, rather than only grow those that carry its label. Default: off. */
  nodePoolAutoCreation: z.strictObject({ enabled: z.boolean().default(false) }).prefault({}),
  /** For all the class's nodes. */
  nodePoolConfig: z
    .strictObject({ nodeLabels: labels.optional(), taints: taints.optional(), serviceAccount: z.email().optional() })
    .optional(),
  /** When no rule can be met, `ScaleUpAnyway` takes any of the class's pools, or else E2 (any family on another cloud). Default: `ScaleUpAnyway`. */
  whenUnsatisfiable: whenUnsatisfiable.default("ScaleUpAnyway"),
  /** When an underused node is removed. */
  autoscalingPolicy: z
    .strictObject({
      /** Default: 10. */
      consolidationDelayMinutes: autoscalingFields.consolidationDelayMinutes.default(10),
      /** A node is underused when its pods request less than this percentage of both CPU and memory. Default: 50. */
      consolidationThreshold: percent.default(50),
      /** The same for a node with GPUs, where only they count. 0 means 100. Default: 50. */
      gpuConsolidationThreshold: percent.default(50),
    })
    .prefault({}),
  activeMigration: z
    .strictObject({
      /** Replace nodes when a better rule can be met. Default: false. */
      optimizeRulePriority: z.boolean().default(false),
      ensureAllDaemonSetPodsRunning: z.literal(false).optional(),
    })
    .prefault({}),
  /** Only GKE has Autopilot. */
  autopilot: z.strictObject({ enabled: z.literal(false).optional() }).optional(),
};

export const classSpec = z.strictObject(classSpecFields);

const { upgradeSettings, drain, maintenanceWindows } = settingFields;

/** What the pools that a class creates inherit as it was given. */
export const inheritedFields = { upgradeSettings, drain, maintenanceWindows, health: health.prefault({}) };

const classSettings = classSpec.extend({
  ...inheritedFields,
  /** The zones of the pools that it creates. Required with `nodePoolAutoCreation`. */
  nodeLocations: settingFields.nodeLocations.optional(),
  /** The spending guard: no node is added past these totals. */
  limits: z
    .strictObject({
      /** Default: 1,000. */
      cores: z.int().min(0).default(1000),
      /** Default: 32. */
      gpus: z.int().min(0).default(32),
    })
    .prefault({}),
  /** Damps active migration. */
  migrationLimits: z
    .strictObject({
      /** How old a node must be before it is replaced. Default: `1m`. */
      minNodeAge: duration({ max: DAY }).default(MINUTE),
      /** Default: 12. */
      nodesPerHour: z.int().min(1).max(1000).default(12),
    })
    .prefault({}),
});
export type ClassSettings = z.output<typeof classSettings>;

export const classSchema = classSettings
  .extend({
    /** What pods select with `cloud.google.com/compute-class`. Default: the resource's name. */
    name: z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, "must be up to 63 lowercase letters, digits or `-`"),
    ...connection,
    /** Of the pools that it creates. Changing it rolls them. Default: the control plane's when the class is created. */
    version: version.optional(),
    /** For the machines of the pools that it creates, where the rule says nothing else. Changing it rolls them. */
    nodeConfig: machineConfig
      .omit({
        machineType: true,
        spot: true,
        flexStart: true,
        maxRunDuration: true,
        guestAccelerators: true,
        reservationAffinity: true,
      })
      .optional(),
    /** For the pools that it creates. Changing it rolls them. */
    networkConfig: networkConfig.optional(),
    /** On deletion, delete its pools' machines without a drain. Default: false. */
    teardown: z.boolean().default(false),
  })
  .check(
    crossCheck(checkTemplateSize),
    crossCheck((it, refuse) => {
      if (!it.nodePoolAutoCreation.enabled) return;
      if (!it.nodeLocations) return refuse("nodeLocations", "is required with nodePoolAutoCreation");
      it.priorities.forEach(({ nodepools, location = it.priorityDefaults?.location }, index) => {
        if (nodepools || !location?.zones || location.zones.some((zone) => it.nodeLocations?.includes(zone))) return;
        refuse(`priorities.${index}.location.zones`, "must include one of nodeLocations, or the rule can never be met");
      });
    }),
    crossCheck((it, refuse) => {
      if (it.cloud.kind === "gce")
        it.priorities.forEach((rule, index) => checkGoogleNames(`priorities.${index}`, rule, refuse));
      if (it.cloud.kind !== "gke") return checkAgainstCloud(it, refuse);
      refuse("cloud.kind", 'cannot be "gke", as GKE itself acts on pods that ask for a class: use GkeComputeClass');
    }),
  );
export type ClassInput = z.input<typeof classSchema>;

/** The custom resource's spec. The cloud and the machine settings are in a Secret, as a pool's are. */
export const storedClass = z.strictObject({
  /** The version of this layout. */
  format: z.literal(FORMAT),
  /** The Pulumi resource that the class belongs to. */
  owner: z.string(),
  /** Tells a resource from its replacement, which has the same URN. */
  incarnation: z.string().optional(),
  /** The Kubernetes version of the pools that it creates. */
  version: z.string(),
  /** The digest of the Secret's contents that this spec was written with. */
  sealed: z.string(),
  /** The rules and limits, as the program gives them. */
  settings: classSettings,
  /** Grows with each `pulumi up`, which tries again whatever had failed. */
  attempt: z.int().default(0),
  /** The class is being deleted, with the pools that it has created. */
  deleting: z.boolean().optional(),
});
export type StoredClass = z.input<typeof storedClass>;
export type ClassSecret = Pick<z.output<typeof classSchema>, "cloud" | "nodeConfig" | "networkConfig">;
