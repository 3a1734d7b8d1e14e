/** The one answer to "can this pod run there?". Wherever it says yes, kube-scheduler must agree. */
import { mostOfEach, type Resources } from "../../spec/shape.js";
import { type ClusterView, idOf } from "../model/cluster-view.js";
import { admits, CORDON, selects, tolerates, toleratesNode, volumeMisfit } from "./node-filters.js";
import { Topology } from "./topology.js";
import { copyPod } from "../model/copy-pod.js";
import { memoized } from "../model/memo.js";
import { isDaemonOrStatic } from "../workloads/pods.js";
import type { DaemonSet, Node, Placement, Pod } from "../model/cluster.js";

export { admits, tolerates };

export type Misfit =
  "cordoned" | "taint" | "selector" | "room" | "volume" | "diskType" | "ports" | "affinity" | "spread" | "unsupported";

interface Usage {
  used: Record<string, number>;
  ports: Map<string, number>;
}

/** One pod's questions, with everything that does not depend on the node worked out once. */
interface Probe {
  pod: Pod;
  hasRoom(node: Node): boolean;
  misfit(node: Node): Misfit | undefined;
}

/** Finished pods take no room. Terminating ones still do. */
export const holdsRoom = ({ node, phase }: Pod) => node !== undefined && phase !== "Succeeded" && phase !== "Failed";

const demandOf = memoized(({ requests }: Placement) =>
  Object.entries({ ...requests, pods: 1 }).filter(([, it]) => it > 0),
);

function charge({ used, ports }: Usage, placement: Placement, sign: 1 | -1) {
  for (const name in placement.requests) {
    if (name !== "pods") used[name] = (used[name] ?? 0) + sign * (placement.requests[name] ?? 0);
  }
  used.pods = (used.pods ?? 0) + sign;
  for (const port of placement.hostPorts ?? []) ports.set(port, (ports.get(port) ?? 0) + sign);
}

const usageOf = memoized((pods: readonly Pod[]) => {
  const usage: Usage = { used: { cpu: 0, memory: 0, pods: 0 }, ports: new Map() };
  for (const pod of pods) if (holdsRoom(pod)) charge(usage, pod.placement, 1);
  return usage;
});

const newestOf = memoized((pods: readonly Pod[]) =>
  pods.reduce<Pod | undefined>(
    (newest, pod) => (newest && newest.createdAt >= pod.createdAt ? newest : pod),
    undefined,
  ),
);

/** A LimitRange or an injected sidecar can make a DaemonSet's pods larger than its template. Undefined while it has none. */
export function admittedRequestsOf(view: ClusterView, daemonSet: DaemonSet): Resources | undefined {
  const pod = newestOf(view.pods.by("workload", `DaemonSet ${idOf(daemonSet)}`));
  return pod && mostOfEach([daemonSet.placement.requests, pod.placement.requests]);
}

const lowestPriority = memoized((pods: readonly Pod[]) => Math.min(...pods.map((pod) => pod.priority)));

/**
 * A what-if laid over a view, which it never changes. It reads the view lazily and remembers what it read,
 * so make a new one after the view has changed.
 */
export class Packing {
  /** Nodes that differ from the view. A removed one is undefined. */
  private readonly nodes = new Map<string, Node | undefined>();
  /** Pods that differ from the view, by UID. */
  private readonly moved = new Map<string, Pod>();
  /** The names of the nodes that pods have been moved to. */
  private readonly received = new Set<string>();
  private readonly usages = new Map<string, Usage>();
  private topology?: Topology;
  private lastProbe?: Probe;

  /** `rememberedRequestsOf` gives what the pods of a DaemonSet requested, for one that has no pod now. */
  constructor(
    private readonly view: ClusterView,
    private readonly rememberedRequestsOf: (daemonSet: string) => Resources | undefined = () => undefined,
  ) {}

  /** A copy to try things on. */
  fork(): Packing {
    const copy = new Packing(this.view, this.rememberedRequestsOf);
    for (const [name, node] of this.nodes) copy.nodes.set(name, node);
    for (const [uid, pod] of this.moved) copy.moved.set(uid, pod);
    for (const name of this.received) copy.received.add(name);
    for (const [name, usage] of this.usages) copy.usages.set(name, usage);
    return copy;
  }

  /** Adds a node, or stands in for the one of that name, and charges it for DaemonSet pods that it still lacks. */
  addNode(node: Node) {
    const { name } = node;
    if (this.nodes.get(name) || !this.isOnlyOnTrial(name)) this.topology = undefined;
    this.nodes.set(name, node);
    this.topology?.countNode(node, 1);
    this.usages.delete(name);
    this.lastProbe = undefined;

    const pods = this.isOnlyOnTrial(name)
      ? []
      : this.standing(this.view.pods.by("node", name), (pod) => pod.node === name);
    const present = new Set(
      pods.flatMap(({ namespace, owner }) => (owner?.kind === "DaemonSet" ? idOf({ namespace, ...owner }) : [])),
    );
    const usage = this.own(name, usageOf(pods));
    for (const daemonSet of this.view.daemonSets.all()) {
      const { placement } = daemonSet;
      if (present.has(idOf(daemonSet)) || !admits(node, placement)) continue;
      const requests = admittedRequestsOf(this.view, daemonSet) ?? this.rememberedRequestsOf(idOf(daemonSet));
      charge(usage, requests ? { ...placement, requests } : placement, 1);
    }
  }

  removeNode(name: string) {
    const node = this.nodes.get(name);
    if (node && this.isOnlyOnTrial(name)) this.topology?.countNode(node, -1);
    else this.topology = undefined;
    this.nodes.set(name, undefined);
    this.lastProbe = undefined;
  }

  /** It is in no view and has had no pod, so it can come and go without the pods being counted anew. */
  private isOnlyOnTrial = (name: string) =>
    !this.received.has(name) && !this.view.nodes.get(name) && !this.view.pods.by("node", name).length;

  /** Takes the pod off its node. */
  lift(pod: Pod) {
    const before = this.placed(pod);
    if (before?.node === undefined) return;
    charge(this.own(before.node), before.placement, -1);
    this.topology?.count(before, -1);
    this.moved.set(pod.uid, copyPod(before, { node: undefined }));
    this.lastProbe = undefined;
  }

  /** Moves the pod from wherever it is, without asking whether it fits. */
  place(pod: Pod, node: Node) {
    this.lift(pod);
    // What arrives is the pod's successor, which is neither finished nor terminating.
    const after = copyPod(pod, { node: node.name, phase: "Pending", deletingAt: undefined });
    charge(this.own(node.name), after.placement, 1);
    this.topology?.count(after, 1);
    this.moved.set(pod.uid, after);
    this.received.add(node.name);
    this.lastProbe = undefined;
  }

  /** Why the pod, lifted from its current node, could not run on this one. */
  misfit(pod: Pod, node: Node): Misfit | undefined {
    return this.probe(pod).misfit(node);
  }

  /** The first of the nodes that fits. */
  find(pod: Pod, nodes: Iterable<Node>, except?: string): Node | undefined {
    const probe = this.probe(pod);
    // Most nodes of a packing are full, and room is the cheapest thing to ask.
    for (const node of nodes) if (node.name !== except && probe.hasRoom(node) && !probe.misfit(node)) return node;
    return undefined;
  }

  /**
   * The first of the nodes that would fit the pod without some pods whose priority is lower than its own and than
   * `below`. Those pods are lifted, the lowest first, as kube-scheduler preempts them.
   */
  preempt(pod: Pod, nodes: Iterable<Node>, below = Infinity): { node: Node; victims: Pod[] } | undefined {
    const limit = Math.min(pod.priority, below);
    if (pod.neverPreempts) return undefined;
    for (const node of nodes) {
      const pods = this.view.pods.by("node", node.name);
      if (lowestPriority(pods) >= limit || node.name === pod.node || this.misfit(pod, node) !== "room") continue;
      const lower = pods.filter((it) => it.priority < limit && !isDaemonOrStatic(it));
      const victims: Pod[] = [];
      for (const victim of this.standing(lower, () => false).sort((a, b) => a.priority - b.priority)) {
        this.lift(victim);
        victims.push(victim);
        if (!this.misfit(pod, node)) return { node, victims };
      }
      for (const victim of victims) this.putBack(victim, node);
    }
    return undefined;
  }

  private putBack(pod: Pod, node: Node) {
    this.moved.delete(pod.uid);
    charge(this.own(node.name), pod.placement, 1);
    this.topology?.count(pod, 1);
    this.lastProbe = undefined;
  }

  used = (node: Node, resource: string) => this.usage(node.name).used[resource] ?? 0;

  /** Negative where the node is overcommitted. */
  free(node: Node): Resources {
    const free = { ...node.allocatable };
    for (const [name, amount] of Object.entries(this.usage(node.name).used)) {
      if (amount) free[name] = (free[name] ?? 0) - amount;
    }
    return free;
  }

  private probe(pod: Pod): Probe {
    if (this.lastProbe?.pod === pod) return this.lastProbe;
    const { placement } = pod;
    const placed = this.placed(pod);
    const demand = demandOf(placement);
    const volumes = this.view.volumesOf(pod);
    let neighbours: ReturnType<Topology["check"]> | undefined;

    const hasRoom = (node: Node) => {
      const { used } = this.usage(node.name);
      const atHome = node.name === placed?.node;
      for (const [name, amount] of demand) {
        if ((used[name] ?? 0) + (atHome ? 0 : amount) > (node.allocatable[name] ?? 0)) return false;
      }
      return true;
    };
    const portsClash = ({ name }: Node) =>
      placement.hostPorts?.some((port) => (this.usage(name).ports.get(port) ?? 0) > (name === placed?.node ? 1 : 0));

    const misfit = (node: Node): Misfit | undefined => {
      if (placement.unsupported !== undefined) return "unsupported";
      if (this.nodes.has(node.name) && !this.nodes.get(node.name)) return "cordoned";
      if (node.unschedulable && !tolerates(placement.tolerations, CORDON)) return "cordoned";
      if (!toleratesNode(node, placement)) return "taint";
      if (!selects(node, placement)) return "selector";
      const storage = volumeMisfit(volumes, node, pod.node);
      if (storage) return storage;
      if (!hasRoom(node)) return "room";
      if (portsClash(node)) return "ports";
      return (neighbours ??= this.currentTopology().check(pod, placed))(node);
    };
    return (this.lastProbe = { pod, hasRoom, misfit });
  }

  private placed({ uid }: Pod): Pod | undefined {
    const pod = this.moved.get(uid) ?? this.view.pods.get(uid);
    return pod && holdsRoom(pod) ? pod : undefined;
  }

  private usage(name: string): Usage {
    return this.usages.get(name) ?? usageOf(this.view.pods.by("node", name));
  }

  /** A node's usage is shared with other packings until this one changes it. */
  private own(name: string, { used, ports } = this.usage(name)): Usage {
    const usage = { used: { ...used }, ports: new Map(ports) };
    this.usages.set(name, usage);
    return usage;
  }

  /** Pods of the view that have stayed put, and the moved ones that `belongs` picks. */
  private standing(pods: readonly Pod[], belongs: (pod: Pod) => unknown): Pod[] {
    const result = pods.filter((pod) => holdsRoom(pod) && !this.moved.has(pod.uid));
    for (const pod of this.moved.values()) if (belongs(pod)) result.push(pod);
    return result;
  }

  private currentTopology(): Topology {
    const { view, nodes } = this;
    return (this.topology ??= new Topology({
      nodes: () => [...view.nodes.all().filter(({ name }) => !nodes.has(name)), ...nodes.values()].filter((it) => !!it),
      nodeOf: ({ node = "" }) => (nodes.has(node) ? nodes.get(node) : view.nodes.get(node)),
      podsIn: (namespaces) =>
        this.standing(
          namespaces === "all"
            ? view.pods.all()
            : [...new Set(namespaces)].flatMap((it) => view.pods.by("namespace", it)),
          () => true,
        ),
      podsWithAntiAffinity: () => this.standing(view.pods.by("repels", "yes"), (pod) => pod.placement.podAntiAffinity),
    }));
  }
}
