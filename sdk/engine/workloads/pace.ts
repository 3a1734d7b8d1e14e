/** How many pods a workload with no PodDisruptionBudget can spare at once. */
import { SECOND } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import type { Account } from "./accounts.js";
import { countOf } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import { isLive, isServing, isStarting } from "./pods.js";
import type { Pod } from "../model/cluster.js";

/** Time enough for another pool's eviction to be made, and to show in our view. */
const OTHERS_SEEN_WITHIN = 2 * SECOND;
/** A pod that runs and is not ready may be a standby, which never will be. It gets this long to show which it is. */
const LEAST_START = 15 * SECOND;

/**
 * No budget stops two pools from each evicting a pod on the strength of the other's. So where both are draining, the
 * pool whose name sorts first goes first, and a new drain waits until it can see what the other pools did before it.
 */
function outlasts(context: ReconcileContext, survivor: Pod, pod: Pod): boolean {
  const { pool, peers } = context.observed;
  const node = context.view.nodes.get(survivor.node ?? "");
  if ((node?.labels[Label.pool] ?? pool) === pool) return true;
  const settled = context.awaitDuration(`beside other pools ${pod.node}`, OTHERS_SEEN_WITHIN);
  return settled && !peers.some((peer) => peer.name < pool && peer.retiring.has(node?.providerId));
}

/** Pods that are not ready yet and that there is reason to wait for, whoever caused them to start. */
export function countStarting(context: ReconcileContext, { pods, absent, state }: Account): number {
  const { readyTimeout } = context.settings.health;
  const startTimes = state === "moved" ? [] : pods.flatMap((pod) => pod.startedIn ?? []);
  const usualStart = Math.max(LEAST_START, startTimes.length ? 1.5 * Math.min(...startTimes) : 0);
  const awaitStart = (pod: Pod) =>
    context.awaitTime(pod.createdAt + Math.min(readyTimeout, pod.phase === "Pending" ? Infinity : usualStart));
  const stays = (pod: Pod) => isLive(pod) && !context.accounts.leaving.has(pod.uid);
  const starting = countOf(
    pods,
    (pod) =>
      isStarting(pod) && stays(pod) && !pod.unschedulable && !pod.crashLooping && !pod.problem && !awaitStart(pod),
  );
  return starting + Math.min(absent, pods.length - countOf(pods, stays));
}

/** `spare` counts the given ready pod among those that may go, and `expected` is what the workload has when whole. */
export function paceOf(context: ReconcileContext, account: Account, pod: Pod): { spare: number; expected: number } {
  const { pods, wanted, ready, readyAtStart, mostReady, hasBacklog, maxUnavailable } = account;
  const starting = countStarting(context, account);
  // A workload with a backlog grows into the room of a surge node, and cannot keep that room.
  const expected = Math.min(wanted, hasBacklog ? readyAtStart : Math.max(mostReady, ready + starting));
  const staying = countOf(
    pods,
    (it) => isServing(it) && !context.accounts.leaving.has(it.uid) && outlasts(context, it, pod),
  );
  const keepsOne = expected > 1 || (wanted > 0 && starting > 0);
  return { spare: staying - Math.max(expected - maxUnavailable, keepsOne ? 1 : 0), expected };
}
