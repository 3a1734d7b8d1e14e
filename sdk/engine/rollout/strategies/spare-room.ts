/** Moves pods into the free room of the new nodes, ahead of their own node's drain. */
import { Destinations } from "../../scheduling/destinations.js";
import type { Evictions } from "../../termination/evictions.js";
import { lackingSuccessors } from "../../workloads/shortfalls.js";
import { tolerates } from "../../scheduling/fit.js";
import { isGuarded } from "../../nodes/hooks.js";
import { hasOutdatedTaint, OUTDATED } from "../../nodes/metadata.js";
import { isUsable, type PoolMember } from "../../model/pool-member.js";
import type { ReconcileContext } from "../../context.js";
import { isReplica, livePodsToDrain } from "../../workloads/pod-classes.js";
import type { Node, Pdb, Pod } from "../../model/cluster.js";
import { blockerOf, disruptionsAtOnce } from "../../termination/blockers.js";
import { surgeAllowance } from "../../termination/surge-allowance.js";

/** Nodes further down the line are left alone, which bounds the work of one decision. */
const LOOK_AHEAD = 20;

export const livePodsOn = (context: ReconcileContext, { node }: PoolMember) => livePodsToDrain(context, node);

/** The youngest come first. They are the emptiest, so most searches end at once. */
export const newNodesAmong = (context: ReconcileContext, members: PoolMember[]) =>
  members.flatMap((it) => (!context.isOutdated(it) && it.node) || []).sort((a, b) => b.createdAt - a.createdAt);

/**
 * The room that these nodes have left once the zone's drains are served. Undefined if they cannot even serve those.
 * Room in other zones does not count, as pods that took it would leave their workloads in fewer zones.
 */
export function spareRoom(context: ReconcileContext, zone: string, next: PoolMember[], nodes: Node[]) {
  const members = context.inZone(zone);
  const room = new Destinations(context.view, nodes);
  const retiring = members.filter((member) => member.termination);
  const left = lackingSuccessors(
    context,
    [...new Set([...retiring, ...next])].map(({ node }) => node),
  );
  const displaced = [...left, ...retiring.flatMap((member) => livePodsOn(context, member))];
  return displaced.every((pod) => room.take(pod)) ? room : undefined;
}

/**
 * Pods that are on their way come first. The rest follow by the rounds that their budget still needs among these pods,
 * which shortens the longest drain, and then node by node, which leaves whole nodes with no drain at all.
 */
function longestChainFirst({ view }: ReconcileContext, evictions: Evictions, pods: Pod[]) {
  const behind = new Map<Pdb, number>();
  const chainFrom = (pod: Pod, pdb: Pdb) => {
    if (evictions.isLeaving(pod)) return pods.length + 1;
    const count = (behind.get(pdb) ?? 0) + 1;
    behind.set(pdb, count);
    return Math.ceil(count / disruptionsAtOnce(pdb));
  };
  return pods
    .toReversed()
    .flatMap((pod) => view.pdbsOf(pod).map((pdb) => ({ pod, budget: pdb, chain: chainFrom(pod, pdb) })))
    .reverse()
    .sort((a, b) => b.chain - a.chain);
}

/** Only a budget says that a pod may move at any time, and only a pod that shuns old nodes is sure to move once. */
function mayMoveAhead(context: ReconcileContext, pod: Pod) {
  const fussy = pod.critical || pod.safeToEvict === false || tolerates(pod.placement.tolerations, OUTDATED);
  // A pod is released for its successor only in its node's drain.
  if (surgeAllowance(context, pod)) return false;
  return pod.ready && isReplica(context, pod) && !fussy && !blockerOf(context, pod);
}

/** While machines boot, budgets would stand idle. This spends them on the nodes that are next in `line`. */
export function moveAhead(context: ReconcileContext, evictions: Evictions, line: PoolMember[], window: number) {
  const old = context.members.filter((member) => isUsable(member) && context.isOutdated(member));
  if (!context.members.some((member) => member.launch) || !old.every(({ node }) => node && hasOutdatedTaint(node)))
    return;
  const next = line
    .filter((it) => isUsable(it) && it.node && !isGuarded(context, it.node))
    .slice(0, Math.max(LOOK_AHEAD, window));
  const zone = next[0]?.zone ?? "";
  const open = context.inZone(zone).filter((it) => isUsable(it) || context.takesPodsEarly(it));
  let room: Destinations | undefined;
  for (let first = 0; first < next.length; first += window) {
    const pods = next.slice(first, first + window).flatMap((member) => livePodsOn(context, member));
    for (const { pod, budget: pdb } of longestChainFirst(context, evictions, pods)) {
      if (!evictions.isLeaving(pod) && !mayMoveAhead(context, pod)) continue;
      // Room is held for a pod whose budget is shut for now, so that later nodes' pods do not take it.
      if (!(room ??= spareRoom(context, zone, next, newNodesAmong(context, open)))?.take(pod)) return;
      if (evictions.allowedBy(pdb) > 0) evictions.request(pod, { cause: "upgrade", zone });
    }
  }
}
