import { DAY, HOUR } from "./duration.js";

/** The hard limits, shared by the schemas, the engine and the policies. */
export const LIMITS = {
  /** GKE's documented number of nodes upgraded at once. */
  defaultParallel: 20,
  /** What GKE Standard allows today. */
  maxParallel: 100,
  /** Kubernetes supports 5,000 nodes in a cluster. */
  nodes: 5000,
  zones: 20,
  /** As in Google's ComputeClass definition. */
  rules: 1000,
  labels: 100,
  taints: 100,
  /** Leaves room for three revisions in a Secret of 1 MiB. */
  templateBytes: 256 * 1024,
  /** GKE caps the pool soak plus all batch soaks, the wait before a drain, and a flex-start machine's life. */
  longestWait: 7 * DAY,
  /** GKE's cap on a pod's grace period when a drain is forced. */
  forcedGrace: HOUR,
  /** Minor versions that a kubelet may lag behind the API server, by Kubernetes' skew policy. */
  versionSkew: 3,
  /** Keeps the record small however large the pool is. */
  launchesAtOnce: 200,
} as const;
