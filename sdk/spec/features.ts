/**
 * The fields of a compute class that the engine leaves to the driver. Each is named by its path in a rule or in
 * `nodePoolConfig`, and reaches the driver in `template.features`.
 */
import type { ClassSpec, Rule } from "./compute-class.js";
import type { Template } from "./node-config.js";

export type Features = NonNullable<Template["features"]>;

export const SYSCTLS = "nodeSystemConfig.linuxNodeConfig.sysctls";

/** A value that only names GKE's default asks for nothing, so no driver has to honour it. */
function asked(features: Features): Features | undefined {
  const entries = Object.entries(features).filter(([, value]) => value !== undefined && value !== false);
  return entries.length ? Object.fromEntries(entries) : undefined;
}

const under = (path: string, fields: object = {}): Features =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [`${path}.${name}`, value]));

export const featuresOfRule = ({ gpu, storage, nodeSystemConfig, ...rule }: Rule) =>
  asked({
    "gpu.driverVersion": gpu?.driverVersion === "latest" && gpu.driverVersion,
    "gpu.gpuSharing": gpu?.gpuSharing,
    "storage.secondaryBootDisks": storage?.secondaryBootDisks,
    ...under("nodeSystemConfig.linuxNodeConfig", nodeSystemConfig?.linuxNodeConfig),
    ...under("nodeSystemConfig.kubeletConfig", nodeSystemConfig?.kubeletConfig),
    acceleratorNetworkProfile: rule.acceleratorNetworkProfile,
    enableNestedVirtualization: rule.enableNestedVirtualization,
    gpuDirect: rule.gpuDirect,
    minCpuPlatform: rule.minCpuPlatform,
  });

export const featuresOfPoolConfig = ({
  dra,
  gvnic,
  imageStreaming,
  imageType,
  taintConfig,
}: ClassSpec["nodePoolConfig"] = {}) =>
  asked({
    "dra.networking": dra?.networking?.enabled,
    gvnic: gvnic?.enabled,
    imageStreaming: imageStreaming?.enabled,
    imageType: imageType !== "cos_containerd" && imageType,
    taintConfig: taintConfig?.architectureTaintBehavior === "ARM" && taintConfig,
  });

export const mergeFeatures = (a?: Features, b?: Features) => asked({ ...a, ...b });

/** Every feature that the class asks for, with the field that does. */
export function featuresIn({ priorities, priorityDefaults = {}, nodePoolConfig }: ClassSpec) {
  const at = (path: string, features: Features = {}) =>
    Object.keys(features).map((name) => ({ name, field: `${path}.${name}` }));
  return [
    ...at("nodePoolConfig", featuresOfPoolConfig(nodePoolConfig)),
    ...at("priorityDefaults", featuresOfRule(priorityDefaults)),
    ...priorities.flatMap((rule, index) => at(`priorities[${index}]`, featuresOfRule(rule))),
  ];
}

/** A driver may name a feature, or all the features under a path. */
export const isHonoured = (honours: readonly string[], name: string) =>
  honours.some((it) => name === it || name.startsWith(`${it}.`));

/** A shared GPU shows as this many to the scheduler. */
export function clientsPerGpu(features: Features = {}): number {
  const sharing = features["gpu.gpuSharing"] as NonNullable<Rule["gpu"]>["gpuSharing"];
  return sharing?.maxSharedClientsPerGPU || 1;
}
