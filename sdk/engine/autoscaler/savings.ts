/** Finds the nodes that can go together: those whose pods fit elsewhere, and those that cheaper nodes can replace. */
import { Label } from "../../spec/names.js";
import type { Node, Pod } from "../model/cluster.js";
import { largestFirst, preferredNode } from "../scheduling/preference.js";
import { type Capacity, sum } from "./capacity.js";
import { worthOf } from "../scheduling/worth.js";
import { isSpot, listPriceOf } from "./cost.js";
import { type Floor, floorBrokenBy } from "./floors.js";
import { type Group, type PoolNode, zoneOf } from "./group.js";
import { isAboveMinimum, type Stay } from "./removable.js";
import type { ScaleUp } from "./scale-up.js";
import type { Offer, Tiers } from "./tiers.js";

/** A swap moves pods and boots a machine, so it must save this share of the price of the nodes that it replaces. */
const LEAST_SAVING = 0.12;
/** The most nodes that are tried together where none of them saves anything alone. */
const LARGEST_MERGE = 4;
/** The scheduler prefers the emptiest nodes, so only this many of them are scored. */
const SCORED_NODES = 50;

export interface Candidate extends PoolNode {
  pods: Pod[];
  rank: number;
  /** A node with no price is only ever removed, and never swapped. */
  price?: number;
}

export interface Plan {
  going: Candidate[];
  /** What must join first. */
  offers: Offer[];
}

export interface Surroundings {
  group: Group;
  tiers: Tiers;
  scaleUp: ScaleUp;
  /** With the waiting pods in their places. */
  capacity: Capacity;
  floors: Floor[];
  /** The pieces of headroom that have a place now, and must keep one. */
  headroom: Pod[];
}

const priceOfAll = (going: Candidate[]) => sum(going.map(({ price = 0 }) => price));

const savingOf = ({ going, offers }: Plan) => priceOfAll(going) - sum(offers.map(({ price }) => price));

/** A replacement stays within the node's tier, and keeps its architecture and its way of buying. */
const canReplace = ({ node, rank }: Candidate, { kind, rank: offered }: Offer) =>
  offered === rank &&
  listPriceOf(kind) !== undefined &&
  Boolean(kind.template.nodeConfig.spot) === isSpot(node) &&
  kind.catalogue.archOf(kind.template.nodeConfig.machineType) === node.labels[Label.arch];

const kindOf = ({ node, rank }: Candidate) => [rank, isSpot(node), node.labels[Label.arch]].join();

export class Savings {
  /** The nodes that have joined, those with the most room first. */
  private readonly destinations: Node[];
  private readonly ranks: Map<Node, number>;

  constructor(private readonly around: Surroundings) {
    const { capacity, group, tiers } = around;
    const joined = capacity.nodes.filter((node) => !capacity.incoming.has(node));
    const shares = new Map(joined.map((it) => [it, worthOf(capacity.packing.free(it)) / worthOf(it.allocatable) || 0]));
    this.destinations = joined.sort((a, b) => (shares.get(b) ?? 0) - (shares.get(a) ?? 0));
    this.ranks = new Map(group.pools.flatMap((pool) => pool.nodes.map((it) => [it, tiers.rankOf(pool, zoneOf(it))])));
  }

  /** Plays the drain as it will run: the largest pod first, each to the node that the scheduler prefers. */
  private rehearse({ going, offers }: Plan) {
    const capacity = this.around.capacity.fork();
    for (const it of going) capacity.retire(it);
    const added = offers.map((offer) => capacity.add(offer));
    const gone = new Set(going.map(({ node }) => node));
    const nodes = [...added, ...this.destinations.filter((node) => !gone.has(node))];
    const [scored, others] = [nodes.slice(0, SCORED_NODES), nodes.slice(SCORED_NODES)];
    const moves = going.flatMap((from) => from.pods.map((pod) => ({ pod, from })));
    const left: typeof moves = [];
    let isWorse = false;
    for (const move of moves.sort((a, b) => largestFirst(a.pod, b.pod))) {
      const node = preferredNode(capacity.packing, move.pod, scored) ?? capacity.packing.find(move.pod, others);
      if (node) capacity.packing.place(move.pod, node);
      else left.push(move);
      isWorse ||=
        node !== undefined && (this.ranks.get(node) ?? offers[added.indexOf(node)]?.rank ?? 0) > move.from.rank;
    }
    const homeless = this.around.scaleUp.fill(capacity, this.around.headroom, { nodes }).left;
    return { capacity, left, isWorse, lacksHeadroom: homeless.length > 0 };
  }

  /** Machines for the pods that found no room, or undefined if one of them can get none. */
  private offersFor({ capacity, left }: ReturnType<Savings["rehearse"]>): Offer[] | undefined {
    const placings = [...Map.groupBy(left, ({ from }) => kindOf(from)).values()].flatMap((moves) => {
      const accepts = (offer: Offer) => moves[0] !== undefined && canReplace(moves[0].from, offer);
      const pods = moves.map(({ pod }) => pod);
      return this.around.scaleUp.place(capacity, pods, { nodes: [], accepts, before: (moves[0]?.from.rank ?? 0) + 1 });
    });
    return placings.every(({ node }) => node) ? placings.flatMap(({ offer }) => offer ?? []) : undefined;
  }

  /** New nodes change where the scheduler puts the other pods, so a plan that buys is rehearsed again. */
  private attempt(going: Candidate[], purchases: number, offers: Offer[] = []): Plan | Stay {
    const outcome = this.rehearse({ going, offers });
    if (outcome.isWorse) return { kind: "worseRule" };
    if (outcome.left.length) {
      const more = purchases > 0 && this.offersFor(outcome);
      return more ? this.attempt(going, purchases - 1, [...offers, ...more]) : { kind: "noSaving" };
    }
    const floor = floorBrokenBy(this.around.floors, this.around.capacity, outcome.capacity);
    if (floor) return { kind: "floor", field: floor.field };
    return outcome.lacksHeadroom ? { kind: "headroom" } : { going, offers };
  }

  /** The plan with these nodes too, or why they stay. */
  extend(plan: Plan, more: Candidate[], { mayBuy }: { mayBuy: boolean }): Plan | Stay {
    const going = [...plan.going];
    for (const candidate of more) {
      const { pool, node } = candidate;
      const ofPool = going.flatMap((it) => (it.pool === pool ? it.node : []));
      if (ofPool.length + pool.record.retirements.length >= pool.spec.settings.upgradeSettings.maxParallel)
        return { kind: "turn" };
      if (!isAboveMinimum(pool, node, ofPool)) return { kind: "poolMinimum" };
      going.push(candidate);
    }
    const next = this.attempt(going, mayBuy ? 2 : 0);
    if (!("going" in next) || !next.offers.length) return next;
    return savingOf(next) - savingOf(plan) >= LEAST_SAVING * priceOfAll(more) ? next : { kind: "noSaving" };
  }

  /** Takes the candidates in their order: first all that need no new node, and then the swaps and the merges. */
  plan(candidates: Candidate[], { mayBuy }: { mayBuy: boolean }): Plan & { stays: Map<Node, Stay> } {
    let plan: Plan = { going: [], offers: [] };
    const stays = new Map<Node, Stay>();
    const add = (more: Candidate[], options: { mayBuy: boolean }) => {
      const next = this.extend(plan, more, options);
      if ("going" in next) plan = next;
      for (const { node } of more) {
        if ("going" in next) stays.delete(node);
        else if (more.length === 1) stays.set(node, next);
      }
      return "going" in next;
    };
    const kept = candidates.filter((it) => !add([it], { mayBuy: false }));
    const swappable = kept.filter(({ node, price }) => mayBuy && price && stays.get(node)?.kind === "noSaving");
    for (const alike of Map.groupBy(swappable, kindOf).values()) {
      let unswapped: Candidate[] = [];
      for (const candidate of alike) {
        if (add([candidate], { mayBuy })) continue;
        unswapped = [...unswapped, candidate].slice(-LARGEST_MERGE);
        if (unswapped.length > 1 && add(unswapped, { mayBuy })) unswapped = [];
      }
    }
    return { ...plan, stays };
  }
}
