import { z } from "zod";
import { duration, MINUTE } from "./duration.js";
import { gkeAcceleratorFields, gkeNodeFields } from "./gke-node-config.js";
import { LIMITS } from "./limits.js";
import { GROUP } from "./names.js";

const NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const NAME_RULE = "up to 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end";

const labelKey = z
  .string()
  .regex(
    new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${NAME}$`),
    `must be an optional DNS prefix and ${NAME_RULE}`,
  )
  .refine((key) => !key.startsWith(`${GROUP}/`), `must not be under ${GROUP}/, which the package manages`);
const labelValue = z.string().regex(new RegExp(`^(${NAME})?$`), `must be empty or ${NAME_RULE}`);
export const labels = z
  .record(labelKey, labelValue)
  .refine((all) => Object.keys(all).length <= LIMITS.labels, `must have at most ${LIMITS.labels} entries`);

/** Each of these becomes a label of the node. Google's names are held to more, in `cloud-limits.ts`. */
const cloudName = (example: string) => z.string().regex(new RegExp(`^${NAME}$`), `must be ${example}`);
export const zone = cloudName('a zone, such as "us-central1-a"');
export const machineType = cloudName('a machine type, such as "n2-standard-4"');
export const machineFamily = cloudName('a machine series, such as "n2"');

export const RESERVATION_KEY = "compute.googleapis.com/reservation-name";
export const slug = z.string().regex(/^[a-z][-a-z0-9]{0,62}$/, "must be up to 63 lowercase letters, digits or `-`");
export const KMS_KEY = "projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+";
export const kmsKey = z
  .string()
  .regex(new RegExp(`^${KMS_KEY}$`), "must be projects/P/locations/L/keyRings/R/cryptoKeys/K");
const resourcePath = z.string().min(1).max(1024);

const EFFECTS = {
  NO_SCHEDULE: "NoSchedule",
  PREFER_NO_SCHEDULE: "PreferNoSchedule",
  NO_EXECUTE: "NoExecute",
  NoSchedule: "NoSchedule",
  PreferNoSchedule: "PreferNoSchedule",
  NoExecute: "NoExecute",
} as const;

const taint = z.strictObject({
  key: labelKey,
  value: labelValue.default(""),
  /** In Google's spelling (`NO_SCHEDULE`) or Kubernetes' (`NoSchedule`). */
  effect: z.enum(Object.keys(EFFECTS) as (keyof typeof EFFECTS)[]).transform((effect) => EFFECTS[effect]),
});
export type Taint = z.output<typeof taint>;

export const taintId = ({ key, effect }: Taint) => `${key}:${effect}`;
export const taints = z
  .array(taint)
  .max(LIMITS.taints)
  .refine((all) => new Set(all.map(taintId)).size === all.length, "must not repeat a key with the same effect");

/** What a machine is made from. Defaults are the driver's, so that a new default never changes a revision. */
export const machineConfig = z.strictObject({
  /** Changing it replaces machines, as does every field here but `labels` and `taints`. */
  machineType,
  /** The boot image's path. Default: the instance template's, or else the current Ubuntu 24.04 LTS. */
  image: resourcePath.optional(),
  /** The path of an instance template to start from. Fields set here override it. Default: none. */
  instanceTemplate: resourcePath.optional(),
  /** Replaces the script that joins the cluster. Default: install Kubernetes if needed, then `kubeadm join`. */
  startupScript: z.string().min(1).optional(),
  /** Start the kubelet with `--cloud-provider=external`, for a cluster that runs a cloud controller. Default: false. */
  externalCloudProvider: z.boolean().optional(),
  /** More flags for the kubelet, by name without the dashes. Default: none. */
  kubeletExtraArgs: z
    .record(
      z
        .string()
        .regex(/^[a-z][-a-z0-9]{0,62}$/, 'must be the name of a flag without its dashes, such as "kube-reserved"'),
      // systemd splits the kubelet's flags at spaces, and reads quotes and variables in them.
      z.string().regex(/^[-\w.,:=/<%+@*]{1,1024}$/, "must not be empty, or hold a space, a quote, `$` or a backslash"),
    )
    .optional(),
  /** The boot disk's type. Default: `pd-balanced`, or `hyperdisk-balanced` where the family needs it. */
  diskType: slug.optional(),
  /** The boot disk's size. Default: 100. */
  diskSizeGb: z.int().min(10).max(65536).optional(),
  /** The Cloud KMS key for the boot disk. Default: a key that Google manages. */
  bootDiskKmsKey: kmsKey.optional(),
  /** Local NVMe SSDs to attach. Default: 0. */
  localSsdCount: z.int().min(0).max(32).optional(),
  /** Use Spot machines. Default: false. */
  spot: z.boolean().optional(),
  /** Use flex-start machines, which queue for capacity and run for a limited time. Default: false. */
  flexStart: z.boolean().optional(),
  /** How long a machine runs before the cloud deletes it. Default: `7d` with `flexStart`, and otherwise no limit. */
  maxRunDuration: duration({ min: 10 * MINUTE, max: LIMITS.longestWait }).optional(),
  /** GPUs to attach. Default: those that come with the machine type. */
  guestAccelerators: z
    .array(z.strictObject({ type: slug, count: z.int().min(1).max(16), ...gkeAcceleratorFields }))
    .max(1)
    .optional(),
  /** Which Compute Engine reservations to use. Default: any that matches, and otherwise on-demand. */
  reservationAffinity: z
    .strictObject({
      consumeReservationType: z.enum([
        "ANY_RESERVATION",
        "ANY_RESERVATION_THEN_FAIL",
        "SPECIFIC_RESERVATION",
        "NO_RESERVATION",
      ]),
      key: z.literal(RESERVATION_KEY).optional(),
      /** The reservation's name, or `projects/OWNER/reservations/NAME` for a shared one. */
      values: z.array(resourcePath).max(1).optional(),
    })
    .refine((it) => (it.consumeReservationType === "SPECIFIC_RESERVATION") === Boolean(it.values?.length), {
      path: ["values"],
      message: "must name one reservation with SPECIFIC_RESERVATION, and none otherwise",
    })
    .optional(),
  /** The machines' service account. `default` is the project's. Default: the instance template's, or else none. */
  serviceAccount: z
    .string()
    .refine((it) => it === "default" || z.email().safeParse(it).success, 'must be an email address, or "default"')
    .optional(),
  /** The service account's scopes. Default: `cloud-platform`. */
  oauthScopes: z.array(resourcePath).max(50).optional(),
  /** Network tags. Default: none. */
  tags: z.array(slug).max(64).optional(),
  /** Instance metadata. Default: none. */
  metadata: z.record(z.string().regex(/^[-\w]{1,128}$/), z.string()).optional(),
  /** Cloud labels on the machines. Default: none. */
  resourceLabels: z
    .record(z.string().regex(/^[a-z][-_a-z0-9]{0,62}$/), z.string().regex(/^[-_a-z0-9]{0,63}$/))
    .optional(),
  /** JSON for a driver module, such as a subnet. Unlike `cloud.config`, it is part of the revision. Default: none. */
  driverConfig: z.record(z.string(), z.unknown()).optional(),
  ...gkeNodeFields,
});
export type MachineConfig = z.output<typeof machineConfig>;

export const networkConfig = z.strictObject({
  /** The network's name or path. Default: the instance template's, or else `default`. */
  network: resourcePath.optional(),
  /** The subnetwork's name or path. Default: the network's own in the region. */
  subnetwork: resourcePath.optional(),
  /** The subnetwork's secondary range from which each machine gets its pods' addresses. Default: none, or GKE's own. */
  podRange: slug.optional(),
  /** Give machines no external address, so they need Cloud NAT. Default: true, and on GKE `cluster`, which is as the cluster has it. */
  enablePrivateNodes: z.literal([true, false, "cluster"]).optional(),
});

export const version = z
  .string()
  .regex(/^v?\d+\.\d+\.\d+(-[-.\w]{1,40})?$/, 'must be an exact Kubernetes version, such as "1.34.1"')
  .transform((text) => text.replace(/^v/, ""));

export const maxPodsPerNode = z.int().min(8).max(512);

/** Everything that can change only by replacing a machine. A revision is the hash of one. */
export const templateSchema = z.strictObject({
  version,
  nodeConfig: machineConfig,
  networkConfig: networkConfig.optional(),
  maxPodsPerNode: maxPodsPerNode.optional(),
  /** The fields of a compute class that are left to the driver, by their path in the class. */
  features: z.record(z.string(), z.unknown()).optional(),
});
export type Template = z.output<typeof templateSchema>;
