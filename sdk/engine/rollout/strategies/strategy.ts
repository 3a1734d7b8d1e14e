import type { DisruptionRequest } from "../../disruption/budget.js";
import { blockersOn, unreadyPredecessorOf } from "../../termination/blockers.js";
import type { Evictions } from "../../termination/evictions.js";
import { type DesiredNodeState, managedMetadataOf } from "../../nodes/metadata.js";
import { countOf, isUsable, type PoolMember } from "../../model/pool-member.js";
import type { ReconcileContext } from "../../context.js";
import { livePodsToDrain } from "../../workloads/pod-classes.js";
import { isSkipped, type Rollout } from "../../model/pool-record.js";
import type { Sizes } from "../../provisioning/desired-size.js";
import { scaleDownOrder } from "../../disruption/scale-down-order.js";
import type { Pod } from "../../model/cluster.js";

export interface Step {
  context: ReconcileContext;
  rollout: Rollout;
  sizes: Sizes;
  /** A gate has seen trouble that may yet pass, so nothing new should start. */
  troubled: boolean;
}

/** What a strategy wants of the disruption budget and of the nodes, for now. */
export interface Plan {
  propose(zone: string): DisruptionRequest;
  nodeStateOf(member: PoolMember): DesiredNodeState;
  /** Gets what the drains have left of the budgets. */
  afterDrains?(evictions: Evictions): void;
}

/** Moves the rollout through its phases. It ends by itself when no outdated machine is left. */
export type Strategy = (step: Step) => Plan;

export const outdatedIn = (context: ReconcileContext, zone?: string) =>
  context.members.filter(
    (member) => member.zone === (zone ?? member.zone) && member.machine && context.isOutdated(member),
  );

/** One that is still on its way in is withdrawn, not replaced. */
export const countOutdated = (context: ReconcileContext) =>
  countOf(outdatedIn(context), (member) => !member.launch?.request);

/** The outdated members whose turn is still to come. */
export const awaitingIn = (context: ReconcileContext, rollout: Rollout, zone?: string) =>
  outdatedIn(context, zone).filter((member) => !member.termination && !isSkipped(rollout, member));

/** Lower places go first. What a superseded revision has left goes before the last healthy one. */
export function placeInLine(rollout: Rollout, member: PoolMember) {
  if (!isUsable(member)) return 0;
  // It has left the load balancers for this turn.
  if (member.node && managedMetadataOf(member.node).excludedAt !== undefined) return 1;
  return member.revision === rollout.from ? 3 : 2;
}

export function isBlocked(context: ReconcileContext, member: PoolMember): boolean {
  // Moving the unready pod first may well mend it.
  const awaitsOtherNode = (pod: Pod) => (unreadyPredecessorOf(context, pod)?.node ?? pod.node) !== pod.node;
  return (
    isUsable(member) &&
    (blockersOn(context, member.node).length > 0 || livePodsToDrain(context, member.node).some(awaitsOtherNode))
  );
}

/** Nodes that serve least go first, and those that look undrainable last. */
export function replacementOrder({ context, rollout }: Step, members: PoolMember[]): PoolMember[] {
  const ranked = scaleDownOrder(members.filter((it) => !it.termination && !isSkipped(rollout, it)))
    .map(({ member }) => ({ member, place: placeInLine(rollout, member) }))
    .sort((a, b) => a.place - b.place)
    .map(({ member }) => member);
  // Only the head of the line matters now, and judging every pod of a large pool is slow.
  const head = ranked.findIndex((member) => !isBlocked(context, member));
  return head > 0 ? [...ranked.slice(head), ...ranked.slice(0, head)] : ranked;
}
