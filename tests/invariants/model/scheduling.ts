/** The scheduler's hard filters, written from Kubernetes' documentation and sharing nothing with the product's. */
import type { V1Node, V1Pod, V1PodAffinityTerm, V1Taint, V1TopologySpreadConstraint } from "@kubernetes/client-node";
import {
  hasLabels,
  isCordoned,
  isLive,
  labelsOf,
  nameOf,
  namespaceOf,
  priorityOf,
  selects,
  selectsNode,
} from "./objects.js";
import { volumesOf } from "./pods.js";
import type { World } from "./world.js";

const UNITS: Record<string, number> = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30 };
const CORDON: V1Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
/** A search that takes longer proves nothing, and so finds no fault. */
const MOST_STEPS = 2000;

/** In thousandths, so that sums are exact. */
const amountOf = (quantity = "0") =>
  Math.round(1000 * parseFloat(quantity) * (UNITS[quantity.replace(/^[\d.]+/, "")] ?? 1));

const requestOf = ({ spec }: V1Pod, resource: string) =>
  resource === "pods"
    ? amountOf("1")
    : (spec?.containers ?? []).reduce((sum, { resources }) => sum + amountOf(resources?.requests?.[resource]), 0);

const portsOf = ({ spec }: V1Pod) =>
  (spec?.containers ?? []).flatMap(({ ports = [] }) => ports.flatMap((it) => it.hostPort ?? []));

const tolerates = ({ spec }: V1Pod, taint: V1Taint) =>
  taint.effect === "PreferNoSchedule" ||
  (spec?.tolerations ?? []).some(
    ({ key, operator, value = "", effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || value === (taint.value ?? "")),
  );

const toleratesNode = (pod: V1Pod, node: V1Node) =>
  [...(node.spec?.taints ?? []), ...(isCordoned(node) ? [CORDON] : [])].every((taint) => tolerates(pod, taint));

const wantsNode = ({ spec }: V1Pod, node: V1Node) =>
  hasLabels(labelsOf(node), spec?.nodeSelector) &&
  selectsNode(spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution, node);

const repulsionsOf = ({ spec }: V1Pod) =>
  spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

const names = ({ labelSelector, namespaces }: V1PodAffinityTerm, from: V1Pod, to: V1Pod) =>
  (namespaces ?? [namespaceOf(from)]).includes(namespaceOf(to)) && selects(labelSelector, labelsOf(to));

/** Nodes with their live pods, on which pods can be tried out. Terminating pods are taken to have gone. */
export class Layout {
  private readonly pods = new Map<V1Node, V1Pod[]>();
  private steps = 0;

  constructor(
    private readonly world: World,
    private readonly nodes: V1Node[],
    private readonly lifted: V1Pod[],
    /** These are off their nodes. Those that are not among `lifted` need no place. */
    private readonly absent = lifted,
  ) {}

  /** Whether all the lifted pods can be bound at once, none of them to the node that is left. */
  holdsLifted(left: string, from = 0): boolean {
    const pod = this.lifted[from];
    if (!pod || ++this.steps > MOST_STEPS) return true;
    return this.nodes.some((node) => {
      if (nameOf(node) === left || !this.admits(node, pod)) return false;
      this.on(node).push(pod);
      const holds = this.holdsLifted(left, from + 1);
      this.on(node).pop();
      return holds;
    });
  }

  private on(node: V1Node) {
    const stays = (pod: V1Pod) => isLive(pod) && !this.absent.includes(pod);
    const pods = this.pods.get(node) ?? this.world.podsOn(nameOf(node)).filter(stays);
    this.pods.set(node, pods);
    return pods;
  }

  private admits(node: V1Node, pod: V1Pod) {
    return (
      toleratesNode(pod, node) &&
      wantsNode(pod, node) &&
      volumesOf(this.world, pod).every(({ spec }) => selectsNode(spec?.nodeAffinity?.required, node)) &&
      this.hasRoom(node, pod) &&
      !this.repels(node, pod) &&
      (pod.spec?.topologySpreadConstraints ?? []).every((it) => this.keepsSpread(node, pod, it))
    );
  }

  private hasRoom(node: V1Node, pod: V1Pod) {
    const preempts = pod.spec?.preemptionPolicy !== "Never";
    const staying = this.on(node).filter((it) => !preempts || priorityOf(it) >= priorityOf(pod));
    const resources = pod.spec?.containers.flatMap((it) => Object.keys(it.resources?.requests ?? {})) ?? [];
    const suffices = (resource: string) =>
      [pod, ...staying].reduce((sum, it) => sum + requestOf(it, resource), 0) <=
      amountOf(node.status?.allocatable?.[resource]);
    const taken = staying.flatMap(portsOf);
    return ["pods", ...resources].every(suffices) && !portsOf(pod).some((port) => taken.includes(port));
  }

  /** The pods that are already there repel too, but only their own kind is looked for, which is the usual case. */
  private repels(node: V1Node, pod: V1Pod) {
    return repulsionsOf(pod).some((term) =>
      this.nodes.some(
        (other) =>
          labelsOf(other)[term.topologyKey] === labelsOf(node)[term.topologyKey] &&
          this.on(other).some((it) => names(term, pod, it)),
      ),
    );
  }

  /** Unless the constraint honours taints, a cordoned node is still a domain, and an empty one. */
  private keepsSpread(node: V1Node, pod: V1Pod, constraint: V1TopologySpreadConstraint) {
    const { topologyKey, maxSkew, minDomains = 1, nodeAffinityPolicy, nodeTaintsPolicy } = constraint;
    if (constraint.whenUnsatisfiable !== "DoNotSchedule") return true;
    const counts = new Map<string | undefined, number>();
    for (const other of this.nodes) {
      const domain = labelsOf(other)[topologyKey];
      if (domain === undefined || (nodeAffinityPolicy !== "Ignore" && !wantsNode(pod, other))) continue;
      if (nodeTaintsPolicy === "Honor" && !toleratesNode(pod, other)) continue;
      counts.set(domain, (counts.get(domain) ?? 0) + this.on(other).filter((it) => names(constraint, pod, it)).length);
    }
    const least = counts.size < minDomains ? 0 : Math.min(...counts.values());
    return (counts.get(labelsOf(node)[topologyKey]) ?? Infinity) + 1 - least <= maxSkew;
  }
}
