/** A node pool as GKE's API takes it, and the instances that come of it. */
import { z } from "zod";
import { Label } from "../../spec/names.js";
import { familyOf } from "../../spec/google-names.js";
import { invalid } from "../google/errors.js";
import { type InstanceSpec, parseInstance } from "../google/instance.js";
import { PROJECT } from "../google/names.js";

const EFFECTS = { NO_SCHEDULE: "NoSchedule", PREFER_NO_SCHEDULE: "PreferNoSchedule", NO_EXECUTE: "NoExecute" };
const strings = z.record(z.string(), z.string());
const isReserved = (key: string) => key.startsWith("cloud.google.com/gke-") || /(^|\.)kubernetes\.io\//.test(key);

/** Fields that the emulation does not act on are kept, and shown again. */
const schema = z.looseObject({
  name: z.string().regex(/^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$/),
  version: z.string(),
  locations: z.array(z.string()).min(1),
  initialNodeCount: z.literal(0, "the sandbox creates only empty node pools").optional(),
  management: z.looseObject({ autoUpgrade: z.boolean().optional() }).optional(),
  autoscaling: z.looseObject({ enabled: z.boolean().optional() }).optional(),
  maxPodsConstraint: z.object({ maxPodsPerNode: z.string() }).default({ maxPodsPerNode: "110" }),
  config: z.looseObject({
    machineType: z.string(),
    diskType: z.string().default("pd-balanced"),
    diskSizeGb: z.int().default(100),
    spot: z.boolean().optional(),
    preemptible: z.boolean().optional(),
    resourceLabels: strings.optional(),
    labels: strings.refine((all) => !Object.keys(all).some(isReserved), "has a reserved key").optional(),
    taints: z
      .array(
        z.object({
          key: z.string(),
          value: z.string(),
          effect: z.enum(Object.keys(EFFECTS) as (keyof typeof EFFECTS)[]),
        }),
      )
      .optional(),
    accelerators: z.array(z.looseObject({ acceleratorType: z.string(), acceleratorCount: z.string() })).optional(),
    reservationAffinity: z.looseObject({ consumeReservationType: z.string() }).optional(),
  }),
});
export type NodePoolSpec = z.output<typeof schema>;

/** Throws what GKE would for a pool that can never work. */
export function parseNodePool(body: unknown): NodePoolSpec {
  const { data, error } = z.object({ nodePool: schema }).safeParse(body);
  if (error) throw invalid(error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; "));
  if (data.nodePool.management?.autoUpgrade === false) {
    throw invalid("Auto_upgrade must be true when release_channel REGULAR is set.");
  }
  for (const zone of data.nodePool.locations) instanceIn(data.nodePool, zone, "any");
  return data.nodePool;
}

export function instanceIn(pool: NodePoolSpec, zone: string, name: string): InstanceSpec {
  const { machineType, diskType, spot, resourceLabels, accelerators, reservationAffinity, ...config } = pool.config;
  const reservedOnly = reservationAffinity?.consumeReservationType === "ANY_RESERVATION_THEN_FAIL";
  const spec = parseInstance(zone, {
    name,
    machineType,
    labels: { ...resourceLabels, "goog-gke-node": "", "goog-k8s-node-pool-name": pool.name },
    disks: [{ boot: true, initializeParams: { diskType, diskSizeGb: String(config.diskSizeGb) } }],
    guestAccelerators: accelerators?.map((it) => ({ ...it, acceleratorCount: Number(it.acceleratorCount) })),
    scheduling: spot ? { provisioningModel: "SPOT" } : { preemptible: config.preemptible },
    reservationAffinity: reservedOnly ? undefined : reservationAffinity,
  });
  const managed = {
    version: pool.version,
    providerId: `gce://${PROJECT}/${zone}/${name}`,
    maxPods: Number(pool.maxPodsConstraint.maxPodsPerNode),
    taints: (config.taints ?? []).map((taint) => ({ ...taint, effect: EFFECTS[taint.effect] })),
    labels: {
      ...config.labels,
      [Label.gkeNodePool]: pool.name,
      [Label.machineFamily]: familyOf(machineType),
      ...(spot && { [Label.spot]: "true" }),
      ...(spec.gpu && { [Label.accelerator]: spec.gpu.type }),
    },
  };
  return { ...spec, reservedOnly, managed };
}
