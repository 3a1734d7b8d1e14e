/** Two uses for free room on the new nodes: pods move there ahead of their drain, and old nodes go ahead of their turn. */
import { blockerOf } from "../blockers.js";
import { workloadOf } from "../cluster-view.js";
import { Destinations } from "../destinations.js";
import type { Evictions } from "../evictions.js";
import { tolerates } from "../fit.js";
import { isShunned, OUTDATED } from "../marks.js";
import { countOf, isUsable, type Member } from "../members.js";
import type { Pass } from "../pass.js";
import { isBatch, isLive, isTerminating, tenantsOf } from "../pods.js";
import type { Budget, Pod } from "../world.js";

/** Nodes further down the line are left alone, which bounds the work of one decision. */
const LOOK_AHEAD = 20;

const livePodsOn = ({ view }: Pass, { node }: Member) => tenantsOf(view, node).filter(isLive);

/** It is on its way out, and its controller has yet to make the pod that will need a place. */
const awaitsSuccessor = ({ view }: Pass, pod: Pod) =>
  isTerminating(pod) &&
  view
    .budgetsOf(pod)
    .some(({ expected }) => countOf(view.pods.by("workload", workloadOf(pod) ?? ""), isLive) < expected);

/** The room that the new nodes have left once the drains under way are served. Undefined if they cannot even serve those. */
function spareRoom(pass: Pass, next: Member[]): Destinations | undefined {
  const nodes = pass.members.flatMap((it) => (isUsable(it) && !pass.isOutdated(it) && it.node) || []);
  // The youngest are the emptiest, so most searches end at once.
  const room = new Destinations(
    pass.view,
    nodes.sort((a, b) => b.createdAt - a.createdAt),
  );
  const retiring = pass.members.filter((member) => member.retirement);
  const left = [...new Set([...retiring, ...next])].flatMap(({ node }) =>
    tenantsOf(pass.view, node).filter((pod) => awaitsSuccessor(pass, pod)),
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
function mayMoveAhead({ view, settings }: Pass, pod: Pod) {
  const fussy =
    pod.critical || isBatch(pod) || pod.safeToEvict === false || tolerates(pod.placement.tolerations, OUTDATED);
  return pod.ready && !fussy && !blockerOf(view, settings.drain, pod);
}

/** While machines boot, budgets would stand idle. This spends them on the nodes that are next in `line`. */
export function moveAhead(pass: Pass, evictions: Evictions, line: Member[], window: number) {
  const old = pass.members.filter((member) => isUsable(member) && pass.isOutdated(member));
  if (!pass.members.some((member) => member.launch) || !old.every(({ node }) => node && isShunned(node))) return;
  const next = line.filter(isUsable).slice(0, Math.max(LOOK_AHEAD, window));
  let room: Destinations | undefined;
  for (let first = 0; first < next.length; first += window) {
    const pods = next.slice(first, first + window).flatMap((member) => livePodsOn(pass, member));
    for (const { pod, budget } of longestChainFirst(pass, evictions, pods)) {
      if (!evictions.isLeaving(pod) && !mayMoveAhead(pass, pod)) continue;
      // Room is held for a pod whose budget is shut for now, so that later nodes' pods do not take it.
      if (!(room ??= spareRoom(pass, next))?.take(pod)) return;
      if (evictions.isOpen(budget) && !evictions.isLeaving(pod)) evictions.evict(pod);
    }
  }
}

/** The head of `line`, as far as the new nodes have room for all of its pods and the zone keeps its headroom. */
export function packable(pass: Pass, zone: string, line: Member[]): Member[] {
  const { headroom, maxParallel } = pass.settings.upgradeSettings;
  const usable = pass.inZone(zone).filter(isUsable);
  const surplus = Math.max(0, usable.length - (pass.record.sizes[zone] ?? 0));
  const room = spareRoom(pass, line.slice(0, maxParallel));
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
    const count = countOf([...going, member], isUsable);
    if (count > surplus && !(fits && keepsHeadroom(count))) break;
    going.push(member);
  }
  return going;
}
