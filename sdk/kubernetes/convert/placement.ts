import type * as k8s from "@kubernetes/client-node";
import { labelOf } from "../../engine/scheduling/selector.js";
import type {
  Labels,
  Placement,
  PodTerm,
  Requirement,
  Selector,
  Spread,
  Toleration,
} from "../../engine/model/cluster.js";
import { isSidecar, requestsOf } from "./requests.js";
import { shared } from "./shared.js";
import { toNodeAffinity, toSelector, unlessEmpty } from "./values.js";

/** A pod, or the template of one. */
export interface PodLike {
  namespace: string;
  labels: Labels;
  spec: k8s.V1PodSpec;
  status?: k8s.V1PodStatus;
}

/** What a missing label selector means. */
const NOTHING: Selector = [{ key: "", operator: "In", values: [] }];

/** GKE's second profile differs from the default only in how it scores nodes. */
const KNOWN_SCHEDULERS = ["default-scheduler", "gke.io/optimize-utilization-scheduler"];

/** The scheduler keeps pods that share one of these apart, and they have no PersistentVolume to say where they are. */
const INLINE_DISKS = ["gcePersistentDisk", "awsElasticBlockStore", "azureDisk", "iscsi", "rbd"] as const;

function podSelector(
  term: Pick<k8s.V1PodAffinityTerm, "labelSelector" | "matchLabelKeys" | "mismatchLabelKeys">,
  labels: Labels,
): Selector {
  if (!term.labelSelector) return NOTHING;
  const selector = toSelector(term.labelSelector);
  // Newer API servers have merged these keys into a pod's selector already.
  const own = (operator: Requirement["operator"], keys: string[] = []) =>
    keys.flatMap((key) => {
      const value = labelOf(labels, key);
      const merged = selector.some((it) => it.key === key && it.operator === operator && it.values.length === 1);
      return value === undefined || merged ? [] : [{ key, operator, values: [value] }];
    });
  return [...selector, ...own("In", term.matchLabelKeys), ...own("NotIn", term.mismatchLabelKeys)];
}

/** Undefined where the answer depends on the labels of namespaces, which are not watched. */
function namespacesOf({ namespaces = [], namespaceSelector }: k8s.V1PodAffinityTerm, own: string) {
  if (!namespaceSelector) return namespaces.length ? namespaces : [own];
  const [first, ...more] = toSelector(namespaceSelector);
  if (!first) return "all";
  const byName = first.key === "kubernetes.io/metadata.name" && first.operator === "In" && !more.length;
  return byName ? [...namespaces, ...first.values] : undefined;
}

const toPodTerm = (term: k8s.V1PodAffinityTerm, { namespace, labels }: PodLike): PodTerm => ({
  selector: podSelector(term, labels),
  // Errs toward keeping other pods away from this one.
  namespaces: namespacesOf(term, namespace) ?? "all",
  topologyKey: term.topologyKey,
});

const toSpread = (constraint: k8s.V1TopologySpreadConstraint, labels: Labels): Spread => ({
  selector: podSelector(constraint, labels),
  topologyKey: constraint.topologyKey,
  maxSkew: constraint.maxSkew,
  minDomains: constraint.minDomains,
  honorAffinity: constraint.nodeAffinityPolicy !== "Ignore",
  honorTaints: constraint.nodeTaintsPolicy === "Honor",
});

const toToleration = ({ key, operator, value, effect, tolerationSeconds: seconds }: k8s.V1Toleration) =>
  ({ key, operator, value, effect, seconds }) as Toleration;

function hostPortsOf({ containers, initContainers = [], hostNetwork }: k8s.V1PodSpec): string[] {
  const ports = [...containers, ...initContainers.filter(isSidecar)].flatMap((container) => container.ports ?? []);
  const taken = ports.flatMap(({ protocol = "TCP", hostPort, containerPort }) => {
    const port = hostPort || (hostNetwork && containerPort);
    return port ? [`${protocol}/${port}`] : [];
  });
  return [...new Set(taken)];
}

function unsupportedOf({ spec, namespace }: PodLike, terms: k8s.V1PodAffinityTerm[]): string | undefined {
  const { schedulerName, schedulingGates, resourceClaims, tolerations, volumes } = spec;
  if (schedulerName && !KNOWN_SCHEDULERS.includes(schedulerName)) return `schedulerName ${schedulerName}`;
  if (schedulingGates?.length) return "schedulingGates";
  if (resourceClaims?.length) return "resourceClaims";
  if (terms.some((term) => !namespacesOf(term, namespace))) return "namespaceSelector";
  const numeric = tolerations?.find(({ operator }) => operator === "Gt" || operator === "Lt");
  if (numeric) return `toleration operator ${numeric.operator}`;
  const disk = INLINE_DISKS.find((kind) => volumes?.some((volume) => volume[kind]));
  return disk && `inline ${disk} volume`;
}

export function toPlacement(pod: PodLike): Placement {
  const { spec } = pod;
  const attracts = spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const repels = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const spread = spec.topologySpreadConstraints?.filter((it) => it.whenUnsatisfiable === "DoNotSchedule");
  return shared({
    requests: requestsOf(spec, pod.status),
    nodeSelector: spec.nodeSelector,
    nodeAffinity: toNodeAffinity(spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    tolerations: unlessEmpty(spec.tolerations?.map(toToleration)),
    podAffinity: unlessEmpty(attracts.map((term) => toPodTerm(term, pod))),
    podAntiAffinity: unlessEmpty(repels.map((term) => toPodTerm(term, pod))),
    spread: unlessEmpty(spread?.map((constraint) => toSpread(constraint, pod.labels))),
    hostPorts: unlessEmpty(hostPortsOf(spec)),
    unsupported: unsupportedOf(pod, [...attracts, ...repels]),
  });
}
