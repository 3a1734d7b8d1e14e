import { type ClusterView, UNBOUND } from "../model/cluster-view.js";
import { type Misfit, Packing } from "./fit.js";
import { memoized } from "../model/memo.js";
import { isLive } from "../workloads/pods.js";
import type { Shortage } from "../model/reasons.js";
import type { Node, Placement, Pod } from "../model/cluster.js";

/**
 * A pod that tolerates a taint only for a while would be evicted from that node again. Of a pod with a constraint that
 * we cannot judge, the others still have to hold, and its workload's account catches the rest.
 */
const lasting = memoized((placement: Placement): Placement => {
  const tolerations = placement.tolerations?.filter(({ seconds }) => seconds === undefined);
  const isSame = placement.unsupported === undefined && tolerations?.length === placement.tolerations?.length;
  return isSame ? placement : { ...placement, unsupported: undefined, tolerations };
});

/** The pod as its successor will be scheduled. A resource that its own node does not list comes from a DRA driver. */
export function successorOf(view: ClusterView, pod: Pod): Pod {
  const placement = lasting(pod.placement);
  const home = view.nodes.get(pod.node ?? "")?.allocatable;
  const unlisted = home ? Object.keys(placement.requests).filter((name) => !(name in home)) : [];
  if (!unlisted.length) return placement === pod.placement ? pod : { ...pod, placement };
  const listed = Object.entries(placement.requests).filter(([name]) => !unlisted.includes(name));
  return { ...pod, placement: { ...placement, requests: Object.fromEntries(listed) } };
}

/** A second copy of the pod, which must fit while the first still runs. */
export const twinOf = (pod: Pod): Pod => ({ ...pod, uid: `${pod.uid} twin` });

/** The nearest miss first, as that is the one that the user can most easily mend. */
const SHORTAGES: [Misfit, Shortage][] = [
  ["spread", "spread"],
  ["room", "room"],
  ["ports", "room"],
  ["affinity", "affinity"],
];

/** Where evicted pods could go, counting the room that earlier answers have promised. */
export class Destinations {
  /** `nodes` are in the order that the scheduler is expected to prefer. */
  constructor(
    private readonly view: ClusterView,
    private readonly nodes: Node[],
    private readonly packing = new Packing(view),
  ) {
    for (const pod of view.pods.by("node", UNBOUND)) if (isLive(pod) && !pod.unschedulable) this.take(pod);
  }

  /** Adds a node that does not exist yet. */
  add(node: Node) {
    this.packing.addNode(node);
    this.nodes.push(node);
  }

  /** Takes room for the pod on the first other node on which it provably fits. */
  place(pod: Pod, nodes: Iterable<Node> = this.nodes): Node | undefined {
    const successor = successorOf(this.view, pod);
    const node = this.packing.find(successor, nodes, pod.node);
    if (node) this.packing.place(successor, node);
    return node;
  }

  take = (pod: Pod, nodes?: Iterable<Node>) => this.place(pod, nodes) !== undefined;

  /** The same, among those of its nodes that pass the test. */
  takeWhere = (pod: Pod, test: (node: Node) => boolean) => this.take(pod, this.nodes.values().filter(test));

  /** Takes room for the pod, or says what it lacks. Pods with a priority under `preemptBelow` make way for it. */
  reserve(pod: Pod, preemptBelow = 0): Shortage | undefined {
    if (this.take(pod)) return undefined;
    const successor = successorOf(this.view, pod);
    const preemption = this.packing.preempt(successor, this.nodes, preemptBelow);
    if (preemption) {
      this.packing.place(successor, preemption.node);
      return undefined;
    }
    const others = this.nodes.filter((node) => node.name !== pod.node);
    if (!others.length) return "node";
    const misfits = new Set(others.map((node) => this.packing.misfit(successor, node)));
    return SHORTAGES.find(([misfit]) => misfits.has(misfit))?.[1] ?? "match";
  }
}
