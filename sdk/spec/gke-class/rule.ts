/** One of `priorities`. */
import { z } from "zod";
import { crossCheck } from "../cross-check.js";
import { KMS_KEY, maxPodsPerNode } from "../node-config.js";
import {
  affinity,
  bootDiskType,
  checkMachineRule,
  checkPoolsRule,
  locationPolicy,
  namesItsReservations,
  priorityScore,
} from "../rules.js";
import { between, flag, int, like, some, text } from "./fields.js";
import { nodeFields } from "./pool-config.js";
import { nodeSystemConfig } from "./system-config.js";

const CPU_PLATFORMS = [
  ...(["Sandy Bridge", "Ivy Bridge", "Haswell", "Broadwell", "Skylake"] as const).map((it) => `Intel ${it}` as const),
  ...(["Cascade", "Ice"] as const).map((it) => `Intel ${it} Lake` as const),
  ...(["Sapphire", "Emerald", "Granite"] as const).map((it) => `Intel ${it} Rapids` as const),
  ...(["Rome", "Milan", "Genoa", "Turin"] as const).map((it) => `AMD ${it}` as const),
  ...(["Ampere Altra", "Google Axion", "Nvidia Grace"] as const),
];

const zones = z.array(text).min(1);
export const allocationStrategy = z.enum(["lowest-cost", "fleet-efficiency"]);
export const minimumCapacity = some({ targetNodeCount: int });

/** The fields that `priorityDefaults` can give. */
export const defaultableFields = {
  enableNestedVirtualization: flag,
  location: some({
    locationPolicy,
    zones,
    zoneTypes: z
      .array(z.enum(["STANDARD", "AI", "CLUSTER_DEFAULT"]))
      .min(1)
      .max(3),
  }),
  nodeSystemConfig,
};

const gpu = some({
  type: text,
  count: int.min(0),
  driverVersion: z.enum(["default", "latest", "autoinstall-disabled"]),
  gpuSharing: some({
    gpuPartitionSize: text,
    maxSharedClientsPerGPU: int.min(0),
    sharingStrategy: z.enum(["MPS", "TIME_SHARING"]),
  }),
  topology: text,
});

const reservation = some({
  project: text,
  zones,
  reservationBlock: some({ reservationSubBlock: z.strictObject({ name: text }) }).extend({ name: text }),
}).extend({ name: text });

const storage = some({
  bootDiskType,
  bootDiskSize: int.min(10),
  // Google's pattern is not anchored, so it also takes a key's full URL.
  bootDiskKMSKey: like(new RegExp(KMS_KEY), "projects/P/locations/L/keyRings/R/cryptoKeys/K"),
  bootDiskProvisionedIops: between(2000, 160_000),
  bootDiskProvisionedThroughput: between(140, 2400),
  bootDiskStoragePools: z
    .array(
      like(/^projects\/[-a-z\d]+\/zones\/[-a-z\d]+\/storagePools\/[-a-z\d]+$/, "projects/P/zones/Z/storagePools/S"),
    )
    .min(1),
  localSSDCount: int.min(1),
  secondaryBootDisks: z.array(
    some({ mode: z.enum(["MODE_UNSPECIFIED", "CONTAINER_IMAGE_CACHE"]), project: text }).extend({
      diskImageName: text,
    }),
  ),
}).check(
  crossCheck((it, refuse) => {
    const { bootDiskProvisionedIops: iops, bootDiskProvisionedThroughput: throughput } = it;
    if (iops && !throughput) refuse("bootDiskProvisionedIops", "needs bootDiskProvisionedThroughput");
    if (throughput && !iops) refuse("bootDiskProvisionedThroughput", "needs bootDiskProvisionedIops");
    if (it.bootDiskType === "hyperdisk-balanced") return;
    if (iops || throughput) refuse("bootDiskType", "must be hyperdisk-balanced to provision IOPS and throughput");
    else if (it.bootDiskStoragePools && it.bootDiskType)
      refuse("bootDiskType", "must be hyperdisk-balanced with bootDiskStoragePools");
  }),
);

export const gkeRuleFields = some({
  ...defaultableFields,
  ...nodeFields,
  acceleratorNetworkProfile: like(/^[a-z]([-a-z\d]*[a-z\d])?$/, "auto").max(63),
  allocationStrategy,
  capacityCheckWaitTimeSeconds: between(1, 86_400),
  flexStart: some({ nodeRecycling: z.strictObject({ leadTimeSeconds: between(1, 604_800) }) }).extend({
    enabled: flag.default(false),
  }),
  gpu,
  gpuDirect: z.literal("rdma"),
  machineFamily: text.max(10),
  machineType: text.max(100),
  maxPodsPerNode: maxPodsPerNode.max(256),
  maxRunDurationSeconds: int,
  minCores: int.min(0),
  minCpuPlatform: z.enum(CPU_PLATFORMS),
  minMemoryGb: int.min(0),
  minimumCapacity,
  nodepools: z.array(text),
  placement: z.strictObject({ policyName: text.min(1) }),
  podFamily: z.enum(["general-purpose", "general-purpose-arm"]),
  priorityScore,
  reservations: z.strictObject({ affinity, specific: z.array(reservation).optional() }).check(namesItsReservations),
  spot: flag,
  storage,
  tpu: some({ type: text, count: int, topology: text }),
});
export type GkeRule = z.output<typeof gkeRuleFields>;

/** A floor on the number of nodes means nothing until their size is known. */
export const fixesSize = (rule: GkeRule) =>
  Boolean(rule.machineType ?? rule.gpu ?? rule.tpu) || rule.reservations?.affinity === "Specific";
export const SIZE_FIELDS = "machineType, gpu, tpu or a Specific reservation";

export const GRACEFUL_SHUTDOWN = "nodeSystemConfig.kubeletConfig.shutdownGracePeriodSeconds";
export const shutsDownGracefully = (it?: Pick<GkeRule, "nodeSystemConfig">) =>
  it?.nodeSystemConfig?.kubeletConfig?.shutdownGracePeriodSeconds !== undefined;

export const gkeRule = gkeRuleFields.check(
  crossCheck((it, refuse) => {
    checkMachineRule(it, refuse);
    checkPoolsRule(it, refuse);
    if (it.machineFamily === "ek") refuse("machineFamily", "cannot be ek, which GKE keeps for itself");
    if (it.machineType?.startsWith("ek")) refuse("machineType", "cannot be an ek type, which GKE keeps for itself");
    if (it.capacityCheckWaitTimeSeconds && !it.tpu && !it.flexStart?.enabled)
      refuse("capacityCheckWaitTimeSeconds", "needs tpu or flexStart");
    if (shutsDownGracefully(it) && !it.spot) refuse(GRACEFUL_SHUTDOWN, "needs spot: true");
    if (it.gpuDirect && !it.acceleratorNetworkProfile) refuse("gpuDirect", "needs acceleratorNetworkProfile");
    if (it.minimumCapacity?.targetNodeCount !== undefined && !fixesSize(it))
      refuse("minimumCapacity.targetNodeCount", `needs ${SIZE_FIELDS}`);
    if (
      it.gpu?.topology !== undefined &&
      !(it.placement && (it.machineFamily === "a4x" || it.gpu.type === "nvidia-gb200"))
    )
      refuse("gpu.topology", "needs placement.policyName, and the family a4x or the GPU nvidia-gb200");
  }),
);
