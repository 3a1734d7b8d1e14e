/** Finds a place for each pod: on the nodes that there are, and then down the tiers, on the cheapest new ones. */
import { Label } from "../../spec/names.js";
import type { Resources } from "../../spec/shape.js";
import { workloadOf } from "../model/cluster-view.js";
import { type Misfit, Packing } from "../scheduling/fit.js";
import type { Node, Pod } from "../model/cluster.js";
import type { Capacity, UnavailableReason } from "./capacity.js";
import { expectedNode, type Group } from "./group.js";
import type { Offer, Tiers } from "./tiers.js";

/** Why a rule gave a pod no node. */
export type PassedOver = { rule?: number } & (
  UnavailableReason | { kind: "noMachine" } | { kind: "misfit"; misfit: Misfit }
);

export interface Placing {
  pod: Pod;
  node?: Node;
  /** Set where a node is added for it. */
  offer?: Offer;
  passedOver: PassedOver[];
}

/** A pool that exists is worth this much more than another that would have to be created. */
const NEW_POOL_PENALTY = 1.1;

const demandOf = (pod: Pod): Resources => ({ ...pod.placement.requests, pods: 1 });

/** Pods that one answer serves, largest first. */
function batchesOf(pods: Pod[]): Pod[][] {
  const batches = new Map<string, Pod[]>();
  const texts = new Map<unknown, string>();
  for (const pod of pods) {
    texts.set(pod.placement, texts.get(pod.placement) ?? JSON.stringify(pod.placement));
    const key = [workloadOf(pod) ?? pod.namespace, pod.claims, texts.get(pod.placement)].join(" ");
    if (!batches.get(key)?.push(pod)) batches.set(key, [pod]);
  }
  const sizeOf = ([pod]: Pod[], name: string) => pod?.placement.requests[name] ?? 0;
  return [...batches.values()].sort(
    (a, b) => sizeOf(b, "cpu") - sizeOf(a, "cpu") || sizeOf(b, "memory") - sizeOf(a, "memory"),
  );
}

export class ScaleUp {
  /** Empty nodes of each offer, with their DaemonSets, kept apart so that they count toward nobody's spread. */
  private readonly templateNodes: Packing;
  private readonly samples = new Map<Offer, { node: Node; free: Resources }>();
  /** What the pods that have no place yet request together. */
  private readonly unplaced: Record<string, number> = {};

  constructor(
    group: Group,
    private readonly capacity: Capacity,
    private readonly tiers: Tiers,
  ) {
    this.templateNodes = new Packing(group.view);
  }

  /** With `only`, just those of the present nodes and the tiers before `before` are used. */
  place(pods: Pod[], only?: { nodes: Node[]; before: number; arch?: string }): Placing[] {
    const { packing } = this.capacity;
    const nodes = [...(only?.nodes ?? this.capacity.nodes)];
    const placings: Placing[] = [];
    /** Like pods skip the nodes that one of them has found full, unless where they may go depends on each other. */
    const fill = (batch: Pod[], from: number, add?: (pod: Pod, left: number) => Placing) => {
      const { spread, podAffinity } = batch[0]?.placement ?? {};
      let cursor = from;
      for (const [index, pod] of batch.entries()) {
        const node = packing.find(pod, nodes.slice((spread ?? podAffinity) ? from : cursor), pod.node);
        const placing = node ? { pod, node, passedOver: [] } : add?.(pod, batch.length - index);
        if (!placing?.node) return batch.slice(index).map((it) => ({ passedOver: [], ...placing, pod: it }));
        cursor = node ? nodes.indexOf(node, (spread ?? podAffinity) ? from : cursor) : nodes.push(placing.node) - 1;
        packing.place(pod, placing.node);
        placings.push(placing);
        if (add) this.count(pod, -1);
      }
      return [];
    };

    const left = batchesOf(pods).map((batch) => fill(batch, 0).map(({ pod }) => pod));
    for (const pod of left.flat()) this.count(pod, 1);
    const present = nodes.length;
    for (const batch of left) {
      const { spread, podAffinity } = batch[0]?.placement ?? {};
      const misfits = new Map<Offer, Misfit | undefined>();
      const unplaced = fill(batch, (spread ?? podAffinity) ? 0 : present, (pod, count) =>
        this.addNode(pod, count, misfits, only),
      );
      for (const { pod } of unplaced) this.count(pod, -1);
      placings.push(...unplaced);
    }
    return placings;
  }

  private count(pod: Pod, sign: 1 | -1) {
    for (const [name, amount] of Object.entries(demandOf(pod)))
      this.unplaced[name] = (this.unplaced[name] ?? 0) + sign * amount;
  }

  private sample(offer: Offer) {
    const known = this.samples.get(offer);
    if (known) return known;
    const node = expectedNode(offer.kind, offer.zone, `sample ${this.samples.size}`);
    this.templateNodes.addNode(node);
    const sample = { node, free: this.templateNodes.free(node) };
    this.samples.set(offer, sample);
    return sample;
  }

  /** Of enough such nodes for all the pods that are left, `alike` of which are like this one. */
  private estimate(offer: Offer, pod: Pod, alike: number) {
    const { free } = this.sample(offer);
    const { podAntiAffinity = [], hostPorts = [] } = pod.placement;
    const solitary = hostPorts.length > 0 || podAntiAffinity.some((term) => term.topologyKey === Label.hostname);
    // This runs for every offer and every new node, so it builds no lists.
    let needed = alike / (free.pods ?? 0);
    for (const name in this.unplaced) {
      const room = free[name] ?? 0;
      const amount = pod.placement.requests[name];
      if (amount) needed = Math.max(needed, alike / Math.floor(room / amount));
      if (room) needed = Math.max(needed, (this.unplaced[name] ?? 0) / room);
    }
    const nodes = solitary ? alike : Math.ceil(needed);
    return {
      offer,
      nodes,
      cost:
        nodes *
        offer.price *
        ("record" in offer.kind || this.capacity.growth.has(offer.kind.pool) ? 1 : NEW_POOL_PENALTY),
    };
  }

  private addNode(
    pod: Pod,
    alike: number,
    misfits: Map<Offer, Misfit | undefined>,
    only?: { before: number; arch?: string },
  ): Placing {
    const { capacity } = this;
    const passedOver: PassedOver[] = [];
    const misfitOf = (offer: Offer) => {
      if (!misfits.has(offer)) {
        const { node } = this.sample(offer);
        const misfit =
          only?.arch && only.arch !== node.labels[Label.arch] ? "selector" : this.templateNodes.misfit(pod, node);
        misfits.set(offer, misfit === "affinity" || misfit === "spread" ? undefined : misfit);
      }
      return misfits.get(offer);
    };

    for (let rank = 0; rank < (only?.before ?? this.tiers.length); rank++) {
      const { rules, offers } = this.tiers.at(rank);
      const suitable = offers.filter((offer) => !misfitOf(offer));
      const ranked = suitable.map((offer) => this.estimate(offer, pod, alike));
      ranked.sort(
        (a, b) =>
          a.cost - b.cost || a.nodes - b.nodes || capacity.nodesIn(a.offer.zone) - capacity.nodesIn(b.offer.zone),
      );
      let crowded: Misfit | undefined;
      const triedZones = new Set<string>();
      for (const { offer } of ranked) {
        if (triedZones.has(offer.zone) || capacity.whyUnavailable(offer)) continue;
        triedZones.add(offer.zone);
        const node = capacity.sketch(offer);
        crowded = capacity.packing.misfit(pod, node);
        if (crowded) capacity.packing.removeNode(node.name);
        else {
          capacity.commit(offer, node);
          return { pod, node, offer, passedOver };
        }
      }
      for (const rule of rules) {
        const whyUnavailable = suitable.flatMap(
          (offer) => (offer.rule === rule && capacity.whyUnavailable(offer)) || [],
        )[0];
        const largest = offers.findLast((offer) => offer.rule === rule);
        const misfit = crowded ?? (largest && misfitOf(largest));
        passedOver.push({ rule, ...(whyUnavailable ?? (misfit ? { kind: "misfit", misfit } : { kind: "noMachine" })) });
      }
    }
    return { pod, passedOver };
  }
}
