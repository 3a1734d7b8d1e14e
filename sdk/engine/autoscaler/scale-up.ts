/** Finds a place for each pod: on the nodes that there are, and then down the tiers, on the cheapest new ones. */
import { SECOND } from "../../spec/duration.js";
import type { Node, Pod } from "../model/cluster.js";
import type { Misfit } from "../scheduling/fit.js";
import { type Batch, batchesOf, interleave } from "./batches.js";
import type { Capacity, UnavailableReason } from "./capacity.js";
import type { Group } from "./group.js";
import type { Allowance, Purchases } from "./purchases.js";
import type { Offer, Tiers } from "./tiers.js";
import { TrialFill } from "./trial-fill.js";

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
  /** Why no rule, or no further rule, was tried. */
  stop?: Allowance["stop"] | { kind: "checkingCapacity"; until: number } | { kind: "claim" };
}

export interface PlaceOptions {
  /** The nodes to use. Default: all that are there or on their way. */
  nodes?: readonly Node[];
  /** The offers that may be bought. Default: all. */
  accepts?: (offer: Offer) => boolean;
  /** Only the tiers before this rank are looked at. */
  before?: number;
  purchases?: Purchases;
}

interface Waiting {
  pod: Pod;
  batch: Batch;
}

/** What a pool that exists is worth beside one that would have to be created. A user has made theirs to be used. */
const PREFERENCE = { usersPool: 1.1, createdPool: 1.01 };
/** The pods that a trial node is filled from. No node holds more. */
const WINDOW = 256;

/** Where such a pod may go changes as other pods are placed, so a node that has refused it is asked again. */
const dependsOnOthers = ({ placement }: Pod) => Boolean(placement.spread ?? placement.podAffinity);

export class ScaleUp {
  private readonly trials: TrialFill;

  constructor(
    private readonly group: Group,
    private readonly tiers: Tiers,
  ) {
    this.trials = new TrialFill(group);
  }

  /** Puts pods on the nodes that are there or on their way, and buys none. */
  fill(capacity: Capacity, pods: readonly Pod[], { nodes = capacity.nodes, purchases }: PlaceOptions = {}) {
    const placed: Placing[] = [];
    const left: Batch[] = [];
    for (const batch of batchesOf(pods)) {
      const refusedAt = purchases?.refusedAt(batch.first);
      let open = refusedAt ? nodes.filter((it) => capacity.incoming.has(it) || it.createdAt > refusedAt) : nodes;
      for (const [index, pod] of batch.pods.entries()) {
        const node = capacity.packing.find(pod, open, pod.node);
        if (!node) {
          left.push({ first: pod, pods: batch.pods.slice(index) });
          break;
        }
        capacity.packing.place(pod, node);
        placed.push({ pod, node, passedOver: [] });
        // The batch's next pod skips the nodes that this one has found full.
        if (!dependsOnOthers(pod) && node !== open[0]) open = open.slice(open.indexOf(node));
      }
    }
    return { placed, left };
  }

  place(capacity: Capacity, pods: readonly Pod[], options: PlaceOptions = {}): Placing[] {
    const present = [...(options.nodes ?? capacity.nodes)];
    const { placed: placings, left } = this.fill(capacity, pods, options);
    const added: Node[] = [];
    const failures = new Map<Batch, Placing>();

    /** True once the pod has its answer. */
    const settle = ({ pod, batch }: Waiting, nodes: readonly Node[]) => {
      const mayUsePresent = dependsOnOthers(pod) && !options.purchases?.refusedAt(batch.first);
      const node =
        capacity.packing.find(pod, dependsOnOthers(pod) ? added : nodes) ??
        (mayUsePresent ? capacity.packing.find(pod, present, pod.node) : undefined);
      const failure = failures.get(batch);
      if (node) capacity.packing.place(pod, node);
      if (node ?? failure) placings.push(node ? { pod, node, passedOver: [] } : { passedOver: [], ...failure, pod });
      return node !== undefined || failure !== undefined;
    };

    const queue = interleave(left).reverse();
    let window: Waiting[] = [];
    while (queue.length || window.length) {
      for (let next; window.length < WINDOW && (next = queue.pop());) if (!settle(next, added)) window.push(next);
      const [lead, ...rest] = window;
      if (!lead) break;
      if (settle(lead, [])) {
        window = rest;
        continue;
      }
      const placing = this.addNode(capacity, lead, window, options);
      placings.push(placing);
      if (placing.node) {
        capacity.packing.place(lead.pod, placing.node);
        added.push(placing.node);
      } else failures.set(lead.batch, placing);
      const newest = placing.node ? [placing.node] : [];
      const unserved = new Set<Batch>();
      window = rest.filter((it) => {
        if (unserved.has(it.batch) || !settle(it, newest)) unserved.add(it.batch);
        return unserved.has(it.batch);
      });
    }
    return placings;
  }

  /** The most worth for the price first. */
  private ranked(capacity: Capacity, offers: Offer[], window: Waiting[], missed: readonly string[]): Offer[] {
    const values = new Map<string, number>();
    const valueOf = (offer: Offer) =>
      values.getOrInsertComputed(offer.kind.pool, (pool) => {
        if (missed.includes(pool)) return 0;
        const exists = "record" in offer.kind || capacity.growth.has(pool);
        const preference = offer.kind.origin ? PREFERENCE.createdPool : PREFERENCE.usersPool;
        return (this.trials.worthOn(offer, window) / offer.price) * (exists ? preference : 1);
      });
    return offers.toSorted((a, b) => valueOf(b) - valueOf(a) || capacity.nodesIn(a.zone) - capacity.nodesIn(b.zone));
  }

  /** The first of the offers that can be had in a zone where other pods allow this one. */
  private buy(capacity: Capacity, pod: Pod, offers: Offer[]): { node?: Node; offer?: Offer; crowded?: Misfit } {
    let crowded: Misfit | undefined;
    const triedZones = new Set<string>();
    for (const offer of offers) {
      if (triedZones.has(offer.zone) || capacity.whyUnavailable(offer)) continue;
      triedZones.add(offer.zone);
      const node = capacity.sketch(offer);
      crowded = capacity.packing.misfit(pod, node);
      if (!crowded) {
        capacity.commit(offer, node);
        return { node, offer };
      }
      capacity.packing.removeNode(node.name);
    }
    return { crowded };
  }

  private addNode(capacity: Capacity, { pod, batch }: Waiting, window: Waiting[], options: PlaceOptions): Placing {
    const { accepts = () => true, before = this.tiers.length } = options;
    const purchases = pod.unschedulable ? options.purchases : undefined;
    const passedOver: PassedOver[] = [];
    if (pod.awaitsClaim) return { pod, passedOver, stop: { kind: "claim" } };
    const { missed = [], stop } = purchases?.review(batch.first, (pool) => capacity.isNodeComing(pool)) ?? {};
    if (stop) return { pod, passedOver, stop };

    let until = pod.createdAt;
    for (let rank = 0; rank < before; rank++) {
      const tier = this.tiers.at(rank);
      const offers = tier.offers.filter(accepts);
      const suitable = offers.filter((offer) => !this.trials.misfit(batch, offer));
      const { node, offer, crowded } = this.buy(capacity, pod, this.ranked(capacity, suitable, window, missed));
      if (offer) {
        purchases?.noteBought(batch.first, offer.kind.pool);
        return { pod, node, offer, passedOver };
      }
      for (const { rule, index } of tier.rules) {
        const ofRule = (it: Offer) => it.rule === index;
        const reasons = suitable.filter(ofRule).map((it) => capacity.whyUnavailable(it));
        // That the largest types would pass a limit is beside the point while a smaller one fails for another reason.
        const why = reasons.find((it) => it && it.kind !== "limit") ?? (crowded ? undefined : reasons[0]);
        const largest = offers.findLast(ofRule);
        const misfit = crowded ?? (largest && this.trials.misfit(batch, largest));
        passedOver.push({ rule: index, ...(why ?? (misfit ? { kind: "misfit", misfit } : { kind: "noMachine" })) });
        if (why?.kind === "refused") until += (rule.capacityCheckWaitTimeSeconds ?? 0) * SECOND;
      }
      if (until > pod.createdAt && until > this.group.now)
        return { pod, passedOver, stop: { kind: "checkingCapacity", until } };
    }
    return { pod, passedOver };
  }
}
