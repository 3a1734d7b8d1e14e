/** A pool's `nodeConfig` in the spelling of GKE's API, which differs from the provider's in a few places. */
import type { container_v1 } from "@googleapis/container/build/v1.js";
import { gkeFieldsOf } from "../../spec/gke-node-config.js";
import { type MachineConfig, RESERVATION_KEY } from "../../spec/node-config.js";
import { CLOUD_PLATFORM } from "../google/auth.js";
import { defaultBootDisk } from "../google/catalogue.js";
import { scopeUrl } from "../google/scopes.js";

export type NodeConfig = container_v1.Schema$NodeConfig;

/** By the path of a field, lists left out: its name in the API. */
const RENAMED: Record<string, string> = {
  "containerdConfig.privateRegistryAccessConfig.certificateAuthorityDomainConfigs": "certificateAuthorityDomainConfig",
  "containerdConfig.registryHosts.hosts.cas": "ca",
  "containerdConfig.registryHosts.hosts.clients": "client",
  "containerdConfig.registryHosts.hosts.headers": "header",
  "containerdConfig.registryHosts.hosts.headers.values": "value",
  "linuxNodeConfig.hugepagesConfig": "hugepages",
  "windowsNodeConfig.osversion": "osVersion",
};

function respelt(value: unknown, path: string[] = []): unknown {
  if (Array.isArray(value)) return value.map((item) => respelt(item, path));
  if (typeof value !== "object" || !value) return value;
  const fields = Object.entries(value).map(([name, field]) => {
    const at = [...path, name];
    return [RENAMED[at.join(".")] ?? name, respelt(field, at)];
  });
  return Object.fromEntries(fields);
}

function passedOn(config: MachineConfig): NodeConfig {
  const { gpudirectStrategy, loggingVariant, nodeImageConfigs, resourceManagerTags, sandboxConfig, ...rest } =
    gkeFieldsOf(config);
  const { kubeletConfig, ephemeralStorageConfig, ...same } = rest;
  const readOnlyPort = kubeletConfig?.insecureKubeletReadonlyPortEnabled;
  return {
    // The beta API's older name for the same thing.
    ephemeralStorageLocalSsdConfig: ephemeralStorageConfig,
    ...(respelt(same) as NodeConfig),
    gpuDirectConfig: gpudirectStrategy ? { gpuDirectStrategy: gpudirectStrategy } : undefined,
    kubeletConfig: kubeletConfig && {
      ...(kubeletConfig as NodeConfig["kubeletConfig"]),
      insecureKubeletReadonlyPortEnabled: readOnlyPort ? readOnlyPort.toUpperCase() === "TRUE" : undefined,
    },
    loggingConfig: loggingVariant ? { variantConfig: { variant: loggingVariant } } : undefined,
    nodeImageConfig: nodeImageConfigs?.[0],
    resourceManagerTags: resourceManagerTags && { tags: resourceManagerTags },
    sandboxConfig: sandboxConfig && { type: (sandboxConfig.type ?? sandboxConfig.sandboxType)?.toUpperCase() },
  };
}

/** All but the labels and taints. */
export function nodeConfigOf(config: MachineConfig): NodeConfig {
  const { machineType, diskSizeGb, bootDiskKmsKey, spot, serviceAccount, tags, metadata, resourceLabels } = config;
  const { reservationAffinity: affinity, localSsdCount } = config;
  const hasOwnAccount = serviceAccount && serviceAccount !== "default";
  return {
    ...{ machineType, diskSizeGb, bootDiskKmsKey, spot, serviceAccount, tags, metadata, resourceLabels },
    diskType: config.diskType ?? config.bootDisk?.diskType ?? defaultBootDisk(machineType),
    localNvmeSsdBlockConfig: localSsdCount ? { localSsdCount } : undefined,
    oauthScopes: config.oauthScopes?.map(scopeUrl) ?? (hasOwnAccount ? [CLOUD_PLATFORM] : undefined),
    accelerators: config.guestAccelerators?.map(({ type, count, ...more }) => ({
      acceleratorType: type,
      acceleratorCount: String(count),
      gpuDriverInstallationConfig: { gpuDriverVersion: "DEFAULT" },
      ...(more as container_v1.Schema$AcceleratorConfig),
    })),
    reservationAffinity: affinity && { ...affinity, key: affinity.values?.length ? RESERVATION_KEY : undefined },
    ...passedOn(config),
  };
}
