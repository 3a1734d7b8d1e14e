/** Between our words and GKE's: a request as a node pool, and whether a node pool is ours to use. */
import type { container_v1 } from "@googleapis/container/build/v1.js";
import type { MachineRequest, Owner } from "../../runtime/ports.js";
import { CloudLabel, GROUP, Label } from "../../spec/names.js";
import { digest } from "../../spec/revision.js";
import { isBuildOf } from "../../spec/skew.js";
import { cloudLabels } from "../gce/instance.js";
import { refusal } from "../google/errors.js";
import { nodeConfigOf } from "./node-config.js";

export type NodePool = container_v1.Schema$NodePool;
export type GkeCluster = container_v1.Schema$Cluster;

const EFFECTS = { NoSchedule: "NO_SCHEDULE", PreferNoSchedule: "PREFER_NO_SCHEDULE", NoExecute: "NO_EXECUTE" };

/** GKE sets the labels that describe a machine, and refuses them from others. The runner adds the rest later. */
const RESERVED_LABEL = /^cloud\.google\.com\/(gke-|machine-family$)|^([^/]*\.)?(kubernetes|k8s)\.io\//;

/** A node pool is never edited, so all that it holds goes into its name, which has at most 40 characters. */
export function nodePoolName({ pool }: Owner, { zone, revision, template, labels, taints }: MachineRequest) {
  return `${pool.slice(0, 27)}-${digest([pool, zone, revision, template, labels, taints], 12)}`;
}

/** A Kubernetes label of a node pool. It overrules the resource label, which cannot change without new nodes. */
export const OWNER_LABEL = `${GROUP}/owner`;
export const NO_OWNER = "none";

export function ownerIdOf({ config }: NodePool) {
  const id = config?.labels?.[OWNER_LABEL] ?? config?.resourceLabels?.[CloudLabel.owner];
  return id === NO_OWNER ? undefined : id;
}

export const isOwnedBy = (owner: Owner, pool: NodePool) => ownerIdOf(pool) === owner.id;

export const isAdopted = ({ config }: NodePool) => config?.labels?.[OWNER_LABEL] !== undefined;

export const revisionOf = (pool: NodePool) =>
  (isAdopted(pool) ? pool.config?.labels?.[Label.revision] : pool.config?.resourceLabels?.[CloudLabel.revision]) ?? "";

export const isOnChannel = ({ releaseChannel }: GkeCluster) =>
  (releaseChannel?.channel ?? "UNSPECIFIED") !== "UNSPECIFIED";

export function nodePoolOf(owner: Owner, request: MachineRequest, cluster: GkeCluster): NodePool {
  const { version, nodeConfig: config, networkConfig, maxPodsPerNode } = request.template;
  const { subnetwork, podRange, enablePrivateNodes = true } = networkConfig ?? {};
  const onChannel = isOnChannel(cluster);
  return {
    name: nodePoolName(owner, request),
    version,
    locations: [request.zone],
    initialNodeCount: 0,
    // A release channel insists on auto-upgrade, and then only an exclusion keeps GKE from upgrading the nodes.
    management: { autoUpgrade: onChannel, autoRepair: false },
    maintenancePolicy: onChannel ? { exclusionUntilEndOfSupport: { enabled: true } } : undefined,
    maxPodsConstraint: maxPodsPerNode ? { maxPodsPerNode: String(maxPodsPerNode) } : undefined,
    networkConfig: {
      subnetwork,
      podRange,
      enablePrivateNodes: enablePrivateNodes === "cluster" ? undefined : enablePrivateNodes,
    },
    config: {
      ...nodeConfigOf(config),
      resourceLabels: { ...config.resourceLabels, ...cloudLabels(owner, request.revision) },
      labels: Object.fromEntries(Object.entries(request.labels).filter(([key]) => !RESERVED_LABEL.test(key))),
      taints: request.taints.map((taint) => ({ ...taint, effect: EFFECTS[taint.effect] })),
    },
  };
}

/** GKE drains and recreates nodes while it updates a pool, with no regard to our budget. */
export function assertAtRest({ name, status, updateInfo }: NodePool) {
  if (status !== "RECONCILING" && !updateInfo?.blueGreenInfo) return;
  throw refusal("transient", `GKE is updating its node pool ${name}, so its machines are left alone until it is done`);
}

/** Throws unless a machine that is added to it will be what was asked for, and stay. */
export function assertUsable(pool: NodePool, version: string) {
  const { name } = pool;
  if (pool.autoscaling?.enabled) {
    throw refusal("invalid", `GKE's autoscaler is on for node pool ${name}, and would undo our work: turn it off`);
  }
  assertAtRest(pool);
  if (!isBuildOf(pool.version ?? "", version)) {
    throw refusal("invalid", `GKE has moved node pool ${name} from ${version} to ${pool.version}: set that version`);
  }
}
