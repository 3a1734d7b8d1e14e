/** The Node that a machine registers. */
import type { V1Node, V1NodeStatus } from "@kubernetes/client-node";
import { z } from "zod";
import { GPU_RESOURCE, JOIN_KEY, Label } from "../../spec/names.js";
import { regionOf } from "../../spec/google-names.js";
import { parse } from "../../spec/parse.js";
import type { Resources, Shape } from "../../spec/shape.js";
import { type Instance, metadataOf, type NodeSettings } from "../google/instance.js";

const joinSchema = z.object({
  token: z.string().min(1),
  apiServer: z.string(),
  caCertHash: z.string(),
  version: z.string(),
  labels: z.record(z.string(), z.string()).default({}),
  taints: z.array(z.object({ key: z.string(), value: z.string().optional(), effect: z.string() })).default([]),
  maxPods: z.int().min(1).optional(),
  providerId: z.string(),
});
type JoinSettings = z.output<typeof joinSchema>;

/** What the driver told the machine, in its metadata. */
export function readJoinSettings(instance: Instance): JoinSettings {
  let json: unknown;
  try {
    json = JSON.parse(metadataOf(instance, JOIN_KEY) ?? "");
  } catch {
    // The parser's message would quote the token.
    throw new Error(`The metadata key ${JOIN_KEY} is missing, or is not JSON.`);
  }
  return parse(joinSchema, json, `The metadata key ${JOIN_KEY}`);
}

const quantities = ({ cpu, ...counts }: Resources) => ({
  cpu: `${cpu}m`,
  ...Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, String(count)])),
});

/**
 * What this kubelet leaves for pods. It is worked out apart from the engine's estimate, and differs from it, so that
 * the sandbox can show that estimate wrong.
 */
export function allocatableOf({ vcpus, memoryGb }: Shape, maxPods = 110, gpus = 0): Resources {
  const reservedMillicores = vcpus < 4 ? 70 : 80 + Math.floor(2.5 * (vcpus - 4));
  const reservedMebibytes = Math.min(0.18 * memoryGb * 1024, 2048 + 0.05 * memoryGb * 1024);
  return {
    cpu: vcpus * 1000 - reservedMillicores,
    memory: Math.floor(memoryGb * 1024 - reservedMebibytes) * 2 ** 20,
    pods: maxPods,
    ...(gpus > 0 && { [GPU_RESOURCE]: gpus }),
  };
}

const NO_HUGE_PAGES = { "hugepages-1Gi": 0, "hugepages-2Mi": 0 };

export function healthyStatus(
  { id, shape, gpu, image, diskSizeGb }: Instance,
  { version, maxPods }: NodeSettings,
): V1NodeStatus {
  const now = new Date();
  const condition = (type: string, status: string, reason: string) => {
    return { type, status, reason, message: "", lastHeartbeatTime: now, lastTransitionTime: now };
  };
  const forPods = allocatableOf(shape, maxPods, gpu?.count);
  // The file system takes some of the disk, and a kubelet keeps a tenth of the rest free.
  const disk = Math.floor(0.96 * diskSizeGb * 2 ** 30);
  const kubeletVersion = `v${version.replace(/^v/, "")}`;
  return {
    allocatable: quantities({ ...forPods, ...NO_HUGE_PAGES, "ephemeral-storage": Math.floor(0.9 * disk) }),
    capacity: quantities({
      ...forPods,
      ...NO_HUGE_PAGES,
      "ephemeral-storage": disk,
      cpu: shape.vcpus * 1000,
      memory: Math.round(shape.memoryGb * 1024) * 2 ** 20,
    }),
    conditions: [
      condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
      condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
      condition("PIDPressure", "False", "KubeletHasSufficientPID"),
      condition("Ready", "True", "KubeletReady"),
    ],
    nodeInfo: {
      architecture: shape.arch,
      operatingSystem: "linux",
      osImage: image ?? "",
      kernelVersion: "",
      containerRuntimeVersion: "sandbox://1",
      kubeletVersion,
      kubeProxyVersion: "",
      bootID: id,
      machineID: id,
      systemUUID: id,
    },
  };
}

const GPU_TAINT = { key: GPU_RESOURCE, value: "present", effect: "NoSchedule" };

export function nodeFor(instance: Instance, settings: NodeSettings): V1Node {
  const { name, zone, shape } = instance;
  const labels = {
    [Label.hostname]: name,
    [Label.zone]: zone,
    [Label.region]: regionOf(zone),
    [Label.arch]: shape.arch,
    [Label.os]: "linux",
    [Label.machineType]: shape.machineType,
    ...settings.labels,
  };
  return {
    metadata: { name, labels },
    spec: {
      providerID: settings.providerId,
      taints: [...settings.taints, ...(instance.image?.includes("gpu-taint") ? [GPU_TAINT] : [])],
    },
    status: healthyStatus(instance, settings),
  };
}
