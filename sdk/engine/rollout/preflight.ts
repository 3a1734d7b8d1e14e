/** What is checked before a rollout buys its first machine, and before a pool is deleted. */
import { SECOND } from "../../spec/duration.js";
import { BLOCKED_FOR, blockersOn } from "../termination/blockers.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { awaitPredecessors } from "./order.js";
import { checkBeforeStart } from "./health-checks.js";
import { countOf, isUsable, type PoolMember, nodeOrAbsent } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import { livePodsToDrain } from "../workloads/pod-classes.js";
import type { DrainHold } from "../model/reasons.js";
import { type Rollout, skip, type StrategyName } from "../model/pool-record.js";
import { measureFromPresentSize, type Sizes, startGreenEmpty } from "../provisioning/desired-size.js";
import { type Stranded, strandedBy } from "../scheduling/stranding.js";
import { hasBegun, rulesOf } from "./strategies/rules.js";
import { awaitingIn, countOutdated, outdatedIn } from "./strategies/strategy.js";
import { awaitWindow } from "../disruption/maintenance-windows.js";

/** Pulumi starts the deletions of one `destroy` together, and each takes about this long to show in the cluster. */
const DELETIONS_SEEN_WITHIN = 3 * SECOND;

const MEASURE_EVERY = 30 * SECOND;

/** New machines can come only from one named reservation. */
export const isReserved = (context: ReconcileContext) =>
  !context.observed.sealed.fallback.length &&
  context.template(context.record.target)?.nodeConfig.reservationAffinity?.consumeReservationType ===
    "SPECIFIC_RESERVATION";

/** Asks the cloud whether the zone has room for more machines. If it cannot say, the launches themselves will tell. */
export function checkRoom(context: ReconcileContext, zone: string, needed: number, strategy: StrategyName | "recycle") {
  const template = context.template(context.record.target);
  if (!template || context.trackOutcome("measureHeadroom", zone)?.state === "failed") return "enough";
  const measured = context.perform(zone, { kind: "measureHeadroom", zone, template }, MEASURE_EVERY);
  if (!measured) return "measuring";
  if (!measured.result || measured.result.count >= needed) return "enough";
  context.wait({ kind: "headroom", zone, needed, strategy, ...measured.result }, "stuck");
  return "short";
}

/** True once the cloud has the room that the strategy needs. Fallback rules may find room where `nodeConfig` has none. */
function awaitRoom(context: ReconcileContext, rollout: Rollout, sizes: Sizes): boolean {
  const { needsRoomFor } = rulesOf(rollout);
  const reserved = isReserved(context);
  const needsOne = needsRoomFor === "one reserved machine" && reserved && context.settings.upgradeSettings.maxSurge > 0;
  if (context.observed.sealed.fallback.length || (needsRoomFor !== "all of green" && !needsOne)) return true;

  const missingIn = (zone: string) =>
    (sizes[zone] ?? 0) - countOf(context.inZone(zone), (it) => !context.isOutdated(it));
  const zones = context.settings.nodeLocations.filter((zone) => missingIn(zone) > 0);
  const missingInAll = zones.reduce((sum, zone) => sum + missingIn(zone), 0);
  // A reservation belongs to one zone, and quota to the whole region.
  const neededIn = (zone: string) => (reserved ? missingIn(zone) : missingInAll);
  const answers = zones.map((zone) => checkRoom(context, zone, needsOne ? 1 : neededIn(zone), rollout.strategy));
  return answers.every((answer) => answer === "enough");
}

/** Earlier work has left the pod's workload short, and taking another of its pods may well end the same way. */
function unrecoveredOn(context: ReconcileContext, { node }: PoolMember): DrainHold[] {
  if (!context.accounts.ledger.size) return [];
  return livePodsToDrain(context, node).flatMap((pod): DrainHold[] => {
    const workload = workloadOf(pod) ?? "";
    if (!pod.ready || context.accounts.ledger.get(workload)?.state !== "carried") return [];
    const { ready, required: expected } = context.accounts.of(workload);
    return ready < expected ? [{ kind: "unrecovered", pod: idOf(pod), workload, ready, expected }] : [];
  });
}

const blockersOf = (context: ReconcileContext, member: PoolMember) => [
  ...blockersOn(context, nodeOrAbsent(member)),
  ...unrecoveredOn(context, member),
];

const blockersAmong = (context: ReconcileContext, members: PoolMember[]): Stranded[] =>
  members.flatMap((member) => blockersOf(context, member).map((hold) => ({ member, hold })));

/** Does for these blockers what `drain.onTimeout` would do later. False if the rollout must wait. */
function passBlockers(context: ReconcileContext, rollout: Rollout, blockers: Stranded[]): boolean {
  const { onTimeout } = context.drain;
  if (!blockers.length || onTimeout === "force") return true;
  if (onTimeout === "pause") {
    context.wait({ kind: "blocked", holds: blockers.map(({ hold }) => hold) }, "stuck");
    return false;
  }
  for (const member of new Set(blockers.map((it) => it.member))) {
    const holds = blockers.flatMap((it) => (it.member === member ? it.hold : []));
    skip(rollout, member.name, { kind: "blocked", holds: holds.slice(0, 3) });
  }
  return true;
}

/** Reports or skips the nodes that a surge has left in the zone, if none of them can be drained. True if so. */
export function stopAtBlockers(context: ReconcileContext, rollout: Rollout, zone: string): boolean {
  const left = awaitingIn(context, rollout, zone);
  if (context.settings.drain.onTimeout === "force" || !left.length) return false;
  if (!left.every((member) => isUsable(member) && blockersOf(context, member).length)) return false;
  const blockers = blockersAmong(context, left);
  if (!context.awaitDuration(`blocked ${zone}`, BLOCKED_FOR))
    context.wait({ kind: "blocked", holds: blockers.map((it) => it.hold) });
  else if (passBlockers(context, rollout, blockers)) context.wakeSoon();
  return true;
}

/** True once the rollout may buy its first machine. */
export function runPreflight(context: ReconcileContext, rollout: Rollout, sizes: Sizes): boolean {
  if (hasBegun(rollout)) return true;
  if (context.record.halt || !awaitPredecessors(context) || !awaitWindow(context)) return false;
  const going = awaitingIn(context, rollout);
  const blockers = blockersAmong(context, outdatedIn(context));
  const stopping = rulesOf(rollout).blockersStopStart ? blockers.filter(({ member }) => going.includes(member)) : [];
  const stranded = strandedBy(context, { going, sizes });
  if (!passBlockers(context, rollout, [...stopping, ...stranded])) return false;
  if (!awaitRoom(context, rollout, sizes) || !checkBeforeStart(context, rollout)) return false;

  const holds = [...blockers, ...stranded].map(({ hold }) => hold);
  if (holds.length) context.emit({ kind: "foreseen", holds });
  if (rulesOf(rollout).boughtBy === "autoscaler") startGreenEmpty(context);
  else measureFromPresentSize(context, rollout);
  Object.assign(rollout, { begun: true, startedAt: context.now, total: countOutdated(context) });
  return true;
}

/** True once the deletion may start. With pods that have nowhere to go, it would take their apps down and then hang. */
export function checkDeletion(context: ReconcileContext): boolean {
  const { members, observed } = context;
  if (context.spec.deleting === "teardown" || context.drain.onTimeout === "force") return true;
  const holdsWithout = (closedPools: string[]) =>
    strandedBy(context, { going: members, closedPools }).map((it) => it.hold);
  // Two pools that are deleted together must not each count on the other's nodes. One that has been refused drops its
  // request, so it stays closed for as long as this one is considered.
  const closed = observed.peers.filter((peer) => context.latch(`deleting ${peer.name}`, peer.deleting));
  const needsPeers = observed.peers.length > 0 && holdsWithout(observed.peers.map((peer) => peer.name)).length > 0;
  if (needsPeers && !context.awaitDuration("deleting", DELETIONS_SEEN_WITHIN)) {
    context.unfinished = true;
    return false;
  }
  const blockers = members.flatMap((member) => blockersOn(context, nodeOrAbsent(member)));
  const holds = [...blockers, ...holdsWithout(closed.map((peer) => peer.name))];
  if (holds.length) context.wait({ kind: "blocked", holds, deleting: true }, "stuck");
  return !holds.length;
}
