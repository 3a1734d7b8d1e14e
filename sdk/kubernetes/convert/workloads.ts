import type * as k8s from "@kubernetes/client-node";
import type { Pdb, DaemonSet, Deployment, Pod, PodRefusal, Service, StatefulSet } from "../../engine/model/cluster.js";
import { SECOND } from "../../spec/duration.js";
import { Annotation, Label } from "../../spec/names.js";
import { dataPathsOf } from "./host-paths.js";
import { toPlacement } from "./placement.js";
import { shared } from "./shared.js";
import { identityOf, timeOf, toSelector, unlessEmpty } from "./values.js";

const NO_CONTAINERS: k8s.V1PodSpec = { containers: [] };
const CRITICAL = ["system-cluster-critical", "system-node-critical"];
const SAFE_TO_EVICT = new Map([
  ["true", true],
  ["false", false],
  ["on-completion", false],
]);

/** The owners that name their ReplicaSets after themselves and a hash, by the label that gives their pods that hash. */
const REPLICA_SET_OWNERS = { [Label.podTemplateHash]: "Deployment", "rollouts-pod-template-hash": "Rollout" };

/** The reasons for which every container waits at first. */
const STARTING = ["ContainerCreating", "PodInitializing"];

/** kube-scheduler's `VolumeBinding` plugin refuses a pod in these words before it has looked at any node. */
const NO_CLAIM = /unbound immediate PersistentVolumeClaims|persistentvolumeclaim "[^"]*" (not found|is being deleted)/;

/** A mark counts only on a pod that has lost its hash, and that the ReplicaSet of that hash still owns. */
export function releaseOf({ annotations, labels, ownerReferences }: k8s.V1ObjectMeta): Pod["released"] {
  const [pool, hash] = annotations?.[Annotation.released]?.split(" ") ?? [];
  if (!pool || !hash || labels?.[Label.podTemplateHash]) return undefined;
  return ownerReferences?.some(({ name }) => name.endsWith(`-${hash}`)) ? { pool, hash } : undefined;
}

/** A ReplicaSet's name tells its own owner, so ReplicaSets need no watch. */
function ownerOf(metadata: k8s.V1ObjectMeta): Pod["owner"] {
  const { ownerReferences, labels } = metadata;
  const ownHash = labels?.[Label.podTemplateHash] ?? releaseOf(metadata)?.hash;
  const owner =
    ownerReferences?.find((it) => it.controller) ??
    // It has been released, or has just been returned and is about to be adopted.
    ownerReferences?.find(({ kind, name }) => kind === "ReplicaSet" && ownHash && name.endsWith(`-${ownHash}`));
  if (!owner) return undefined;
  const { kind, name } = owner;
  for (const [label, outerKind] of kind === "ReplicaSet" ? Object.entries(REPLICA_SET_OWNERS) : []) {
    const hash = label === Label.podTemplateHash ? ownHash : labels?.[label];
    if (hash && name.endsWith(`-${hash}`)) return shared({ kind: outerKind, name: name.slice(0, -hash.length - 1) });
  }
  return shared({ kind, name });
}

function safeToEvictOf({ annotations = {} }: k8s.V1ObjectMeta) {
  if ((annotations[Annotation.doNotDisrupt] ?? "false") !== "false") return false;
  return SAFE_TO_EVICT.get(annotations[Annotation.safeToEvict] ?? "");
}

/** Some operators restart their servers themselves. A readiness probe tells those from work that has an end. */
function runsToCompletion(metadata: k8s.V1ObjectMeta, { restartPolicy = "Always", containers }: k8s.V1PodSpec) {
  if (restartPolicy === "Always") return false;
  const probed = containers.some(({ readinessProbe }) => readinessProbe);
  return !probed || ownerOf(metadata)?.kind === "Job" || safeToEvictOf(metadata) === false;
}

/** The API server records who set each field of a pod, but not for the scheduler's binding. */
const isAssigned = ({ managedFields = [] }: k8s.V1ObjectMeta) =>
  managedFields.some(
    ({ fieldsV1 }) => (fieldsV1 as { "f:spec"?: { "f:nodeName"?: object } })?.["f:spec"]?.["f:nodeName"],
  );

function problemOf(scheduled: k8s.V1PodCondition | undefined, containers: k8s.V1ContainerStatus[]) {
  if (scheduled?.status === "False") return scheduled.message?.replace(/ (no new claims|preemption:).*/, "");
  return containers.map(({ state }) => state?.waiting?.reason).find((reason) => reason && !STARTING.includes(reason));
}

export function toPod(raw: k8s.V1Pod): Pod {
  const { metadata = {}, spec = NO_CONTAINERS, status = {} } = raw;
  const { uid, namespace, name } = identityOf(raw);
  const labels = shared(metadata.labels ?? {});
  const { annotations = {} } = metadata;
  const { volumes = [] } = spec;
  const condition = (type: string) => status.conditions?.find((it) => it.type === type);
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  return {
    uid,
    namespace,
    name,
    labels,
    createdAt: timeOf(metadata.creationTimestamp),
    node: spec.nodeName,
    phase: (status.phase ?? "Pending") as Pod["phase"],
    ready: condition("Ready")?.status === "True",
    crashLooping: containers.some(({ state }) => state?.waiting?.reason === "CrashLoopBackOff"),
    problem: problemOf(condition("PodScheduled"), containers),
    startedIn:
      condition("Ready")?.status === "True" && status.startTime
        ? timeOf(condition("Ready")?.lastTransitionTime) - timeOf(status.startTime)
        : undefined,
    unschedulable: !spec.nodeName && condition("PodScheduled")?.reason === "Unschedulable",
    awaitsClaim: NO_CLAIM.test(condition("PodScheduled")?.message ?? ""),
    deletingAt: metadata.deletionTimestamp && timeOf(metadata.deletionTimestamp),
    deletionGrace: metadata.deletionGracePeriodSeconds && metadata.deletionGracePeriodSeconds * SECOND,
    gracePeriod: (spec.terminationGracePeriodSeconds ?? 30) * SECOND,
    owner: ownerOf(metadata),
    released: releaseOf(metadata),
    hasPreStop: spec.containers.some(({ lifecycle }) => lifecycle?.preStop),
    mirror: "kubernetes.io/config.mirror" in annotations,
    critical: CRITICAL.includes(spec.priorityClassName ?? ""),
    priority: spec.priority ?? 0,
    neverPreempts: spec.preemptionPolicy === "Never",
    runsToCompletion: runsToCompletion(metadata, spec),
    assigned: isAssigned(metadata),
    safeToEvict: safeToEvictOf(metadata),
    hostPaths: unlessEmpty(dataPathsOf(raw)),
    claims: shared(volumes.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? [])),
    placement: toPlacement({ namespace, labels, spec, status }),
  };
}

export function toPdb(raw: k8s.V1PodDisruptionBudget): Pdb | undefined {
  const { metadata, spec, status } = raw;
  if (!spec?.selector) return undefined;
  const { namespace, name, resourceVersion } = identityOf(raw);
  return {
    namespace,
    name,
    resourceVersion,
    selector: toSelector(spec.selector),
    allowed: status?.disruptionsAllowed ?? 0,
    healthy: status?.currentHealthy ?? 0,
    desired: status?.desiredHealthy ?? 0,
    expected: status?.expectedPods ?? 0,
    stale: (status?.observedGeneration ?? 0) < (metadata?.generation ?? 0),
    failure: status?.conditions?.find(({ type, reason }) => type === "DisruptionAllowed" && reason === "SyncFailed")
      ?.message,
    evictsUnhealthy: spec.unhealthyPodEvictionPolicy === "AlwaysAllow",
    disrupted: Object.keys(status?.disruptedPods ?? {}),
  };
}

/** As in `AddOrUpdateDaemonPodTolerations` of the DaemonSet controller. */
function daemonTolerations({ hostNetwork }: k8s.V1PodSpec): k8s.V1Toleration[] {
  const tolerate = (effect: string) => (name: string) => ({
    key: `node.kubernetes.io/${name}`,
    operator: "Exists",
    effect,
  });
  return [
    ...["not-ready", "unreachable"].map(tolerate("NoExecute")),
    ...["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].map(tolerate("NoSchedule")),
    ...(hostNetwork ? ["network-unavailable"] : []).map(tolerate("NoSchedule")),
  ];
}

/** One that is being deleted starts no more pods, so a new node must not wait for it. */
export function toDaemonSet(raw: k8s.V1DaemonSet): DaemonSet | undefined {
  if (raw.metadata?.deletionTimestamp) return undefined;
  const { namespace, name } = identityOf(raw);
  const { metadata, spec = NO_CONTAINERS } = raw.spec?.template ?? {};
  const tolerations = [...(spec.tolerations ?? []), ...daemonTolerations(spec)];
  const placement = toPlacement({ namespace, labels: metadata?.labels ?? {}, spec: { ...spec, tolerations } });
  return { namespace, name, placement };
}

export const toPodRefusal = (message: string): PodRefusal => ({
  message,
  lasting:
    /is forbidden|denied the request|is invalid/.test(message) &&
    !/exceeded quota|status unknown for quota/.test(message),
  overQuota: message.includes("exceeded quota"),
});

/** A controller that is being deleted makes no more pods. */
const replicasOf = ({ metadata, spec }: k8s.V1Deployment | k8s.V1StatefulSet) =>
  metadata?.deletionTimestamp ? 0 : (spec?.replicas ?? 1);

/** The Deployment controller rounds a percentage of unavailable pods down, and one of extra pods up. */
function rollingUpdateOf(raw: k8s.V1Deployment) {
  const { maxUnavailable = "25%", maxSurge = "25%" } = raw.spec?.strategy?.rollingUpdate ?? {};
  const podsIn = (given: number | string) =>
    typeof given === "number" ? given : (parseFloat(given) * replicasOf(raw)) / 100;
  return { maxUnavailable: Math.floor(podsIn(maxUnavailable)), maxSurge: Math.ceil(podsIn(maxSurge)) };
}

export function toStatefulSet(raw: k8s.V1StatefulSet): StatefulSet {
  const { namespace, name } = identityOf(raw);
  return { namespace, name, replicas: replicasOf(raw), ordered: raw.spec?.podManagementPolicy !== "Parallel" };
}

export function toDeployment(raw: k8s.V1Deployment): Deployment {
  const { namespace, name } = identityOf(raw);
  const failure = raw.status?.conditions?.find(
    ({ type, status, reason }) => type === "ReplicaFailure" && status === "True" && reason === "FailedCreate",
  );
  return {
    namespace,
    name,
    replicas: replicasOf(raw),
    recreates: raw.spec?.strategy?.type === "Recreate",
    ...rollingUpdateOf(raw),
    refusal: failure && toPodRefusal(failure.message ?? ""),
  };
}

export function toService(raw: k8s.V1Service): Service {
  const { namespace, name } = identityOf(raw);
  const { type = "ClusterIP", selector = {}, externalTrafficPolicy } = raw.spec ?? {};
  const policy = externalTrafficPolicy === "Local" ? "Local" : "Cluster";
  return {
    namespace,
    name,
    selector: Object.keys(selector).length ? toSelector({ matchLabels: selector }) : undefined,
    externalTraffic: type === "LoadBalancer" || type === "NodePort" ? policy : undefined,
  };
}
