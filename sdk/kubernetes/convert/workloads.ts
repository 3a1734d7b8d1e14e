import type * as k8s from "@kubernetes/client-node";
import type { Budget, DaemonSet, Deployment, Pod } from "../../engine/world.js";
import { SECOND } from "../../spec/duration.js";
import { Annotation } from "../../spec/names.js";
import { toPlacement } from "./placement.js";
import { shared } from "./shared.js";
import { identityOf, timeOf, toSelector } from "./values.js";

const NO_CONTAINERS: k8s.V1PodSpec = { containers: [] };
const CRITICAL = ["system-cluster-critical", "system-node-critical"];
const SAFE_TO_EVICT = new Map([
  ["true", true],
  ["false", false],
  ["on-completion", false],
]);

/** A Deployment names its ReplicaSets after itself and the hash that their pods carry, so those need no watch. */
function ownerOf({ ownerReferences, labels }: k8s.V1ObjectMeta): Pod["owner"] {
  const owner = ownerReferences?.find((reference) => reference.controller);
  if (!owner) return undefined;
  const { kind, name } = owner;
  const hash = labels?.["pod-template-hash"];
  const deployed = kind === "ReplicaSet" && hash && name.endsWith(`-${hash}`);
  return shared(deployed ? { kind: "Deployment", name: name.slice(0, -hash.length - 1) } : { kind, name });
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
    startedIn:
      condition("Ready")?.status === "True" && status.startTime
        ? timeOf(condition("Ready")?.lastTransitionTime) - timeOf(status.startTime)
        : undefined,
    unschedulable: !spec.nodeName && condition("PodScheduled")?.reason === "Unschedulable",
    deletingAt: metadata.deletionTimestamp && timeOf(metadata.deletionTimestamp),
    gracePeriod: (spec.terminationGracePeriodSeconds ?? 30) * SECOND,
    owner: ownerOf(metadata),
    mirror: "kubernetes.io/config.mirror" in annotations,
    critical: CRITICAL.includes(spec.priorityClassName ?? ""),
    safeToEvict: SAFE_TO_EVICT.get(annotations[Annotation.safeToEvict] ?? ""),
    scratch: volumes.some(({ hostPath, emptyDir }) => hostPath || (emptyDir && !emptyDir.medium)),
    claims: shared(volumes.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? [])),
    placement: toPlacement({ namespace, labels, spec, status }),
  };
}

export function toBudget(raw: k8s.V1PodDisruptionBudget): Budget | undefined {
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

export function toDeployment(raw: k8s.V1Deployment): Deployment {
  const { uid, namespace, name } = identityOf(raw);
  const annotations = { ...raw.metadata?.annotations };
  // A copy of the whole manifest, with any secret that its environment holds.
  delete annotations["kubectl.kubernetes.io/last-applied-configuration"];
  return {
    uid,
    namespace,
    name,
    replicas: raw.spec?.replicas ?? 1,
    recreates: raw.spec?.strategy?.type === "Recreate",
    annotations,
  };
}

export function toBalancer(raw: k8s.V1Service) {
  const { namespace, name } = identityOf(raw);
  return ["LoadBalancer", "NodePort"].includes(raw.spec?.type ?? "") ? { namespace, name } : undefined;
}
