/** The inputs of a `ComputeClass`: the part of Google's API that our engine can honour, and where to run it. */
import { z } from "zod";
import { checkAgainstCloud, checkGoogleNames } from "./cloud-limits.js";
import { crossCheck } from "./cross-check.js";
import { DAY, duration, MINUTE, SECOND } from "./duration.js";
import { nodePoolConfig as gkePoolConfig } from "./gke-class/pool-config.js";
import { gkeRuleFields } from "./gke-class/rule.js";
import { LIMITS } from "./limits.js";
import { labels, machineConfig, maxPodsPerNode, networkConfig, taints, version } from "./node-config.js";
import { checkTemplateSize, connection, resourceName, settingFields } from "./pool.js";
import { cpuQuantity, memoryQuantity } from "./quantity.js";
import {
  checkMachineRule,
  checkPoolsRule,
  locationPolicy,
  machineRuleFields,
  priorities,
  priorityScore,
  zones,
} from "./rules.js";
import { hooks } from "./hooks.js";
import { request, health } from "./safeguards.js";
import { FORMAT } from "./stored.js";

const location = z.strictObject({
  /** Limits the rule to these of the class's zones. */
  zones: zones.optional(),
  /** New nodes are spread evenly over the zones that have capacity, which meets both values. */
  locationPolicy: locationPolicy.optional(),
  /** The class's own zones are its default ones. */
  zoneTypes: z.array(z.literal("CLUSTER_DEFAULT")).optional(),
});

const gke = { rule: gkeRuleFields.shape, pool: gkePoolConfig.shape };

const minimumCapacity = z.strictObject({
  /** The fewest nodes, which are bought with no pod waiting. Default: 0. */
  targetNodeCount: z.int().min(0).max(LIMITS.nodes).optional(),
});

const lowestCost = z.literal("lowest-cost").optional();

const defaultableFields = {
  location: location.optional(),
  /** Kernel and kubelet settings, as on GKE. Left to the driver. */
  nodeSystemConfig: gke.rule.nodeSystemConfig,
  /** Left to the driver. */
  enableNestedVirtualization: gke.rule.enableNestedVirtualization,
};

const rule = z
  .strictObject({
    ...machineRuleFields,
    gpu: machineRuleFields.gpu
      .unwrap()
      .extend({
        /** `latest` is left to the driver. With the others, the node's image or startup script brings the GPU driver. */
        driverVersion: gke.rule.gpu.unwrap().shape.driverVersion,
        /** Left to the driver. */
        gpuSharing: gke.rule.gpu.unwrap().shape.gpuSharing,
      })
      .optional(),
    /** The boot disk and local SSDs. */
    storage: machineRuleFields.storage
      .unwrap()
      .extend({
        /** Left to the driver. */
        secondaryBootDisks: gke.rule.storage.unwrap().shape.secondaryBootDisks,
      })
      .optional(),
    /** Use flex-start machines. Default: off. */
    flexStart: machineRuleFields.flexStart
      .unwrap()
      .extend({
        /** Buy a node's replacement `leadTimeSeconds` before it expires, and drain it once that has joined. Default: off. */
        nodeRecycling: gke.rule.flexStart.unwrap().shape.nodeRecycling,
      })
      .optional(),
    /** With `flexStart`: how long a pod waits for this rule's machines before the next rule is tried. Default: until the cloud refuses. */
    capacityCheckWaitTimeSeconds: gke.rule.capacityCheckWaitTimeSeconds,
    /** A floor for the nodes that meet this rule. */
    minimumCapacity: minimumCapacity.optional(),
    /** Within a rule, the engine always buys what costs least. */
    allocationStrategy: lowestCost,
    /** Left to the driver. */
    acceleratorNetworkProfile: gke.rule.acceleratorNetworkProfile,
    /** Left to the driver. */
    gpuDirect: gke.rule.gpuDirect,
    /** Left to the driver. */
    minCpuPlatform: gke.rule.minCpuPlatform,
    ...defaultableFields,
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
      const { flexStart, maxRunDurationSeconds: life = LIMITS.longestWait / SECOND } = it;
      if (it.capacityCheckWaitTimeSeconds && !flexStart?.enabled)
        refuse("capacityCheckWaitTimeSeconds", "needs flexStart");
      if (flexStart?.nodeRecycling && !flexStart.enabled) refuse("flexStart.nodeRecycling", "needs flexStart.enabled");
      if ((flexStart?.nodeRecycling?.leadTimeSeconds ?? 0) >= life)
        refuse("flexStart.nodeRecycling.leadTimeSeconds", `must be under the ${life} s that a machine runs`);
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
  priorityDefaults: z.strictObject(defaultableFields).optional(),
  /** A floor for all the class's nodes together. */
  minimumCapacity: minimumCapacity.optional(),
  /** Within a rule, the engine always buys what costs least. */
  allocationStrategyDefaults: z
    .strictObject({ flexStart: lowestCost, onDemand: lowestCost, spot: lowestCost })
    .optional(),
  /** Whether the class may create pools, rather than only grow those that carry its label. Default: off. */
  nodePoolAutoCreation: z.strictObject({ enabled: z.boolean().default(false) }).prefault({}),
  /** For all the class's nodes. */
  nodePoolConfig: z
    .strictObject({
      nodeLabels: labels.optional(),
      taints: taints.optional(),
      serviceAccount: z.email().optional(),
      /** Left to the driver. */
      dra: gke.pool.dra,
      /** Left to the driver. */
      gvnic: gke.pool.gvnic,
      /** Left to the driver. */
      imageStreaming: gke.pool.imageStreaming,
      /** GKE's default, `cos_containerd`, means the driver's default image. The other is left to the driver. */
      imageType: z.enum(["cos_containerd", "ubuntu_containerd"]).optional(),
      /** `ARM` is left to the driver. The engine itself taints no Arm node. */
      taintConfig: gke.pool.taintConfig,
      /** Nodes are upgraded only when `version` changes. */
      autoUpgrade: z.literal(false).optional(),
    })
    .optional(),
  /** When no rule can be met, `ScaleUpAnyway` takes any of the class's pools, or else E2 (any family on another cloud). Default: `ScaleUpAnyway`. */
  whenUnsatisfiable: whenUnsatisfiable.default("ScaleUpAnyway"),
  /** When a node is removed, or swapped for a cheaper one. */
  autoscalingPolicy: z
    .strictObject({
      /** How long a node stays once it could go. Default: 10. */
      consolidationDelayMinutes: autoscalingFields.consolidationDelayMinutes.default(10),
      /** Only a node whose pods request less than this percentage of both CPU and memory may go. Default: any node whose going saves money. */
      consolidationThreshold: percent.optional(),
      /** The same for a node with GPUs, where only they count. 0 means 100. */
      gpuConsolidationThreshold: percent.optional(),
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
export type ClassSpec = z.output<typeof classSpec>;

const { upgradeSettings, drain, maintenanceWindows } = settingFields;

/** What the pools that a class creates inherit as it was given. */
export const inheritedFields = { upgradeSettings, drain, maintenanceWindows, health: health.prefault({}) };

const classSettings = classSpec.extend({
  ...inheritedFields,
  /** The zones of the pools that it creates. Required with `nodePoolAutoCreation`. */
  nodeLocations: settingFields.nodeLocations.optional(),
  /** Room that is kept free for pods to come, in pieces of about one core. Default: none. */
  headroom: z
    .strictObject({
      /** Such as `"8"` or `"500m"`. */
      cpu: cpuQuantity.optional(),
      /** Such as `"32Gi"`. */
      memory: memoryQuantity.optional(),
    })
    .optional(),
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
    /** Your own steps for each node of the pools that it creates. Default: none. */
    hooks: hooks.optional(),
    /** Gets a POST of JSON when one of those pools rolls or needs a person. Default: none. */
    notify: z.strictObject(request).optional(),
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
export type ClassSecret = Pick<
  z.output<typeof classSchema>,
  "cloud" | "nodeConfig" | "networkConfig" | "hooks" | "notify"
>;

/** What the Secret of each pool that the class creates holds beside its templates. */
export const passedOnBy = ({ cloud, hooks, notify }: ClassSecret) => ({
  cloud,
  hooks,
  notify,
  fallback: [],
  checks: {},
});
