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
  /** From GKE's pages on quotas and versions, and its API reference. */
  gke: { versionSkew: 2, nodesInZone: 1000, resourceLabels: 64, labelCharacters: 1024 },
  /** These two keep the record small however large the pool is. */
  launchesAtOnce: 200,
  teardownsAtOnce: 200,
  /** For one file of manifests. Each is far above what real files have, and bounds the time and memory of a read. */
  manifest: {
    bytes: 1024 * 1024,
    /** A class nests 9 deep. Other kinds in the same file, such as a CustomResourceDefinition, go further. */
    depth: 64,
    aliases: 2000,
    /** Words, marks and runs of space. */
    tokens: 300_000,
    /** In one list or map. */
    entries: 2500,
    /** Keys and values, with every alias expanded. */
    values: 100_000,
    /** Thirty for each rule. */
    fieldsInClass: 30_000,
    /** Of text, with every alias expanded. */
    characters: 4 * 1024 * 1024,
    classes: 500,
    /** More than anyone reads. */
    problemsShown: 100,
  },
} as const;
