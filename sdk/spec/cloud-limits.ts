/** What each driver cannot honour. Refusing it with the other inputs stops a preview, and not a rollout halfway. */
import type { Cloud } from "./cloud.js";
import type { Refuse } from "./cross-check.js";
import { gkeFieldsOf } from "./gke-node-config.js";
import { LIMITS } from "./limits.js";
import { CloudLabel, JOIN_KEY, Label } from "./names.js";
import { archOf, familyOf, GOOGLE_FAMILY, GOOGLE_MACHINE_TYPE, GOOGLE_ZONE, regionOf } from "./google-names.js";
import type { MachineConfig, Template } from "./node-config.js";
import type { MachineRule } from "./rules.js";

interface Wanted {
  cloud: Cloud;
  nodeLocations?: string[];
  nodeCount?: number;
  autoscaling?: { maxNodeCount?: number };
  nodeConfig?: Partial<MachineConfig> & { labels?: Record<string, string> };
  networkConfig?: Template["networkConfig"];
}

/** The `NodeConfig.metadata` entry of GKE's API reference lists these. */
const GKE_METADATA = `cluster-location cluster-name cluster-uid configure-sh containerd-configure-sh enable-os-login
  gci-ensure-gke-docker gci-metrics-enabled gci-update-strategy instance-template kube-env startup-script user-data
  disable-address-manager windows-startup-script-ps1 common-psm1 k8s-node-setup-psm1 install-ssh-psm1
  user-profile-psm1`.split(/\s+/);

/** The most that the package's own labels take. */
const OWN_LABEL_CHARACTERS = 200;

const FLEX_START = "needs GKE's autoscaler, which would compete with this pool: use GkeNodePool";
const RUN_LIMIT = "cannot be set on GKE, whose instance group would bring each expired machine back: remove it";
const NOT_ON_GKE: Partial<Record<keyof MachineConfig, string>> = {
  flexStart: FLEX_START,
  maxRunDuration: RUN_LIMIT,
  startupScript: "cannot be set on GKE, which starts its nodes itself: use a DaemonSet",
  externalCloudProvider: "cannot be set on GKE, which starts its kubelets itself: remove it",
  kubeletExtraArgs: "cannot be set on GKE, which starts its kubelets itself: remove it",
  image: "cannot be set on GKE, where `version` decides the image: remove it",
  instanceTemplate: "cannot be set on GKE, which makes its own templates: set the fields in nodeConfig",
  hostMaintenancePolicy: "is only in GKE's beta API: remove it, or use GkeNodePool",
};

/** The fields of GKE's that Compute Engine has too. */
const ALSO_ON_GCE = `advancedMachineFeatures bootDisk confidentialNodes gvnic minCpuPlatform resourceManagerTags
  shieldedInstanceConfig`.split(/\s+/);
const INSTEAD_ON_GCE: Record<string, string> = {
  preemptible: "write spot",
  imageType: "write image, with the path of an image",
  nodeImageConfigs: "write image, with the path of an image",
  kubeletConfig: "write kubeletExtraArgs",
  linuxNodeConfig: "set these in the image, or with a DaemonSet",
  localNvmeSsdBlockConfig: "write localSsdCount",
  ephemeralStorageConfig: "write localSsdCount, and mount the disks in a startupScript",
  ephemeralStorageLocalSsdConfig: "write localSsdCount, and mount the disks in a startupScript",
};

/** Refuses what only GKE can honour. */
function checkWithoutGke({ cloud, nodeConfig = {}, networkConfig }: Wanted, refuse: Refuse) {
  const isGce = cloud.kind === "gce";
  const { type: _type, count: _count, ...ofGpu } = nodeConfig.guestAccelerators?.[0] ?? {};
  const fields = [
    ...Object.keys(gkeFieldsOf(nodeConfig)).filter((field) => !isGce || !ALSO_ON_GCE.includes(field)),
    ...Object.keys(ofGpu).map((field) => `guestAccelerators.0.${field}`),
  ];
  for (const field of fields) {
    const instead = isGce ? (INSTEAD_ON_GCE[field] ?? "remove it") : "give the driver's own setting in driverConfig";
    refuse(`nodeConfig.${field}`, `is a setting of GKE's, which this cloud does not have: ${instead}`);
  }
  if (networkConfig?.enablePrivateNodes === "cluster")
    refuse("networkConfig.enablePrivateNodes", 'can be "cluster" only on GKE: write true or false');
}

function checkGkeSizes(
  { nodeConfig: { labels = {}, resourceLabels = {} } = {}, nodeCount, autoscaling }: Wanted,
  refuse: Refuse,
) {
  const { nodesInZone, labelCharacters } = LIMITS.gke;
  if ((nodeCount ?? autoscaling?.maxNodeCount ?? 0) > nodesInZone)
    refuse(
      nodeCount ? "nodeCount" : "autoscaling.maxNodeCount",
      `must be at most ${nodesInZone} on GKE: add a zone or a pool`,
    );
  const mostLabels = LIMITS.gke.resourceLabels - Object.keys(CloudLabel).length;
  if (Object.keys(resourceLabels).length > mostLabels)
    refuse("nodeConfig.resourceLabels", `must have at most ${mostLabels} entries on GKE`);
  const mostCharacters = labelCharacters - OWN_LABEL_CHARACTERS;
  if (Object.entries(labels).flat().join("").length > mostCharacters)
    refuse("nodeConfig.labels", `must have at most ${mostCharacters} characters in all on GKE: shorten or remove some`);
}

/** What sets each of these flags. */
const OWN_KUBELET_FLAGS = {
  "provider-id": "the package",
  "hostname-override": "the package",
  "node-labels": "nodeConfig.labels",
  "register-with-taints": "nodeConfig.taints",
  "max-pods": "maxPodsPerNode",
  "cloud-provider": "nodeConfig.externalCloudProvider",
};

function refuseKeys(field: string, given: object | undefined, reserved: string[], setter: string, refuse: Refuse) {
  for (const key of reserved.filter((it) => Object.hasOwn(given ?? {}, it))) {
    refuse(`nodeConfig.${field}`, `has the key "${key}", which ${setter} sets: remove it`);
  }
}

function checkGoogleZones(zones: string[], refuse: Refuse) {
  const misspelt = [...zones.keys()].filter((index) => !GOOGLE_ZONE.test(zones[index] ?? ""));
  for (const index of misspelt) refuse(`nodeLocations.${index}`, 'must be a zone, such as "us-central1-a"');
  if (!misspelt.length && new Set(zones.map(regionOf)).size > 1) refuse("nodeLocations", "must all be in one region");
}

export function checkGoogleNames(field: string, { machineType, machineFamily, location }: MachineRule, refuse: Refuse) {
  if (machineType && !GOOGLE_MACHINE_TYPE.test(machineType))
    refuse(`${field}.machineType`, 'must be a machine type, such as "n2-standard-4"');
  if (machineFamily && !GOOGLE_FAMILY.test(machineFamily))
    refuse(`${field}.machineFamily`, 'must be a machine series, such as "n2"');
  if (location?.zones?.some((zone) => !GOOGLE_ZONE.test(zone)))
    refuse(`${field}.location.zones`, 'must be zones, such as "us-central1-a"');
}

/** For the template of a pool or of a class. */
export function checkAgainstCloud(wanted: Wanted, refuse: Refuse) {
  const { cloud, nodeLocations, nodeConfig = {}, networkConfig } = wanted;
  const { metadata, resourceLabels, labels } = nodeConfig;
  if (cloud.kind !== "gke") checkWithoutGke(wanted, refuse);
  if (cloud.kind !== "gce" && cloud.kind !== "gke") return;
  checkGoogleNames("nodeConfig", { machineType: nodeConfig.machineType }, refuse);
  if (nodeLocations) checkGoogleZones(nodeLocations, refuse);
  if (nodeConfig.driverConfig) refuse("nodeConfig.driverConfig", "is only for a driver module: remove it");
  refuseKeys("resourceLabels", resourceLabels, Object.values(CloudLabel), "the package", refuse);
  if (cloud.kind === "gce") {
    refuseKeys("metadata", metadata, [JOIN_KEY], "the package", refuse);
    refuseKeys("metadata", metadata, ["startup-script"], "nodeConfig.startupScript", refuse);
    for (const [flag, setter] of Object.entries(OWN_KUBELET_FLAGS))
      refuseKeys("kubeletExtraArgs", nodeConfig.kubeletExtraArgs, [flag], setter, refuse);
    return;
  }

  checkGkeSizes(wanted, refuse);
  refuseKeys("metadata", metadata, GKE_METADATA, "GKE", refuse);
  refuseKeys("labels", labels, [Label.gkeNodePool], "GKE", refuse);
  if (nodeConfig.spot && nodeConfig.preemptible)
    refuse("nodeConfig.preemptible", "cannot go with spot: remove one of them");
  for (const [field, why] of Object.entries(NOT_ON_GKE)) {
    if (nodeConfig[field as keyof MachineConfig]) refuse(`nodeConfig.${field}`, why);
  }
  if (networkConfig?.network) refuse("networkConfig.network", "is the cluster's on GKE: remove it");
  if (labels?.[Label.computeClass]) {
    refuse("nodeConfig.labels", `has ${Label.computeClass}, which hands the pool to GKE's autoscaler: use GkeNodePool`);
  }
  const region = /\d$/.test(cloud.location) ? cloud.location : regionOf(cloud.location);
  if (nodeLocations?.some((zone) => regionOf(zone) !== region)) {
    refuse("nodeLocations", `must be in the cluster's region, ${region}`);
  }
}

export function checkFallbackAgainstCloud(
  { cloud, nodeConfig, fallback }: { cloud: Cloud; nodeConfig: MachineConfig; fallback: MachineRule[] },
  refuse: Refuse,
) {
  if (cloud.kind === "module") return;
  fallback.forEach((rule, index) => {
    const field = `fallback.${index}`;
    checkGoogleNames(field, rule, refuse);
    const family = rule.machineFamily ?? (rule.machineType && familyOf(rule.machineType));
    if (family && archOf(family) !== archOf(nodeConfig.machineType))
      refuse(field, `must have the same processor architecture as ${nodeConfig.machineType}`);
    if (cloud.kind !== "gke") return;
    if (rule.flexStart?.enabled) refuse(`${field}.flexStart`, FLEX_START);
    if (rule.maxRunDurationSeconds) refuse(`${field}.maxRunDurationSeconds`, RUN_LIMIT);
  });
}
