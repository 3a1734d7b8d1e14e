/** What the guarantees promise to which pods. */
import type { V1Pod } from "@kubernetes/client-node";
import {
  annotationOf,
  belongsToNode,
  claimOf,
  claimsOf,
  controllerOf,
  HOSTNAME,
  isCordoned,
  isLive,
  isLocal,
  labelsOf,
  namespaceOf,
  priorityOf,
  runsToCompletion,
  selects,
  selectsNode,
} from "./objects.js";
import { ruleFor, type Wishes } from "./wishes.js";
import type { World } from "./world.js";

const SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const NOT_DATA = ["Socket", "CharDevice", "BlockDevice"];

export const budgetsOf = (world: World, pod: V1Pod) =>
  world.budgetsIn(namespaceOf(pod)).filter(({ spec }) => selects(spec?.selector, labelsOf(pod)));

export function volumesOf(world: World, pod: V1Pod) {
  const claims = claimsOf(pod);
  return claims.length ? world.volumes().filter((volume) => claims.includes(claimOf(volume) ?? "")) : [];
}

function writesToHost({ spec }: V1Pod) {
  const mounts = spec?.containers.flatMap(({ volumeMounts = [] }) => volumeMounts) ?? [];
  return (spec?.volumes ?? []).some(
    ({ name, hostPath }) =>
      hostPath && !NOT_DATA.includes(hostPath.type ?? "") && mounts.some((it) => it.name === name && !it.readOnly),
  );
}

export const hasLocalData = (world: World, pod: V1Pod) =>
  volumesOf(world, pod).some(isLocal) || (writesToHost(pod) && !belongsToNode(pod));

/** Its volume is on a node that has gone or is going. */
export function waitsForLostVolume(world: World, pod: V1Pod) {
  if (!isLive(pod) || pod.spec?.nodeName) return false;
  const open = world.nodes().filter((node) => !isCordoned(node));
  const local = volumesOf(world, pod).filter(isLocal);
  return local.some(({ spec }) => !open.some((node) => selectsNode(spec?.nodeAffinity?.required, node)));
}

/** Its owner accepts the loss of the pod and of its data. */
export const consentsToLoss = (wishes: Wishes, pod: V1Pod) =>
  annotationOf(pod, SAFE_TO_EVICT) === "true" || ["evict", "skip"].includes(ruleFor(wishes, pod) ?? "");

export const asksToFinish = (pod: V1Pod) =>
  runsToCompletion(pod) &&
  (annotationOf(pod, SAFE_TO_EVICT) === "false" || annotationOf(pod, "karpenter.sh/do-not-disrupt") === "true");

function selectsOwnHostname({ spec }: V1Pod) {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const pins = terms.map(({ matchExpressions = [], matchFields = [] }) =>
    [...matchExpressions, ...matchFields].some(
      ({ key, operator, values }) =>
        [HOSTNAME, "metadata.name"].includes(key) && operator === "In" && values?.length === 1,
    ),
  );
  return spec?.nodeSelector?.[HOSTNAME] !== undefined || (pins.length === 1 && pins[0] === true);
}

/** It serves only its node, and ends with it. */
export function goesWithNode(world: World, wishes: Wishes, pod: V1Pod) {
  if (belongsToNode(pod) || ruleFor(wishes, pod) === "skip") return true;
  return !!controllerOf(pod) && selectsOwnHostname(pod) && !hasLocalData(world, pod) && !budgetsOf(world, pod).length;
}

/** Its controller would start it again elsewhere, and someone depends on its being ready. */
export const isService = (world: World, wishes: Wishes, pod: V1Pod) =>
  !!controllerOf(pod) && !runsToCompletion(pod) && priorityOf(pod) >= 0 && !goesWithNode(world, wishes, pod);
