/** An instance as Compute Engine's API takes it and shows it. */
import { z } from "zod";
import { attachableGpu, canAttach, shapeOf } from "../../clouds/google/catalogue.js";
import { SECOND } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import { digest } from "../../spec/revision.js";
import type { Shape } from "../../spec/shape.js";
import type { SandboxMachine } from "../api.js";
import { invalid } from "./errors.js";
import { instancePath, lastSegment, link, zonePath } from "./names.js";

const seconds = (amount: z.ZodType<number, number>) => z.object({ seconds: z.coerce.number().pipe(amount) });
const queueTime = z.number().refine((n) => n === 0 || (n >= 90 && n <= 7200), "must be 0, or 90 to 7200");

/** Fields that the emulation does not act on are kept, and shown again. */
const bodySchema = z.looseObject({
  name: z.string().regex(/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/),
  machineType: z.string(),
  labels: z.record(z.string().regex(/^[a-z][-_a-z0-9]{0,62}$/), z.string().regex(/^[-_a-z0-9]{0,63}$/)).optional(),
  metadata: z.looseObject({ items: z.array(z.object({ key: z.string(), value: z.string() })).optional() }).optional(),
  disks: z
    .array(
      z.looseObject({
        boot: z.boolean().optional(),
        initializeParams: z
          .looseObject({
            sourceImage: z.string().optional(),
            diskType: z.string().optional(),
            diskSizeGb: z.string().optional(),
          })
          .optional(),
      }),
    )
    .optional(),
  guestAccelerators: z.array(z.object({ acceleratorType: z.string(), acceleratorCount: z.int().min(1) })).optional(),
  scheduling: z
    .looseObject({
      provisioningModel: z.enum(["STANDARD", "SPOT", "FLEX_START"]).optional(),
      preemptible: z.boolean().optional(),
      instanceTerminationAction: z.enum(["STOP", "DELETE"]).nullish(),
      maxRunDuration: seconds(
        z
          .number()
          .min(1)
          .max(LIMITS.longestWait / SECOND),
      ).optional(),
    })
    .optional(),
  params: z.looseObject({ requestValidForDuration: seconds(queueTime).optional() }).optional(),
  reservationAffinity: z
    .looseObject({
      consumeReservationType: z.enum(["ANY_RESERVATION", "SPECIFIC_RESERVATION", "NO_RESERVATION"]),
      values: z.array(z.string()).optional(),
    })
    .optional(),
});

/** What was asked for. */
export interface InstanceSpec {
  name: string;
  zone: string;
  shape: Shape;
  gpu?: Shape["gpu"];
  image?: string;
  diskSizeGb: number;
  spot: boolean;
  flexStart: boolean;
  /** In milliseconds, as is `runFor`. */
  queueFor: number;
  runFor?: number;
  body: z.output<typeof bodySchema>;
  /** It takes any matching reservation, and never on-demand capacity. */
  reservedOnly?: boolean;
  /** For a machine of GKE's, which joins with no token. */
  managed?: NodeSettings;
}

/** What a machine's node registers with. */
export interface NodeSettings {
  version: string;
  providerId: string;
  labels: Record<string, string>;
  taints: { key: string; value?: string; effect: string }[];
  maxPods?: number;
}

export interface Instance extends InstanceSpec {
  id: string;
  status: SandboxMachine["status"];
  createdAt: number;
  /** When it got its capacity. Its boot and its run time count from here. */
  startedAt?: number;
  /** It is sold out, and shows only until Google has given up looking for capacity. */
  isDoomed?: boolean;
}

/** Throws what Google would for a request that can never succeed. */
export function parseInstance(zone: string, json: unknown): InstanceSpec {
  const { data: body, error } = bodySchema.safeParse(json);
  if (error) {
    const issues = error.issues.map(({ path, message }) => `'${["resource", ...path].join(".")}': ${message}`);
    throw invalid(`Invalid value for field ${issues.join("; ")}`);
  }
  const machineType = lastSegment(body.machineType);
  const shape = shapeOf(machineType);
  if (!shape) throw invalid(`Machine type with name '${machineType}' does not exist in zone '${zone}'.`);

  const bootDisk = body.disks?.find((disk) => disk.boot)?.initializeParams;
  if (!bootDisk) throw invalid("Invalid value for field 'resource.disks': No boot disk is specified.");
  const diskType = lastSegment(bootDisk.diskType ?? "");
  if (!canAttach(machineType, diskType)) {
    throw invalid(`${diskType} disk type cannot be used by ${machineType} machine type.`);
  }

  const [added] = body.guestAccelerators ?? [];
  const gpu = added ? { type: lastSegment(added.acceleratorType), count: added.acceleratorCount } : shape.gpu;
  const included = gpu?.type === shape.gpu?.type && gpu?.count === shape.gpu?.count;
  if (gpu && !included && !attachableGpu(machineType, gpu)) {
    throw invalid(`[${machineType}, ${gpu.type}] features are not compatible for creating instance.`);
  }

  const { provisioningModel, preemptible, maxRunDuration } = body.scheduling ?? {};
  if (provisioningModel === "SPOT" && preemptible === false)
    throw invalid(
      "Scheduling must not have preemptible=false and provisioning_model=SPOT, which contradict each other.",
    );
  const flexStart = provisioningModel === "FLEX_START";
  if (flexStart && !maxRunDuration) throw invalid("Flex-start instances require 'scheduling.maxRunDuration'.");
  return {
    name: body.name,
    zone,
    shape,
    gpu,
    image: bootDisk.sourceImage,
    // With no size, a disk is as large as its image.
    diskSizeGb: Number(bootDisk.diskSizeGb ?? 10),
    spot: provisioningModel === "SPOT" || preemptible === true,
    flexStart,
    queueFor: flexStart ? (body.params?.requestValidForDuration?.seconds ?? 0) * SECOND : 0,
    runFor: maxRunDuration && maxRunDuration.seconds * SECOND,
    body,
  };
}

export const metadataOf = ({ body }: InstanceSpec, key: string) =>
  body.metadata?.items?.find((item) => item.key === key)?.value;

export const labelFingerprintOf = ({ body }: InstanceSpec) => digest(body.labels ?? {}, 12);

export function renderInstance(instance: Instance) {
  const { id, zone, shape, status, body, startedAt, runFor } = instance;
  const terminationTimestamp = startedAt && runFor && new Date(startedAt + runFor).toISOString();
  return {
    ...body,
    // Google takes these as input only.
    params: undefined,
    disks: body.disks?.map((disk) => ({
      ...disk,
      diskSizeGb: disk.initializeParams?.diskSizeGb,
      initializeParams: undefined,
    })),
    kind: "compute#instance",
    labelFingerprint: labelFingerprintOf(instance),
    id,
    status,
    zone: link(zonePath(zone)),
    machineType: link(`${zonePath(zone)}/machineTypes/${shape.machineType}`),
    selfLink: link(instancePath(instance)),
    creationTimestamp: new Date(instance.createdAt).toISOString(),
    scheduling: {
      provisioningModel: "STANDARD",
      ...body.scheduling,
      maxRunDuration: runFor && { seconds: String(runFor / SECOND) },
    },
    resourceStatus: { scheduling: { terminationTimestamp } },
  };
}
