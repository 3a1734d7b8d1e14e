/** Between our words and Compute Engine's: a request as an instance, and an instance as a machine. */
import type { Machine } from "../../engine/model/cluster.js";
import type { MachineRequest, Owner } from "../../runtime/ports.js";
import { canAttach, cannotMigrate, defaultBootDisk } from "../google/catalogue.js";
import { KUBELET_MAX_PODS } from "../../spec/allocatable.js";
import { HOUR, SECOND } from "../../spec/duration.js";
import { SYSCTLS } from "../../spec/features.js";
import { LIMITS } from "../../spec/limits.js";
import { CloudLabel, JOIN_KEY } from "../../spec/names.js";
import { regionOf } from "../../spec/google-names.js";
import { type MachineConfig, RESERVATION_KEY } from "../../spec/node-config.js";
import { CLOUD_PLATFORM } from "../google/auth.js";
import { scopeUrl } from "../google/scopes.js";
import { type Instance, type InstanceProperties, lastSegment } from "./compute.js";
import { defaultImageOf } from "./image.js";
import { joinSettings, STARTUP_SCRIPT } from "./startup.js";

/** As on GKE. */
export const DISK_SIZE_GB = 100;
/** The longest that Compute Engine queues a flex-start request. */
const QUEUE_TIME = 2 * HOUR;

/** The fields of a compute class that Compute Engine has too, or that the startup script sets. */
export const HONOURED = [SYSCTLS, "enableNestedVirtualization", "gvnic", "minCpuPlatform"];

export const providerIdOf = (project: string, zone: string, name: string) => `gce://${project}/${zone}/${name}`;
const seconds = (ms: number) => ({ seconds: String(Math.round(ms / SECOND)) });
const pathOr = (collection: string, name: string) => (name.includes("/") ? name : `${collection}/${name}`);

/** Only GKE's API has this affinity. For Compute Engine, the driver looks for room in the reservations itself. */
export const isReservedOnly = ({ reservationAffinity }: MachineConfig) =>
  reservationAffinity?.consumeReservationType === "ANY_RESERVATION_THEN_FAIL";

export const cloudLabels = ({ id, pool }: Owner, revision: string) => ({
  [CloudLabel.owner]: id,
  [CloudLabel.pool]: pool,
  [CloudLabel.revision]: revision,
});

/** Any other status means that the instance is stopping, stopped or being deleted. */
const STATES: Record<string, Machine["state"]> = {
  PENDING: "queued",
  PROVISIONING: "running",
  STAGING: "running",
  RUNNING: "running",
  REPAIRING: "running",
};

export function machineOf(project: string, instance: Instance): Machine {
  const [name, zone] = [instance.name ?? "", lastSegment(instance.zone)];
  const { scheduling, resourceStatus } = instance;
  const deadline = resourceStatus?.scheduling?.terminationTimestamp;
  return {
    name,
    id: instance.id ?? "",
    zone,
    providerId: providerIdOf(project, zone, name),
    revision: instance.labels?.[CloudLabel.revision] ?? "",
    machineType: lastSegment(instance.machineType),
    spot: scheduling?.provisioningModel === "SPOT" || scheduling?.preemptible === true,
    state: STATES[instance.status ?? ""] ?? "stopped",
    createdAt: Date.parse(instance.creationTimestamp ?? ""),
    ...(deadline && { expiresAt: Date.parse(deadline) }),
  };
}

/** The labels that its node was told to register with. */
export function nodeLabelsOf({ metadata }: Instance): Record<string, string | undefined> {
  const settings = metadata?.items?.find(({ key }) => key === JOIN_KEY)?.value;
  try {
    return (JSON.parse(settings ?? "{}") as { labels?: Record<string, string> }).labels ?? {};
  } catch {
    // Someone has edited it, and the parser's message would quote the join token.
    return {};
  }
}

/**
 * `base` holds the instance template's properties. Google merges an object of the request with the template's, and
 * replaces a list whole, so each list here starts from the template's.
 */
export function instanceOf(project: string, owner: Owner, request: MachineRequest, base: InstanceProperties): Instance {
  const { name, zone, revision, template } = request;
  const config = template.nodeConfig;
  const { resourceManagerTags } = config;
  const metadata = {
    "startup-script": config.startupScript ?? STARTUP_SCRIPT,
    [JOIN_KEY]: joinSettings(request, providerIdOf(project, zone, name)),
  };
  const inherited = Object.fromEntries((base.metadata?.items ?? []).map(({ key = "", value }) => [key, value]));
  const items = Object.entries({ ...inherited, ...config.metadata, ...metadata });
  const accelerators =
    config.guestAccelerators?.map(({ type, count }) => ({ acceleratorType: type, acceleratorCount: count })) ??
    base.guestAccelerators;
  const affinity = isReservedOnly(config)
    ? { consumeReservationType: "ANY_RESERVATION", values: undefined }
    : config.reservationAffinity;

  return {
    name,
    machineType: `zones/${zone}/machineTypes/${config.machineType}`,
    labels: { ...base.labels, ...config.resourceLabels, ...cloudLabels(owner, revision) },
    metadata: { items: items.map(([key, value]) => ({ key, value })) },
    tags: config.tags && { items: config.tags },
    disks: disksOf(zone, config, base),
    networkInterfaces: interfacesOf(request, base),
    // Network plugins that route pod addresses natively need it.
    canIpForward: base.canIpForward ?? true,
    serviceAccounts: serviceAccountsOf(config, base),
    guestAccelerators: accelerators?.map((it) => ({
      ...it,
      acceleratorType: pathOr(`zones/${zone}/acceleratorTypes`, it.acceleratorType ?? ""),
    })),
    scheduling: schedulingOf(config, base, Boolean(accelerators?.length)),
    minCpuPlatform: (template.features?.minCpuPlatform as string | undefined) ?? config.minCpuPlatform,
    advancedMachineFeatures: template.features?.enableNestedVirtualization
      ? { ...config.advancedMachineFeatures, enableNestedVirtualization: true }
      : config.advancedMachineFeatures,
    shieldedInstanceConfig: config.shieldedInstanceConfig,
    confidentialInstanceConfig: config.confidentialNodes && {
      enableConfidentialCompute: config.confidentialNodes.enabled,
      confidentialInstanceType: config.confidentialNodes.confidentialInstanceType,
    },
    params: resourceManagerTags && { resourceManagerTags },
    reservationAffinity: affinity && { ...affinity, key: affinity.values?.length ? RESERVATION_KEY : undefined },
    ...(config.flexStart && {
      params: { resourceManagerTags, requestValidForDuration: seconds(QUEUE_TIME) },
      reservationAffinity: { consumeReservationType: "NO_RESERVATION" },
    }),
  };
}

function disksOf(zone: string, config: MachineConfig, { disks = [] }: InstanceProperties): Instance["disks"] {
  const { machineType, bootDisk } = config;
  const inherited = disks.find((disk) => disk.boot);
  const given = inherited?.initializeParams ?? {};
  const defaultImage = given.sourceSnapshot ? undefined : defaultImageOf(config.machineType);
  // A fallback family may not take the template's type of disk.
  const inheritedType = given.diskType && canAttach(machineType, given.diskType) ? given.diskType : undefined;
  const boot = {
    ...inherited,
    boot: true,
    autoDelete: true,
    ...(config.bootDiskKmsKey && { diskEncryptionKey: { kmsKeyName: config.bootDiskKmsKey } }),
    initializeParams: {
      ...given,
      sourceImage: config.image ?? given.sourceImage ?? defaultImage,
      sourceSnapshot: config.image ? undefined : given.sourceSnapshot,
      diskSizeGb: String(config.diskSizeGb ?? bootDisk?.sizeGb ?? given.diskSizeGb ?? DISK_SIZE_GB),
      diskType: config.diskType ?? bootDisk?.diskType ?? inheritedType ?? defaultBootDisk(machineType),
      provisionedIops: bootDisk?.provisionedIops?.toString() ?? given.provisionedIops,
      provisionedThroughput: bootDisk?.provisionedThroughput?.toString() ?? given.provisionedThroughput,
    },
  };
  const others = disks.filter((it) => !it.boot && (it.type !== "SCRATCH" || config.localSsdCount === undefined));
  const ssd = { type: "SCRATCH", autoDelete: true, interface: "NVME", initializeParams: { diskType: "local-ssd" } };
  // A template names disk types and existing disks without a zone, and an instance needs one.
  const all: NonNullable<Instance["disks"]> = [
    boot,
    ...others,
    ...Array<typeof ssd>(config.localSsdCount ?? 0).fill(ssd),
  ];
  return all.map(({ source, initializeParams: params, ...disk }) => ({
    ...disk,
    source: source && pathOr(`zones/${zone}/disks`, source),
    initializeParams: params && {
      ...params,
      diskType: params.diskType && pathOr(`zones/${zone}/diskTypes`, params.diskType),
    },
  }));
}

/** As on GKE, a node gets at least twice as many addresses as it has pods, so that one is not reused at once. */
export const podPrefixOf = (maxPods = KUBELET_MAX_PODS) => 32 - Math.ceil(Math.log2(2 * maxPods));

function interfacesOf({ zone, template }: MachineRequest, base: InstanceProperties): Instance["networkInterfaces"] {
  const { network, subnetwork, podRange, enablePrivateNodes } = template.networkConfig ?? {};
  const [inherited = { network: "global/networks/default" }, ...others] = base.networkInterfaces ?? [];
  const first = { ...inherited };
  if (network || subnetwork) {
    first.network = network && pathOr("global/networks", network);
    first.subnetwork = subnetwork && pathOr(`regions/${regionOf(zone)}/subnetworks`, subnetwork);
  }
  if (template.features?.gvnic ?? template.nodeConfig.gvnic?.enabled) first.nicType = "GVNIC";
  if (podRange)
    first.aliasIpRanges = [{ subnetworkRangeName: podRange, ipCidrRange: `/${podPrefixOf(template.maxPodsPerNode)}` }];
  // Leaving it out and `true` give one revision, so they must give the same machine, whatever the template has.
  if (enablePrivateNodes !== false) first.accessConfigs = [];
  else if (!first.accessConfigs?.length) first.accessConfigs = [{ type: "ONE_TO_ONE_NAT" }];
  return [first, ...others];
}

function serviceAccountsOf({ serviceAccount, oauthScopes }: MachineConfig, base: InstanceProperties) {
  const [inherited] = base.serviceAccounts ?? [];
  const email = serviceAccount ?? inherited?.email;
  const scopes = oauthScopes?.map(scopeUrl);
  return email ? [{ email, scopes: scopes ?? inherited?.scopes ?? [CLOUD_PLATFORM] }] : undefined;
}

function schedulingOf(config: MachineConfig, base: InstanceProperties, hasGpus: boolean): Instance["scheduling"] {
  const { spot, flexStart, maxRunDuration = flexStart ? LIMITS.longestWait : undefined } = config;
  const mustTerminate = hasGpus || cannotMigrate(config.machineType) || config.confidentialNodes?.enabled;
  const inheritsSpot = base.scheduling?.provisioningModel === "SPOT" || base.scheduling?.preemptible;
  return {
    ...base.scheduling,
    // Google refuses these two where they contradict each other, and a template always has both.
    provisioningModel: spot ? "SPOT" : flexStart ? "FLEX_START" : "STANDARD",
    preemptible: Boolean(spot),
    ...(inheritsSpot && { automaticRestart: true, onHostMaintenance: "MIGRATE", instanceTerminationAction: null }),
    ...((mustTerminate || spot || flexStart) && { onHostMaintenance: "TERMINATE" }),
    // By default Compute Engine only stops a machine that it takes back, and its disk goes on costing money.
    ...((spot || maxRunDuration) && { instanceTerminationAction: "DELETE" }),
    ...(maxRunDuration && { maxRunDuration: seconds(maxRunDuration) }),
    ...(spot && { automaticRestart: false }),
  };
}
