/** `nodePoolConfig`, and the fields that a rule has in common with it. */
import { z } from "zod";
import { crossCheck } from "../cross-check.js";
import { LIMITS } from "../limits.js";
import { each, flag, seconds, some, text, toggle } from "./fields.js";

/** GKE sets these itself. */
const RESERVED_METADATA = `cluster-location cluster-name cluster-uid common-psm1 configure-sh containerd-configure-sh
  disable-address-manager enable-os-login gci-ensure-gke-docker gci-metrics-enabled gci-update-strategy install-ssh-psm1
  instance-template k8s-node-setup-psm1 kube-env startup-script user-data user-profile-psm1
  windows-startup-script-ps1`.split(/\s+/);

const map = (key: z.ZodString, value: z.ZodString, max: number) =>
  z.record(key, value).refine((all) => Object.keys(all).length <= max, `must have at most ${max} entries`);

const metadataKey = text
  .regex(/^[-\w]{1,127}$/, "must be up to 127 letters, digits, `-` or `_`")
  .refine((key) => !RESERVED_METADATA.includes(key), "is reserved by GKE");

const taint = z.strictObject({
  key: text.max(320),
  value: text
    .regex(
      /^([a-z\d][-\w.]{1,61})?[A-Za-z\d]$/,
      "must be 1, or 3 to 63, letters, digits, `-`, `_` or `.`, from a lowercase letter or digit to a letter or digit",
    )
    .optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
});

export const nodeFields = {
  instanceMetadata: map(metadataKey, text.max(32_768), 32),
  nodeLabels: map(text, text, LIMITS.labels),
  taints: z.array(taint).max(LIMITS.taints),
};

export const nodePoolConfig = some({
  ...nodeFields,
  ...each(["autoRepair", "autoUpgrade"], flag),
  ...each(["gvnic", "imageStreaming"], toggle),
  ...each(["maintenanceExclusion", "nodeVersion", "serviceAccount"], text),
  confidentialNodeType: z.enum(["CONFIDENTIAL_INSTANCE_TYPE_UNSPECIFIED", "SEV", "SEV_SNP", "TDX"]),
  customImageConfig: z.strictObject({ imageName: text, imageProjectId: text }),
  dra: some({ networking: toggle }),
  imageType: z.enum(["cos_containerd", "ubuntu_containerd", "custom_containerd"]),
  ipType: z.enum(["public", "private"]),
  loggingConfig: some({ loggingVariantConfig: some({ variant: z.enum(["DEFAULT", "MAX_THROUGHPUT"]) }) }),
  nodeDrainConfig: some({
    graceTerminationDuration: seconds(0, 24 * 3600),
    pdbTimeoutDuration: seconds(0, 168 * 3600),
    respectPdbDuringNodePoolDeletion: flag,
  }),
  resourceManagerTags: z.array(z.strictObject({ key: text, value: text })).max(5),
  sandbox: some({ type: z.enum(["gvisor", "microvm"]) }),
  taintConfig: some({ architectureTaintBehavior: z.enum(["NONE", "ARM"]) }),
  tpu: some({ driverMode: z.enum(["DevicePlugin", "DynamicResourceAllocation"]) }),
  workloadMetadata: z.enum(["GCE_METADATA", "GKE_METADATA"]),
  workloadType: z.enum(["HIGH_AVAILABILITY", "HIGH_THROUGHPUT"]),
}).check(
  crossCheck((it, refuse) => {
    if ((it.imageType === "custom_containerd") !== Boolean(it.customImageConfig))
      refuse("customImageConfig", "must be given with imageType custom_containerd, and not otherwise");
  }),
);
