/** Every label, annotation and taint key that the package reads or writes. */
export const GROUP = "nodepools.internal";

/** Holds the leases, and the Secrets with each pool's private settings. */
export const NAMESPACE = "nodepools-system";

export const Label = {
  pool: `${GROUP}/pool`,
  revision: `${GROUP}/revision`,
  /** The recycling annotations are documented with this selector. */
  recyclingPool: "k8s.avisi.cloud/node-pool",
  zone: "topology.kubernetes.io/zone",
  region: "topology.kubernetes.io/region",
  hostname: "kubernetes.io/hostname",
  arch: "kubernetes.io/arch",
  os: "kubernetes.io/os",
  machineType: "node.kubernetes.io/instance-type",
  machineFamily: "cloud.google.com/machine-family",
  spot: "cloud.google.com/gke-spot",
  flexStart: "cloud.google.com/gke-flex-start",
  accelerator: "cloud.google.com/gke-accelerator",
  gkeNodePool: "cloud.google.com/gke-nodepool",
  computeClass: "cloud.google.com/compute-class",
  /** On a namespace: the class of its pods that ask for none. */
  defaultComputeClass: "cloud.google.com/default-compute-class",
  podTemplateHash: "pod-template-hash",
  excludeFromLoadBalancers: "node.kubernetes.io/exclude-from-external-load-balancers",
} as const;

export const Annotation = {
  /** On a node that has proved itself: the id of the machine that did. */
  admitted: `${GROUP}/admitted`,
  /** On a node: which of its labels, taints and annotations are ours to undo. */
  marks: `${GROUP}/marks`,
  /** On a pod that waits for its successor: the pool that drains it, and the `pod-template-hash` that it had. */
  released: `${GROUP}/released`,
  /** On a node that the autoscaler will remove if this lasts. */
  underusedSince: `${GROUP}/underused-since`,
  /** On a node: the last `hold`, `unhold` or `force`, as JSON. */
  command: `${GROUP}/command`,
  recycle: "k8s.avisi.cloud/node-recycle-requested",
  delete: "k8s.avisi.cloud/node-delete-requested",
  scaleDownDisabled: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
  safeToEvict: "cluster-autoscaler.kubernetes.io/safe-to-evict",
  /** On a pod: the names of its volumes whose contents may be lost. */
  safeToEvictLocalVolumes: "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes",
  doNotDisrupt: "karpenter.sh/do-not-disrupt",
} as const;

/** An annotation of a node whose key starts so keeps every pod there, until its owner removes it. */
export const PRE_DRAIN = `pre-drain.${GROUP}/`;

export const TaintKey = {
  /** Steers evicted pods away from nodes that are next in line. */
  outdated: `${GROUP}/outdated`,
  /** Set by cluster-autoscaler. Its value is the time of marking, in Unix seconds. */
  toBeDeleted: "ToBeDeletedByClusterAutoscaler",
  unschedulable: "node.kubernetes.io/unschedulable",
} as const;

/** Cloud labels on Google's machines and node pools. */
export const CloudLabel = { owner: "nodepools-owner", pool: "nodepools-pool", revision: "nodepools-revision" };

/** The metadata key that tells a Compute Engine machine how to join. */
export const JOIN_KEY = "nodepools-join";

export const GPU_RESOURCE = "nvidia.com/gpu";

/** How the name of each of a pool's machines starts. */
export const machinePrefix = (pool: string, ownerId: string) => `${pool}-${ownerId.slice(0, 6)}-`;

export const isControlPlane = (labels: Readonly<Record<string, string>>) =>
  ["control-plane", "master"].some((role) => `node-role.kubernetes.io/${role}` in labels);

const WELL_KNOWN: string[] = [Label.hostname, Label.arch, Label.os, Label.zone, Label.region];

/** A kubelet refuses to start with any other label of Kubernetes' own, such as a node role. The runner adds those. */
export const kubeletMaySet = (key: string) =>
  !/(^|\.)(kubernetes|k8s)\.io\//.test(key) ||
  /(^|\.)(node|kubelet)\.kubernetes\.io\//.test(key) ||
  WELL_KNOWN.includes(key);
