/** Between our words and GKE's: a request as a node pool, and whether a node pool is ours to use. */
import type { container_v1 } from "@googleapis/container/build/v1.js";
import semver from "semver";
import type { MachineRequest, Owner } from "../../runtime/ports.js";
import { bootDiskTypes } from "../google/catalogue.js";
import { CloudLabel } from "../../spec/names.js";
import { familyOf } from "../../spec/google-names.js";
import { digest } from "../../spec/revision.js";
import { cloudLabels, RESERVATION_KEY, scopeUrl } from "../gce/instance.js";
import { CLOUD_PLATFORM } from "../google/auth.js";
import { refusal } from "../google/errors.js";

export type NodePool = container_v1.Schema$NodePool;
export type GkeCluster = container_v1.Schema$Cluster;

const EFFECTS = { NoSchedule: "NO_SCHEDULE", PreferNoSchedule: "PREFER_NO_SCHEDULE", NoExecute: "NO_EXECUTE" };

/** GKE sets the labels that describe a machine, and refuses them from others. The runner adds the rest later. */
const RESERVED_LABEL = /^cloud\.google\.com\/(gke-|machine-family$)|^([^/]*\.)?(kubernetes|k8s)\.io\//;

/** A node pool is never edited, so all that it holds goes into its name, which has at most 40 characters. */
export function nodePoolName({ pool }: Owner, { zone, revision, template, labels, taints }: MachineRequest) {
  return `${pool.slice(0, 27)}-${digest([pool, zone, revision, template, labels, taints], 12)}`;
}

export const isOwnedBy = (owner: Owner, { config }: NodePool) =>
  config?.resourceLabels?.[CloudLabel.owner] === owner.id;

export function nodePoolOf(owner: Owner, request: MachineRequest, cluster: GkeCluster): NodePool {
  const { version, nodeConfig: config, networkConfig, maxPodsPerNode } = request.template;
  const { machineType, diskSizeGb, bootDiskKmsKey, spot, serviceAccount, tags, metadata } = config;
  const { reservationAffinity: affinity, localSsdCount } = config;
  const onChannel = (cluster.releaseChannel?.channel ?? "UNSPECIFIED") !== "UNSPECIFIED";
  return {
    name: nodePoolName(owner, request),
    version,
    locations: [request.zone],
    initialNodeCount: 0,
    // A release channel insists on both, and then only an exclusion keeps GKE from upgrading the nodes.
    management: { autoUpgrade: onChannel, autoRepair: onChannel },
    maintenancePolicy: onChannel ? { exclusionUntilEndOfSupport: { enabled: true } } : undefined,
    maxPodsConstraint: maxPodsPerNode ? { maxPodsPerNode: String(maxPodsPerNode) } : undefined,
    // Leaving it out and `true` give one revision, so they must give the same machine, whatever the cluster has.
    networkConfig: {
      subnetwork: networkConfig?.subnetwork,
      podRange: networkConfig?.podRange,
      enablePrivateNodes: networkConfig?.enablePrivateNodes ?? true,
    },
    config: {
      ...{ machineType, diskSizeGb, bootDiskKmsKey, spot, serviceAccount, tags, metadata },
      diskType: config.diskType ?? bootDiskTypes(familyOf(machineType))[0],
      localNvmeSsdBlockConfig: localSsdCount ? { localSsdCount } : undefined,
      oauthScopes: config.oauthScopes?.map(scopeUrl) ?? (serviceAccount ? [CLOUD_PLATFORM] : undefined),
      accelerators: config.guestAccelerators?.map(({ type, count }) => ({
        acceleratorType: type,
        acceleratorCount: String(count),
        gpuDriverInstallationConfig: { gpuDriverVersion: "DEFAULT" },
      })),
      reservationAffinity: affinity && { ...affinity, key: affinity.values?.length ? RESERVATION_KEY : undefined },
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
  if (semver.coerce(pool.version)?.version !== semver.coerce(version)?.version) {
    throw refusal("invalid", `GKE has moved node pool ${name} from ${version} to ${pool.version}: set that version`);
  }
}
