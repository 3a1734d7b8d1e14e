/** Two uses for free room on the new nodes: pods move there ahead of their drain, and old nodes go ahead of their turn. */
import { Destinations } from "../../scheduling/destinations.js";
import { type Evictions, lackingSuccessors } from "../../termination/evictions.js";
import { tolerates } from "../../scheduling/fit.js";
import { isShunned, OUTDATED } from "../../nodes/metadata.js";
import { countOf, isUsable, type Member } from "../../model/pool-member.js";
import type { Pass } from "../../context.js";
import { isReplica, livePodsToDrain } from "../../workloads/pod-classes.js";
import type { Budget, Pod } from "../../model/cluster.js";
import type { Cause } from "../../model/pool-record.js";
import { countsTowardFloor } from "../../disruption/floor.js";
import { blockerOf } from "../../termination/blockers.js";

/** Nodes further down the line are left alone, which bounds the work of one decision. */
const LOOK_AHEAD = 20;

const livePodsOn = (pass: Pass, { node }: Member) => livePodsToDrain(pass, node);

/**
 * The room that the zone's new nodes have left once its drains are served. Undefined if they cannot even serve those.
 * Room in other zones does not count, as pods that took it would leave their workloads in fewer zones.
 */
function spareRoom(pass: Pass, zone: string, next: Member[]): Destinations | undefined {
  const members = pass.inZone(zone);
  const nodes = members.flatMap((it) => (isUsable(it) && !pass.isOutdated(it) && it.node) || []);
  // The youngest are the emptiest, so most searches end at once.
  const room = new Destinations(
    pass.view,
    nodes.sort((a, b) => b.createdAt - a.createdAt),
  );
  const retiring = members.filter((member) => member.retirement);
  const left = lackingSuccessors(
    pass,
    [...new Set([...retiring, ...next])].map(({ node }) => node),
  );
  const displaced = [...left, ...retiring.flatMap((member) => livePodsOn(pass, member))];
  return displaced.every((pod) => room.take(pod)) ? room : undefined;
}

/**
 * Pods that are on their way come first. The rest follow by the rounds that their budget still needs among these pods,
 * which shortens the longest drain, and then node by node, which leaves whole nodes with no drain at all.
 */
function longestChainFirst({ view }: Pass, evictions: Evictions, pods: Pod[]) {
  const behind = new Map<Budget, number>();
  const chainFrom = (pod: Pod, budget: Budget) => {
    if (evictions.isLeaving(pod)) return pods.length + 1;
    const count = (behind.get(budget) ?? 0) + 1;
    behind.set(budget, count);
    return Math.ceil(count / Math.max(1, budget.expected - budget.desired));
  };
  return pods
    .toReversed()
    .flatMap((pod) => view.budgetsOf(pod).map((budget) => ({ pod, budget, chain: chainFrom(pod, budget) })))
    .reverse()
    .sort((a, b) => b.chain - a.chain);
}

/** Only a budget says that a pod may move at any time, and only a pod that shuns old nodes is sure to move once. */
function mayMoveAhead(pass: Pass, pod: Pod) {
  const fussy = pod.critical || pod.safeToEvict === false || tolerates(pod.placement.tolerations, OUTDATED);
  return pod.ready && isReplica(pass, pod) && !fussy && !blockerOf(pass, pod);
}

/** While machines boot, budgets would stand idle. This spends them on the nodes that are next in `line`. */
export function moveAhead(pass: Pass, evictions: Evictions, line: Member[], window: number) {
  const old = pass.members.filter((member) => isUsable(member) && pass.isOutdated(member));
  if (!pass.members.some((member) => member.launch) || !old.every(({ node }) => node && isShunned(node))) return;
  const next = line.filter(isUsable).slice(0, Math.max(LOOK_AHEAD, window));
  const zone = next[0]?.zone ?? "";
  let room: Destinations | undefined;
  for (let first = 0; first < next.length; first += window) {
    const pods = next.slice(first, first + window).flatMap((member) => livePodsOn(pass, member));
    for (const { pod, budget } of longestChainFirst(pass, evictions, pods)) {
      if (!evictions.isLeaving(pod) && !mayMoveAhead(pass, pod)) continue;
      // Room is held for a pod whose budget is shut for now, so that later nodes' pods do not take it.
      if (!(room ??= spareRoom(pass, zone, next))?.take(pod)) return;
      if (evictions.allowedBy(budget) > 0) evictions.request(pod, { cause: "upgrade", zone });
    }
  }
}

/** The head of `line`, as far as the new nodes have room for all of its pods and the zone keeps its headroom. */
export function packable(pass: Pass, zone: string, line: Member[], cause: Cause): Member[] {
  const { headroom, maxParallel } = pass.settings.upgradeSettings;
  const usable = pass.inZone(zone).filter(isUsable);
  const counts = (member: Member) => countsTowardFloor(pass, member, cause);
  const surplus = Math.max(0, countOf(pass.inZone(zone), counts) - (pass.record.sizes[zone] ?? 0));
  const room = spareRoom(pass, zone, line.slice(0, maxParallel));
  const pods = pass.inZone(zone).flatMap((member) => livePodsOn(pass, member));
  const keepsHeadroom = (going: number) =>
    ["cpu", "memory"].every((name) => {
      const each = usable.reduce((sum, { node }) => sum + (node?.allocatable[name] ?? 0), 0) / usable.length;
      const requested = pods.reduce((sum, pod) => sum + (pod.placement.requests[name] ?? 0), 0);
      return (usable.length - going) * each - requested >= headroom * (pass.record.sizes[zone] ?? 0) * each;
    });

  const going: Member[] = [];
  for (const member of line.slice(0, maxParallel)) {
    const fits = livePodsOn(pass, member).every((pod) => room?.take(pod));
    const taken = [...going, member];
    const isWithinSurplus = !isUsable(member) || countOf(taken, counts) <= surplus;
    if (!isWithinSurplus && !(fits && keepsHeadroom(countOf(taken, isUsable)))) break;
    going.push(member);
  }
  return going;
}
