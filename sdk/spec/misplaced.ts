/** What to write in place of a field of `gcp.container.NodePool` that a pool of ours does not have. */
const ONLY_ON_GKE = "needs GKE to run the pool: remove it, or keep this pool as a gcp.container.NodePool";
const OF_RANGE =
  "is not made by the pool: add a secondary range to the subnetwork, and name it in networkConfig.podRange";
const inCloud = (field: string) => `belongs in \`cloud\`: write cloud: { kind: "gke", ${field}: ... }`;

const HINTS = {
  cluster: inCloud("cluster"),
  location: `${inCloud("location")}, and give the zones as nodeLocations`,
  project: inCloud("project"),
  zone: "is not used: give the zones as nodeLocations",
  initialNodeCount: "is not used: write nodeCount, or with autoscaling remove it",
  namePrefix: "is not used: write name, or remove it",
  management: "is not used, as nodes are upgraded only when `version` changes and GKE's repair is off: remove it",
  nodeDrainConfigs: "is called `drain` here, and budgets are respected by default: remove it",
  ignoreNodeCountChanges: "is not needed, as an autoscaled pool's size is never a change: remove it",
  maintenancePolicy: "is called maintenanceWindows here",
  maintenancePolicies: "is called maintenanceWindows here",
  placementPolicy: ONLY_ON_GKE,
  queuedProvisioning: ONLY_ON_GKE,
  "networkConfig.createPodRange": OF_RANGE,
  "networkConfig.podIpv4CidrBlock": OF_RANGE,
  "networkConfig.acceleratorNetworkProfile": ONLY_ON_GKE,
  "networkConfig.additionalNodeNetworkConfigs": ONLY_ON_GKE,
  "networkConfig.additionalPodNetworkConfigs": ONLY_ON_GKE,
  "networkConfig.networkPerformanceConfig": ONLY_ON_GKE,
  "networkConfig.podCidrOverprovisionConfig": ONLY_ON_GKE,
  "nodeConfig.effectiveTaints": "is an output of GKE's: remove it",
  "nodeConfig.taint": "is called taints",
  "nodeConfig.guestAccelerator": "is called guestAccelerators",
  "nodeConfig.workloadMetadataConfig.nodeMetadata": 'has been renamed: write mode: "GKE_METADATA" or "GCE_METADATA"',
};

export const MISPLACED: ReadonlyMap<string, string> = new Map(Object.entries(HINTS));
