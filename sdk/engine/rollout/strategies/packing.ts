/** Old nodes that can go ahead of their turn, because the other nodes have room for their pods. */
import type { ReconcileContext } from "../../context.js";
import { countsTowardFloor } from "../../disruption/floor.js";
import type { Node, Pod } from "../../model/cluster.js";
import { countOf, isUsable, type PoolMember } from "../../model/pool-member.js";
import type { Cause } from "../../model/pool-record.js";
import { isGuarded } from "../../nodes/hooks.js";
import { futureNode } from "../../scheduling/future-node.js";
import { mayPark } from "../../termination/parking.js";
import { isWitness } from "../canary.js";
import { quickestFirst } from "./quickest-first.js";
import { livePodsOn, newNodesAmong, spareRoom } from "./spare-room.js";
import { isBlocked, type Step } from "./strategy.js";

/** How many of the zone's usable nodes can go while it keeps its headroom. */
function countSpareNodes(context: ReconcileContext, zone: string): number {
  const { auto, headroom } = context.settings.upgradeSettings;
  const usable = context.inZone(zone).filter(isUsable);
  const pods = context.inZone(zone).map((member) => livePodsOn(context, member));
  const spare = ["cpu", "memory"].map((name) => {
    const each = usable.reduce((sum, { node }) => sum + (node?.allocatable[name] ?? 0), 0) / usable.length;
    const requested = pods.flat().reduce((sum, pod) => sum + (pod.placement.requests[name] ?? 0), 0);
    return usable.length - requested / each - (auto ? headroom : 0) * (context.record.sizes[zone] ?? 0);
  });
  return Math.floor(Math.min(...spare));
}

/**
 * Takes room for the pods of one old node after another. Pods that may be parked fill the new nodes, and then the old
 * ones from the end of `line`. The others need a new node, which may be one of those that are `coming`.
 */
function roomFor(context: ReconcileContext, zone: string, line: PoolMember[], coming: Node[] = []) {
  const fresh = newNodesAmong(context, context.inZone(zone).filter(isUsable));
  const old = line.flatMap((member) => (isUsable(member) && member.node) || []).reverse();
  const room = spareRoom(context, zone, line.slice(0, context.settings.upgradeSettings.maxParallel), [
    ...fresh,
    ...old,
  ]);
  for (const node of coming) room?.add(node);
  const [going, hosts] = [new Set<Node | undefined>(), new Set<Node | undefined>()];
  function park(pod: Pod) {
    const host = room?.place(pod, [...fresh, ...old.filter((node) => !going.has(node))]);
    return host !== undefined && hosts.add(host);
  }
  const takeNew = (member: PoolMember) =>
    livePodsOn(context, member).every((pod) => mayPark(context, pod) || room?.take(pod, [...fresh, ...coming]));
  return {
    /** The nodes that have been given a pod, and so cannot go themselves. */
    hosts,
    takeNew,
    take(member: PoolMember) {
      going.add(member.node);
      return takeNew(member) && livePodsOn(context, member).every((pod) => !mayPark(context, pod) || park(pod));
    },
  };
}

/** The head of the line, as far as there is room for all of its pods and the zone keeps its headroom. */
export function packable(step: Step, zone: string, awaiting: PoolMember[], cause: Cause): PoolMember[] {
  const { context } = step;
  const { record, settings } = context;
  // A node that was drained early can still be given back.
  const counts = (member: PoolMember) =>
    countsTowardFloor(context, member, cause) || (member.termination?.early && !record.rollout?.verified);
  const surplus = Math.max(0, countOf(context.inZone(zone), counts) - (record.sizes[zone] ?? 0));
  const spare = record.rollout?.verified ? countSpareNodes(context, zone) : 0;
  const line = quickestFirst(step, awaiting, Math.min(spare, settings.upgradeSettings.maxParallel));
  let room: ReturnType<typeof roomFor> | undefined;

  const going: PoolMember[] = [];
  for (const member of line.slice(0, settings.upgradeSettings.maxParallel)) {
    const taken = [...going, member];
    const isWithinSurplus = !isUsable(member) || countOf(taken, counts) <= surplus;
    if (!isWithinSurplus && countOf(taken, isUsable) > spare) break;
    room ??= roomFor(context, zone, line);
    const fits = !room.hosts.has(member.node) && room.take(member);
    if (!isWithinSurplus && !fits) break;
    going.push(member);
  }
  return going;
}

/**
 * The nodes to drain while the first new machines boot, so that they can be deleted the moment that the canary has
 * passed. The first `surge` nodes with pods are left alone: theirs are the pods that will try the new revision.
 */
export function drainableEarly({ context, rollout }: Step, zone: string, line: PoolMember[], surge: number) {
  const witnesses = line
    .values()
    .filter((member) => isWitness(context, rollout, member))
    .take(surge)
    .toArray();
  const rest = line.filter((member) => !witnesses.includes(member));
  const isPlain = (member: PoolMember) =>
    isUsable(member) && member.node && !isGuarded(context, member.node) && !isBlocked(context, member);
  const spare = Math.min(countSpareNodes(context, zone), context.settings.upgradeSettings.maxParallel - surge);
  const coming = witnesses.flatMap((_, index) => futureNode(context, zone, `new node ${index}`) ?? []);
  const room = roomFor(context, zone, [...rest, ...witnesses], coming);
  if (!witnesses.length || !witnesses.every(room.takeNew)) return [];

  const going: PoolMember[] = [];
  for (const member of rest) {
    if (going.length >= spare || room.hosts.has(member.node)) break;
    if (!isPlain(member) || !livePodsOn(context, member).some((pod) => mayPark(context, pod))) continue;
    if (!room.take(member)) break;
    going.push(member);
  }
  return going;
}
