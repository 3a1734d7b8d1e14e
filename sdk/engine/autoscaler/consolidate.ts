/** Lets nodes go once that has promised a saving for long enough. A cheaper node joins before those that it replaces go. */
import { DAY, HOUR, MINUTE, SECOND } from "../../spec/duration.js";
import { Annotation, GPU_RESOURCE } from "../../spec/names.js";
import type { Effects } from "../effects.js";
import type { Node } from "../model/cluster.js";
import { isOccupied } from "../workloads/pod-classes.js";
import { isLive, workloadPodsOn } from "../workloads/pods.js";
import { scaleDownOrder } from "../disruption/scale-down-order.js";
import { listPriceOfNode } from "./cost.js";
import { drainContextOf, type Group, isLeaving, isTarget, type PoolNode, zoneOf } from "./group.js";
import { pausedUntil } from "./record.js";
import { movablePods, type Stay, whyNotRemovable } from "./removable.js";
import { type Candidate, type Plan, Savings, type Surroundings } from "./savings.js";

/** A survey rehearses many drains, so it is not made at every change. cluster-autoscaler scans as often. */
const SURVEY_EVERY = 10 * SECOND;
const CANDIDATES_PER_SURVEY = 40;
/** With no threshold given, the delay of a node below this one runs even before a survey has found it a saving. */
const PLAINLY_UNDERUSED = 50;
/** Nodes that fall due this close together go together, so that no pod moves to a node that is next. */
const TOGETHER_WITHIN = 30 * SECOND;
/** A drain that has taken this long no longer holds up the next, and a swap waits no longer for its machines. */
const PATIENCE = 15 * MINUTE;
const PAUSE_AFTER_FAILED_SWAP = { first: 30 * MINUTE, longest: 12 * HOUR };

export interface Survey {
  at: number;
  /** By node name. */
  stays: ReadonlyMap<string, Stay>;
}

export interface Consolidation extends Plan {
  survey?: Survey;
  marks: { node: Node; since: string | null }[];
}

const NOTHING: Plan = { going: [], offers: [] };

function thresholdFor({ settings }: Group, node: Node): number | undefined {
  const { consolidationThreshold, gpuConsolidationThreshold } = settings.autoscalingPolicy;
  if (!node.allocatable[GPU_RESOURCE]) return consolidationThreshold;
  return gpuConsolidationThreshold === 0 ? 100 : gpuConsolidationThreshold;
}

function isUnderused(group: Group, node: Node): boolean {
  const pods = workloadPodsOn(group.view, node).filter(isLive);
  const isBelow = (name: string) =>
    100 * pods.reduce((sum, pod) => sum + (pod.placement.requests[name] ?? 0), 0) <
    (thresholdFor(group, node) ?? PLAINLY_UNDERUSED) * (node.allocatable[name] ?? 0);
  return !pods.length || (node.allocatable[GPU_RESOURCE] ? isBelow(GPU_RESOURCE) : isBelow("cpu") && isBelow("memory"));
}

/** Since when a node could have gone is on the node, so that it outlasts the runner. */
const markedAt = (node: Node) => Date.parse(node.annotations[Annotation.underusedSince] ?? "") || undefined;

const dueAt = ({ settings, now }: Group, node: Node) =>
  (markedAt(node) ?? now) + settings.autoscalingPolicy.consolidationDelayMinutes * MINUTE;

function candidateOf({ group, tiers }: Surroundings, { pool, node }: PoolNode, awaited: Set<Node>): Candidate | Stay {
  const movable = whyNotRemovable(pool, node) ?? movablePods(group.view, pool, node);
  if (!("pods" in movable)) return movable;
  // Autoscaled blue-green waits so that blue's pods can finish, and gives up only the blue nodes that are underused.
  const hasThreshold = thresholdFor(group, node) !== undefined || !isTarget(pool, node);
  if (hasThreshold && !isUnderused(group, node)) return { kind: "threshold" };
  if (awaited.has(node)) return { kind: "awaited" };
  const price = isTarget(pool, node) ? listPriceOfNode(pool, node) : undefined;
  return { pool, node, ...movable, rank: tiers.rankOf(pool, zoneOf(node)), price };
}

/** Empty nodes, then those whose delay runs, then the worst rule's, and then the best saving for each moved pod. */
function inOrder(candidates: Candidate[]): Candidate[] {
  const stageOf = ({ node, pods }: Candidate) => (!pods.length ? 0 : markedAt(node) ? 1 : 2);
  const savingOf = ({ price = 1, pods }: Candidate) => price / (pods.length || 1);
  return scaleDownOrder(candidates.map((candidate) => ({ name: candidate.node.name, node: candidate.node, candidate })))
    .map(({ member }) => member.candidate)
    .sort((a, b) => stageOf(a) - stageOf(b) || b.rank - a.rank || savingOf(b) - savingOf(a));
}

/** The best half always, and the other half from further down each minute, so that every node has its turn. */
function chosenFrom(ordered: Candidate[], now: number): Candidate[] {
  if (ordered.length <= CANDIDATES_PER_SURVEY) return ordered;
  const half = CANDIDATES_PER_SURVEY / 2;
  const from = half * (1 + (Math.floor(now / MINUTE) % Math.ceil(ordered.length / half - 1)));
  return [...ordered.slice(0, half), ...ordered.slice(from, from + half)];
}

const isDraining = ({ pools, view, now }: Group) =>
  pools.some((pool) =>
    pool.record.retirements.some(
      ({ providerId, startedAt }) =>
        now < startedAt + PATIENCE &&
        isOccupied(drainContextOf(view, pool), view.nodes.by("providerId", providerId)[0]),
    ),
  );

/** The new nodes have joined, or never will. What cannot go now was bought for in vain, so swaps then pause. */
function finishSwap({ record, now }: Group, savings: Savings, going: Candidate[], planned: number): Plan {
  const whole = savings.extend(NOTHING, going, { mayBuy: false });
  const plan = "going" in whole ? whole : savings.plan(going, { mayBuy: false });
  const { rounds = 0, at = 0 } = record.failedSwaps ?? {};
  if (plan.going.length < planned) record.failedSwaps = { rounds: now > at + DAY ? 1 : rounds + 1, at: now };
  record.swap = undefined;
  return plan;
}

/** Of the plan that all the candidates allow, the part that has waited out the delay. */
function duePartOf(
  group: Group,
  effects: Effects,
  wanted: Plan,
  tried: Candidate[],
  replan: (due: Candidate[]) => Plan,
) {
  const dueTimes = wanted.going.map(({ node }) => dueAt(group, node));
  const awaitDelay = ({ node }: Candidate) => effects.awaitTime(dueAt(group, node));
  if (wanted.going.every(awaitDelay)) return wanted;
  const first = Math.min(...dueTimes);
  const hasCompany = !effects.awaitTime(Math.max(...dueTimes.filter((time) => time <= first + TOGETHER_WITHIN)));
  return replan(tried.filter((it) => awaitDelay(it) && !(hasCompany && it.pods.length)));
}

interface Circumstances {
  last?: Survey;
  /** The nodes that waiting pods are about to land on. */
  awaited: Set<Node>;
  /** The same decision moves pods for another reason. */
  isMoving: boolean;
}

export function consolidate(
  around: Surroundings,
  effects: Effects,
  { last, awaited, ...given }: Circumstances,
): Consolidation {
  const { group, capacity } = around;
  const { record, now } = group;
  const { swap } = record;
  const isSwapOver =
    swap && (!swap.pools.some((it) => capacity.isNodeComing(it)) || effects.awaitTime(swap.since + PATIENCE));
  if (!isSwapOver && last && !effects.awaitTime(last.at + SURVEY_EVERY)) return { ...NOTHING, survey: last, marks: [] };

  const nodes = group.pools.flatMap((pool) =>
    pool.nodes.flatMap((node) => (isLeaving(pool, node) ? [] : { pool, node })),
  );
  const stays = new Map<Node, Stay>();
  const candidates = inOrder(
    nodes.flatMap((it) => {
      const found = candidateOf(around, it, awaited);
      if ("kind" in found) stays.set(it.node, found);
      return "kind" in found ? [] : found;
    }),
  );
  const savings = new Savings(around);
  const isSwapped = ({ node }: PoolNode) => swap?.nodes.includes(node.providerId ?? "") ?? false;
  if (isSwapOver) return { ...finishSwap(group, savings, candidates.filter(isSwapped), swap.nodes.length), marks: [] };

  // While pods are moving, the room that they will take cannot be seen yet.
  const isMoving = swap !== undefined || given.isMoving || isDraining(group);
  const isSpare = ({ pods }: Candidate) => !pods.length && !swap;
  const tried = chosenFrom(isMoving ? candidates.filter(isSpare) : candidates, now);
  const mayBuy = !isMoving && effects.awaitTime(pausedUntil(record.failedSwaps, PAUSE_AFTER_FAILED_SWAP));
  const wanted = savings.plan(tried, { mayBuy });
  const plan = duePartOf(group, effects, wanted, tried, (due) => savings.plan(due, { mayBuy }));
  for (const it of candidates) stays.set(it.node, { kind: isSwapped(it) ? "swapping" : "turn" });
  for (const [node, stay] of wanted.stays) stays.set(node, stay);
  for (const { node } of wanted.going)
    if (dueAt(group, node) > now) stays.set(node, { kind: "delay", until: dueAt(group, node) });

  const marks = nodes.flatMap(({ pool, node }) => {
    const { kind } = stays.get(node) ?? {};
    const isUndecided = kind === "turn" || kind === "swapping";
    const couldGo = !whyNotRemovable(pool, node) && (kind === "delay" || isUnderused(group, node));
    if (markedAt(node)) return couldGo || isUndecided ? [] : { node, since: null };
    return couldGo ? { node, since: new Date(now).toISOString() } : [];
  });
  if (plan.offers.length) {
    const pools = [...new Set(plan.offers.map(({ kind }) => kind.pool))];
    record.swap = { nodes: plan.going.flatMap(({ node }) => node.providerId ?? []), pools, since: now };
  }
  for (const { node } of plan.going) {
    if (plan.offers.length) stays.set(node, { kind: "swapping" });
    else stays.delete(node);
  }
  return { ...plan, marks, survey: { at: now, stays: new Map([...stays].map(([node, stay]) => [node.name, stay])) } };
}
