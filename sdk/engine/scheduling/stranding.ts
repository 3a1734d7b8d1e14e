/** Which pods would be left with no node, were some of the pool's nodes to go. It is asked before anything changes. */
import { idOf } from "../model/cluster-view.js";
import { Destinations } from "./destinations.js";
import { CORDON } from "./node-filters.js";
import { Packing } from "./fit.js";
import { futureNode, misfitAlone, selectsGkeNodePool } from "./future-node.js";
import { countOf, type PoolMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import { livePodsToDrain, needsDestination } from "../workloads/pod-classes.js";
import type { DrainHold } from "../model/reasons.js";
import type { Sizes } from "../provisioning/desired-size.js";
import type { Node, Pod } from "../model/cluster.js";

/** The user needs some names, and each failed search looks at every node. */
const MOST_REPORTED = 200;

export interface Change {
  going: readonly PoolMember[];
  /** For a rollout: the size that each zone ends with, on the new revision. */
  sizes?: Sizes;
  /** Other pools whose nodes do not count. */
  closedPools?: readonly string[];
}

export interface Stranded {
  member: PoolMember;
  hold: DrainHold;
}

interface Move {
  member: PoolMember;
  pod: Pod;
}

const requestOf = ({ pod }: Move, name: string) => pod.placement.requests[name] ?? 0;

const largestFirst = (a: Move, b: Move) =>
  b.pod.priority - a.pod.priority ||
  requestOf(b, "cpu") - requestOf(a, "cpu") ||
  requestOf(b, "memory") - requestOf(a, "memory");

/** The pool as it will be after the change, filled with the pods that have to move. */
class Fleet {
  private readonly destinations: Destinations;
  /** By zone: the new revision's nodes that do not exist yet. */
  private readonly added = new Map<string, Node[]>();

  constructor(
    private readonly context: ReconcileContext,
    private readonly change: Change,
    moves: Move[],
  ) {
    const packing = new Packing(context.view);
    // A drained node is still a domain of a topology spread, with no pod, until it is deleted.
    for (const { node } of change.going)
      if (node) packing.addNode({ ...node, unschedulable: true, taints: [...node.taints, CORDON] });
    for (const { pod } of moves) packing.lift(pod);
    const going = new Set(change.going.map((member) => member.node));
    const others = context.openNodes(change.closedPools).filter((node) => !going.has(node));
    this.destinations = new Destinations(context.view, others, packing);
    for (const [zone, size] of Object.entries(change.sizes ?? {}))
      for (let missing = size - this.sizeOf(zone); missing > 0; missing--) this.grow(zone);
  }

  /** Puts each node's pods on its own replacement where they fit, and gives the rest. */
  keepTogether(moves: Move[]): Move[] {
    const unused = new Map([...this.added].map(([zone, nodes]) => [zone, [...nodes]]));
    const replacements = new Map(this.change.going.map((it) => [it, unused.get(it.zone)?.splice(0, 1) ?? []]));
    return moves.filter(({ member, pod }) => !this.destinations.take(pod, replacements.get(member)));
  }

  /** Gives the pods that fit nowhere. One pod's place can open another's, by affinity or by spread. */
  place(moves: Move[]): Stranded[] {
    const stranded: (Move & Stranded)[] = [];
    let [placed, tried] = [0, 0];
    for (const move of moves) {
      if (stranded.length === MOST_REPORTED) break;
      const hold = this.placeOne(move.pod);
      if (hold) stranded.push({ ...move, hold });
      else placed++;
      tried++;
    }
    return placed && stranded.length ? this.place([...moves.slice(tried), ...stranded]) : stranded;
  }

  private placeOne(pod: Pod): DrainHold | undefined {
    const { context, change } = this;
    const lacks = this.destinations.reserve(pod);
    if (!lacks) return undefined;
    if (!change.sizes) return { kind: "nowhere", pod: idOf(pod), lacks };
    // With no surge every node goes before its replacement, and a pod may wait for its domain to go.
    if (lacks === "spread" && context.settings.upgradeSettings.maxSurge === 0) return undefined;

    const misfits = context.settings.nodeLocations.map((zone) => {
      const sample = futureNode(context, zone, "sample");
      return { zone, misfit: sample && misfitAlone(context.view, pod, sample) };
    });
    for (const { zone, misfit } of misfits) {
      if (!misfit && this.mayGrow(zone) && this.grow(zone) && this.destinations.take(pod)) return undefined;
    }
    const [first] = misfits;
    if (first?.misfit === "selector" && selectsGkeNodePool(pod)) return { kind: "gkeNodePool", pod: idOf(pod) };
    if (first?.misfit && misfits.every(({ misfit }) => misfit))
      return { kind: "unfit", pod: idOf(pod), misfit: first.misfit };
    return { kind: "nowhere", pod: idOf(pod), lacks };
  }

  private sizeOf(zone: string) {
    const { context } = this;
    const present = countOf(context.inZone(zone), (it) => it.initialized && !it.termination && !context.isOutdated(it));
    return present + (this.added.get(zone)?.length ?? 0);
  }

  private mayGrow(zone: string) {
    const { autoscaling, nodeLocations } = this.context.settings;
    const { maxNodeCount = Infinity, totalMaxNodeCount = Infinity } = autoscaling ?? { maxNodeCount: 0 };
    const total = nodeLocations.reduce((sum, it) => sum + this.sizeOf(it), 0);
    return this.sizeOf(zone) < maxNodeCount && total < totalMaxNodeCount;
  }

  private grow(zone: string): boolean {
    const nodes = this.added.getOrInsert(zone, []);
    const node = futureNode(this.context, zone, `new node ${nodes.length} in ${zone}`);
    if (!node) return false;
    nodes.push(node);
    this.destinations.add(node);
    return true;
  }
}

/** No one order of packing always finds room that is there, so a rollout is refused only if two both fail. */
export function strandedBy(context: ReconcileContext, change: Change): Stranded[] {
  const moves = change.going
    .flatMap((member) => livePodsToDrain(context, member.node).map((pod) => ({ member, pod })))
    .filter(({ pod }) => needsDestination(context, pod))
    .sort(largestFirst);
  if (!moves.length) return [];
  if (change.sizes) {
    const fleet = new Fleet(context, change, moves);
    if (!fleet.place(fleet.keepTogether(moves)).length) return [];
  }
  return new Fleet(context, change, moves).place(moves);
}
