/** Compares machine types by filling one empty node of each with the pods that wait. */
import { Label } from "../../spec/names.js";
import type { Resources } from "../../spec/shape.js";
import type { Node, Placement, Pod } from "../model/cluster.js";
import { memoized } from "../model/memo.js";
import type { Misfit, Packing } from "../scheduling/fit.js";
import type { Batch } from "./batches.js";
import { worthOf } from "../scheduling/worth.js";
import type { Group } from "./group.js";
import { expectedNode, packingOf } from "./node-models.js";
import type { Offer } from "./tiers.js";

/**
 * The scheduler fills nodes in its own order, and the more pods a node holds, the less that order matters. So a node
 * is worth this much more for each doubling of its pods.
 */
const SIZE_BONUS = 0.08;
/** A pod that requests nothing still takes a place. */
const LEAST_WORTH = 0.01;

const demandOf = memoized(({ requests, podAntiAffinity = [], hostPorts = [], spread = [] }: Placement) => {
  const { cpu = 0, memory = 0, ...others } = requests;
  return {
    cpu,
    memory,
    others: Object.entries(others).filter(([, amount]) => amount > 0),
    worth: Math.max(LEAST_WORTH, worthOf(requests)),
    isSolitary: hostPorts.length > 0 || podAntiAffinity.some((term) => term.topologyKey === Label.hostname),
    spreadsOverZones: spread.some((it) => it.topologyKey === Label.zone),
  };
});

/** What decides whether a pod may use a node, apart from room and from other pods. Many batches share it. */
const filtersOf = ({ namespace, claims, placement }: Pod) => {
  const { nodeSelector, nodeAffinity, tolerations, hostPorts, unsupported } = placement;
  return JSON.stringify([
    claims.length && [namespace, claims],
    nodeSelector,
    nodeAffinity,
    tolerations,
    hostPorts,
    unsupported,
  ]);
};

export class TrialFill {
  /** Empty nodes of each offer, with their DaemonSets, kept apart so that they count toward nobody's spread. */
  private readonly packing: Packing;
  private readonly samples = new Map<Offer, { node: Node; free: Resources }>();
  private readonly misfitsByFilters = new Map<string, Map<Offer, Misfit | undefined>>();
  private readonly misfitsOf = memoized(({ first }: Batch) =>
    this.misfitsByFilters.getOrInsertComputed(filtersOf(first), () => new Map()),
  );

  constructor(private readonly group: Group) {
    this.packing = packingOf(group);
  }

  private sampleOf = (offer: Offer) =>
    this.samples.getOrInsertComputed(offer, () => {
      const node = expectedNode(this.group, offer.kind, offer.zone, `sample ${this.samples.size}`);
      this.packing.addNode(node);
      return { node, free: this.packing.free(node) };
    });

  private filterMisfit(batch: Batch, offer: Offer): Misfit | undefined {
    return this.misfitsOf(batch).getOrInsertComputed(offer, () => {
      const alone = { requests: {}, podAffinity: undefined, podAntiAffinity: undefined, spread: undefined };
      const pod = { ...batch.first, placement: { ...batch.first.placement, ...alone } };
      const misfit = this.packing.misfit(pod, this.sampleOf(offer).node);
      return misfit === "affinity" ? undefined : misfit;
    });
  }

  /** Why a pod of the batch could not run on such a node even alone. */
  misfit(batch: Batch, offer: Offer): Misfit | undefined {
    const { free } = this.sampleOf(offer);
    const requests = Object.entries(batch.first.placement.requests);
    const isTooLarge = requests.some(([name, amount]) => amount > Math.max(0, free[name] ?? 0));
    return this.filterMisfit(batch, offer) ?? (isTooLarge ? "room" : undefined);
  }

  /** The worth of the pods that one such node takes from the head of the queue. */
  worthOn(offer: Offer, queue: readonly { batch: Batch }[]): number {
    const { cpu: allCpu = 0, memory: allMemory = 0, pods: places = 0, ...others } = this.sampleOf(offer).free;
    const free: Record<string, number> = { ...others };
    const taken = new Map<Batch, number>();
    let [cpu, memory, worth, count] = [allCpu, allMemory, 0, 0];
    for (const { batch } of queue) {
      const demand = demandOf(batch.first.placement);
      if (count === places) break;
      if (demand.cpu > Math.max(0, cpu) || demand.memory > Math.max(0, memory)) continue;
      if (demand.others.some(([name, amount]) => amount > (free[name] ?? 0)) || this.filterMisfit(batch, offer))
        continue;
      const zones = demand.spreadsOverZones ? offer.kind.zones.length : 1;
      const alike = taken.get(batch) ?? 0;
      if (alike >= (demand.isSolitary ? 1 : batch.pods.length / zones)) continue;
      taken.set(batch, alike + 1);
      for (const [name, amount] of demand.others) free[name] = (free[name] ?? 0) - amount;
      cpu -= demand.cpu;
      memory -= demand.memory;
      worth += demand.worth;
      count++;
    }
    return worth * (1 + SIZE_BONUS * Math.log2(count || 1));
  }
}
