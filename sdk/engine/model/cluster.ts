/** What the engine sees of a cluster and a cloud. Values are immutable, and times are Unix milliseconds. */
import type { Taint } from "../../spec/node-config.js";
import type { Resources } from "../../spec/shape.js";

export type Labels = Readonly<Record<string, string>>;

export interface Requirement {
  key: string;
  operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt";
  values: readonly string[];
}

/** Every requirement must hold, so an empty selector matches everything. `matchFields` use the key `metadata.name`. */
export type Selector = readonly Requirement[];

export interface Toleration {
  key?: string;
  operator?: "Equal" | "Exists";
  value?: string;
  effect?: Taint["effect"];
  /** The pod is evicted this long after a NoExecute taint appears. */
  seconds?: number;
}

export interface PodTerm {
  selector: Selector;
  namespaces: readonly string[] | "all";
  topologyKey: string;
}

export interface Spread {
  selector: Selector;
  topologyKey: string;
  maxSkew: number;
  minDomains?: number;
  honorAffinity: boolean;
  honorTaints: boolean;
}

/** A pod's hard scheduling constraints. */
export interface Placement {
  requests: Resources;
  nodeSelector?: Labels;
  /** Any one of these must match the node. */
  nodeAffinity?: readonly Selector[];
  tolerations?: readonly Toleration[];
  podAffinity?: readonly PodTerm[];
  podAntiAffinity?: readonly PodTerm[];
  spread?: readonly Spread[];
  /** As `TCP/8080`. */
  hostPorts?: readonly string[];
  /** Names a constraint that fit does not model. */
  unsupported?: string;
}

export interface Pod {
  uid: string;
  namespace: string;
  name: string;
  labels: Labels;
  createdAt: number;
  node?: string;
  phase: "Pending" | "Running" | "Succeeded" | "Failed" | "Unknown";
  ready: boolean;
  crashLooping: boolean;
  /** Why it has no node or its containers do not start, in the words of the scheduler or the kubelet. */
  problem?: string;
  /** From its start until it last became ready, to the second. */
  startedIn?: number;
  /** The scheduler has tried, and found no node. */
  unschedulable: boolean;
  /** That is because a claim of it is missing or has no volume, which no node would mend. */
  awaitsClaim?: boolean;
  /** Set while it terminates: the end of its grace period. */
  deletingAt?: number;
  /** Set while it terminates: the grace period that its deletion gave it. */
  deletionGrace?: number;
  gracePeriod: number;
  /** Its controller. The owner of a ReplicaSet's pod is the Deployment, where there is one. */
  owner?: { kind: string; name: string };
  /** We have released it from its ReplicaSet, so that its successor starts first. `hash` is the label that it had. */
  released?: { pool: string; hash: string };
  /** One of its containers has a `preStop` hook. */
  hasPreStop?: boolean;
  mirror: boolean;
  /** Has one of the two `system-*-critical` priority classes. */
  critical: boolean;
  priority: number;
  /** Its `preemptionPolicy` is `Never`. */
  neverPreempts?: boolean;
  /** It works until it is done, as opposed to serving. */
  runsToCompletion: boolean;
  /** Its creator named its node, so the scheduler had no say. */
  assigned?: boolean;
  /** Cluster-autoscaler's annotation, if set. Karpenter's `do-not-disrupt` makes it false. */
  safeToEvict?: boolean;
  /** The folders and files of its node that it may write, those of the operating system left out. */
  hostPaths?: readonly string[];
  /** Names of its PersistentVolumeClaims, generic ephemeral ones left out. */
  claims: readonly string[];
  placement: Placement;
}

export interface Node {
  uid: string;
  name: string;
  resourceVersion: string;
  providerId?: string;
  createdAt: number;
  labels: Labels;
  annotations: Labels;
  taints: readonly Taint[];
  unschedulable: boolean;
  /** The Ready condition. `Unknown` means unreachable. */
  ready: "True" | "False" | "Unknown";
  /** The kubelet's, without the leading `v`. */
  version: string;
  allocatable: Resources;
}

/** A PodDisruptionBudget. One with no selector covers nothing, and is left out. */
export interface Pdb {
  namespace: string;
  name: string;
  resourceVersion: string;
  selector: Selector;
  allowed: number;
  healthy: number;
  desired: number;
  expected: number;
  /** Its status is behind its spec. */
  stale: boolean;
  /** Why its controller cannot count its pods. It then allows no disruption. */
  failure?: string;
  evictsUnhealthy: boolean;
  /** Names of pods whose eviction `allowed` already counts, and that its controller has not yet seen go. */
  disrupted: readonly string[];
}

/** A bound PersistentVolume. */
export interface Volume {
  name: string;
  /** As `namespace/name`. */
  claim: string;
  /** Its data is on one node. */
  local: boolean;
  /** Only one node can attach it at a time. */
  exclusive: boolean;
  nodeAffinity?: readonly Selector[];
  /** How the names start of the machine types that cannot attach its kind of disk. */
  unfitMachineTypes?: readonly string[];
}

export interface Attachment {
  name: string;
  node: string;
  volume: string;
}

export interface DaemonSet {
  namespace: string;
  name: string;
  /** With the tolerations that the DaemonSet controller adds to each pod. */
  placement: Placement;
}

export interface Deployment {
  namespace: string;
  name: string;
  replicas: number;
  /** Its strategy is Recreate, so two of its pods must not run at once. */
  recreates: boolean;
  /** The pods that its own rolling update may take at once. */
  maxUnavailable: number;
  /** The pods that its own rolling update may add at once. */
  maxSurge: number;
  /** Why the API server refuses its new pods. */
  refusal?: PodRefusal;
}

export interface PodRefusal {
  message: string;
  /** Waiting will not end it, as it may a full quota or a webhook that is down. */
  lasting: boolean;
  /** A ResourceQuota is full. */
  overQuota?: boolean;
}

export interface Service {
  namespace: string;
  name: string;
  /** Absent where its endpoints are kept by hand. */
  selector?: Selector;
  /** The `externalTrafficPolicy` of one that sends traffic to the nodes themselves: a LoadBalancer or a NodePort. */
  externalTraffic?: "Cluster" | "Local";
}

export interface StatefulSet {
  namespace: string;
  name: string;
  replicas: number;
  /** It creates a pod only while all pods with a lower ordinal are ready. */
  ordered: boolean;
}

export interface Machine {
  /** The name that the caller chose. */
  name: string;
  /** The name that its Node has or will have, if that is another. */
  nodeName?: string;
  /** Tells this machine from another that later takes its name. */
  id: string;
  zone: string;
  providerId: string;
  revision: string;
  machineType: string;
  spot: boolean;
  /** `queued` waits for flex-start capacity. `stopped` will not serve again, and includes being deleted. */
  state: "queued" | "running" | "stopped";
  createdAt: number;
  /** When the cloud will delete it. */
  expiresAt?: number;
}

/** Why a cloud call failed. After `transient` or `unknown` the call may still take effect; after the rest it will not. */
export interface Failure {
  kind: "stockout" | "quota" | "reservation" | "invalid" | "denied" | "transient" | "unknown";
  /** What else would fail the same way: this type in this zone, its family in the region, or everything. */
  scope: "zone" | "region" | "all";
  message: string;
}

/** A merge patch: null removes a key. `taints` replaces the whole list. */
export interface NodePatch {
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
  taints?: readonly Taint[];
  unschedulable?: boolean;
}

export type EvictionReply =
  /** `gone` includes a pod of the same name with another UID. */
  | { kind: "evicted" | "gone" }
  /** `budget` is a 429 that names a budget. `refused` is anything else: a webhook, two budgets, a server error. */
  | { kind: "budget" | "refused"; message: string };
