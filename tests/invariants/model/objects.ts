/** Plain readings of Kubernetes objects. */
import type { V1LabelSelector, V1Node, V1NodeSelector, V1PersistentVolume, V1Pod } from "@kubernetes/client-node";

type Labels = Record<string, string>;
type Named = { metadata?: { name?: string; namespace?: string } };

export const HOSTNAME = "kubernetes.io/hostname";
export const ZONE = "topology.kubernetes.io/zone";
export const RECYCLE = "k8s.avisi.cloud/node-recycle-requested";
export const DELETE = "k8s.avisi.cloud/node-delete-requested";

export const nameOf = ({ metadata }: Named) => metadata?.name ?? "";
export const namespaceOf = ({ metadata }: Named) => metadata?.namespace ?? "";
export const idOf = (object: Named) => `${namespaceOf(object)}/${nameOf(object)}`;
export const uidOf = ({ metadata }: V1Node | V1Pod) => metadata?.uid ?? "";
export const labelsOf = ({ metadata }: V1Node | V1Pod): Labels => metadata?.labels ?? {};
export const annotationOf = ({ metadata }: V1Node | V1Pod, key: string) => metadata?.annotations?.[key];

export const conditionOf = ({ status }: V1Node | V1Pod, type: string) =>
  (status?.conditions as { type: string; status: string; reason?: string }[] | undefined)?.find(
    (it) => it.type === type,
  );

/** A terminating pod is not ready, whatever its condition says. */
export const isReady = (object: V1Node | V1Pod) =>
  !object.metadata?.deletionTimestamp && conditionOf(object, "Ready")?.status === "True";

export const isCordoned = (node: V1Node) => node.spec?.unschedulable === true;
export const isUnreachable = (node: V1Node) => conditionOf(node, "Ready")?.status === "Unknown";
/** By `nodepools force`. */
export const isForcedByHand = (node: V1Node | undefined) =>
  !!node && /"verb":"force"/.test(annotationOf(node, "nodepools.internal/command") ?? "");
export const isRequested = (node: V1Node | undefined, key: string) => !!node && annotationOf(node, key) === "true";

export const isFinished = ({ status }: V1Pod) => status?.phase === "Succeeded" || status?.phase === "Failed";
export const isLive = (pod: V1Pod) => !isFinished(pod) && !pod.metadata?.deletionTimestamp;
export const isUnschedulable = (pod: V1Pod) =>
  isLive(pod) && !pod.spec?.nodeName && conditionOf(pod, "PodScheduled")?.status === "False";
export const isCrashLooping = ({ status }: V1Pod) =>
  status?.containerStatuses?.some(({ state }) => state?.waiting?.reason === "CrashLoopBackOff") ?? false;
export const runsToCompletion = ({ spec }: V1Pod) => (spec?.restartPolicy ?? "Always") !== "Always";
export const priorityOf = ({ spec }: V1Pod) => spec?.priority ?? 0;
/** It serves on outside its ReplicaSet, which has made its successor already. */
export const isReleased = ({ metadata }: Pick<V1Pod, "metadata">) =>
  metadata?.annotations?.["nodepools.internal/released"] !== undefined;
/** A ReplicaSet stays the owner of a pod that has been released from it, and adopts it again once it is returned. */
export const controllerOf = ({ metadata }: Pick<V1Pod, "metadata">) =>
  metadata?.ownerReferences?.find((it) => it.controller || it.kind === "ReplicaSet");

/** The pods of a DaemonSet, and the mirrors of static pods. */
export const belongsToNode = (pod: V1Pod) =>
  controllerOf(pod)?.kind === "DaemonSet" || annotationOf(pod, "kubernetes.io/config.mirror") !== undefined;

export const claimsOf = (pod: V1Pod) =>
  (pod.spec?.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? `${namespaceOf(pod)}/${claim.claimName}` : [],
  );

export const claimOf = ({ spec }: V1PersistentVolume) =>
  spec?.claimRef && `${spec.claimRef.namespace}/${spec.claimRef.name}`;

export const isLocal = ({ spec }: V1PersistentVolume) => Boolean(spec?.local ?? spec?.hostPath);

function meets(value: string | undefined, { operator, values = [] }: { operator: string; values?: string[] }) {
  if (operator === "DoesNotExist") return value === undefined;
  if (value === undefined) return operator === "NotIn";
  if (operator === "Gt") return Number(value) > Number(values[0]);
  if (operator === "Lt") return Number(value) < Number(values[0]);
  return operator === "Exists" || values.includes(value) === (operator === "In");
}

export const hasLabels = (labels: Labels, wanted: Labels = {}) =>
  Object.entries(wanted).every(([key, value]) => labels[key] === value);

export const selects = (selector: V1LabelSelector | undefined, labels: Labels) =>
  !!selector &&
  hasLabels(labels, selector.matchLabels) &&
  (selector.matchExpressions ?? []).every((it) => meets(labels[it.key], it));

export const selectsNode = (selector: V1NodeSelector | undefined, node: V1Node) =>
  !selector ||
  selector.nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.every((it) => meets(labelsOf(node)[it.key], it)) &&
      matchFields.every((it) => meets(nameOf(node), it)),
  );

/** Each of the node's labels, annotations and taints, and its cordon. The node controller's taints are left out. */
export const marksOf = (node: V1Node) => [
  ...(isCordoned(node) ? ["cordon"] : []),
  ...(node.spec?.taints ?? []).flatMap(({ key, effect }) =>
    key.startsWith("node.kubernetes.io/") ? [] : `taint ${key}:${effect}`,
  ),
  ...Object.keys(labelsOf(node)).map((key) => `label ${key}`),
  ...Object.keys(node.metadata?.annotations ?? {}).map((key) => `annotation ${key}`),
];

export function marksOnlyOn(node: V1Node, other: V1Node) {
  const others = marksOf(other);
  return marksOf(node).filter((mark) => !others.includes(mark));
}
