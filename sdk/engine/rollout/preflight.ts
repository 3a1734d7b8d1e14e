/** What is checked before a rollout buys its first machine, and before a pool is deleted. */
import { SECOND } from "../../spec/duration.js";
import { BLOCKED_FOR, blockersOn } from "../termination/blockers.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { checkBeforeStart } from "./health-checks.js";
import { countOf, isUsable, type Member, nodeOrAbsent } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import { livePodsToDrain } from "../workloads/pod-classes.js";
import type { Hold } from "../model/reasons.js";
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
export const isReserved = (pass: Pass) =>
  !pass.seen.sealed.fallback.length &&
  pass.template(pass.record.target)?.nodeConfig.reservationAffinity?.consumeReservationType === "SPECIFIC_RESERVATION";

/** Asks the cloud whether the zone has room for more machines. If it cannot say, the launches themselves will tell. */
export function checkRoom(pass: Pass, zone: string, needed: number, strategy: StrategyName | "recycle") {
  const template = pass.template(pass.record.target);
  if (!template || pass.outcome("measureHeadroom", zone)?.state === "failed") return "enough";
  const measured = pass.perform(zone, { kind: "measureHeadroom", zone, template }, MEASURE_EVERY);
  if (!measured) return "measuring";
  if (!measured.result || measured.result.count >= needed) return "enough";
  pass.wait({ kind: "headroom", zone, needed, strategy, ...measured.result }, "stuck");
  return "short";
}

/** True once the cloud has the room that the strategy needs. Fallback rules may find room where `nodeConfig` has none. */
function awaitRoom(pass: Pass, rollout: Rollout, sizes: Sizes): boolean {
  const { needsRoomFor } = rulesOf(rollout);
  const reserved = isReserved(pass);
  const needsOne = needsRoomFor === "one reserved machine" && reserved && pass.settings.upgradeSettings.maxSurge > 0;
  if (pass.seen.sealed.fallback.length || (needsRoomFor !== "all of green" && !needsOne)) return true;

  const missingIn = (zone: string) => (sizes[zone] ?? 0) - countOf(pass.inZone(zone), (it) => !pass.isOutdated(it));
  const zones = pass.settings.nodeLocations.filter((zone) => missingIn(zone) > 0);
  const missingInAll = zones.reduce((sum, zone) => sum + missingIn(zone), 0);
  // A reservation belongs to one zone, and quota to the whole region.
  const neededIn = (zone: string) => (reserved ? missingIn(zone) : missingInAll);
  const answers = zones.map((zone) => checkRoom(pass, zone, needsOne ? 1 : neededIn(zone), rollout.strategy));
  return answers.every((answer) => answer === "enough");
}

/** Earlier work has left the pod's workload short, and taking another of its pods may well end the same way. */
function unrecoveredOn(pass: Pass, { node }: Member): Hold[] {
  return livePodsToDrain(pass, node).flatMap((pod): Hold[] => {
    const workload = workloadOf(pod) ?? "";
    if (!pod.ready || pass.accounts.ledger.get(workload)?.state !== "carried") return [];
    const { ready, required: expected } = pass.accounts.of(workload);
    return ready < expected ? [{ kind: "unrecovered", pod: idOf(pod), workload, ready, expected }] : [];
  });
}

const blockersOf = (pass: Pass, member: Member) => [
  ...blockersOn(pass, nodeOrAbsent(member)),
  ...unrecoveredOn(pass, member),
];

const blockersAmong = (pass: Pass, members: Member[]): Stranded[] =>
  members.flatMap((member) => blockersOf(pass, member).map((hold) => ({ member, hold })));

/** Does for these blockers what `drain.onTimeout` would do later. False if the rollout must wait. */
function passBlockers(pass: Pass, rollout: Rollout, blockers: Stranded[]): boolean {
  const { onTimeout } = pass.drain;
  if (!blockers.length || onTimeout === "force") return true;
  if (onTimeout === "pause") {
    pass.wait({ kind: "blocked", holds: blockers.map(({ hold }) => hold) }, "stuck");
    return false;
  }
  for (const member of new Set(blockers.map((it) => it.member))) {
    const holds = blockers.flatMap((it) => (it.member === member ? it.hold : []));
    skip(rollout, member.name, { kind: "blocked", holds: holds.slice(0, 3) });
  }
  return true;
}

/** Reports or skips the nodes that a surge has left in the zone, if none of them can be drained. True if so. */
export function stopAtBlockers(pass: Pass, rollout: Rollout, zone: string): boolean {
  const left = awaitingIn(pass, rollout, zone);
  if (pass.settings.drain.onTimeout === "force" || !left.length) return false;
  if (!left.every((member) => isUsable(member) && blockersOf(pass, member).length)) return false;
  const blockers = blockersAmong(pass, left);
  if (!pass.lasted(`blocked ${zone}`, BLOCKED_FOR))
    pass.wait({ kind: "blocked", holds: blockers.map((it) => it.hold) });
  else if (passBlockers(pass, rollout, blockers)) pass.wakeSoon();
  return true;
}

/** True once the rollout may buy its first machine. */
export function runPreflight(pass: Pass, rollout: Rollout, sizes: Sizes): boolean {
  if (hasBegun(rollout)) return true;
  if (pass.record.halt || !awaitWindow(pass)) return false;
  const blockers = rulesOf(rollout).blockersStopStart ? blockersAmong(pass, awaitingIn(pass, rollout)) : [];
  const stranded = strandedBy(pass, { going: awaitingIn(pass, rollout), sizes });
  if (!passBlockers(pass, rollout, [...blockers, ...stranded])) return false;
  if (!awaitRoom(pass, rollout, sizes) || !checkBeforeStart(pass, rollout)) return false;

  const holds = [...blockersAmong(pass, outdatedIn(pass)), ...stranded].map(({ hold }) => hold);
  if (holds.length) pass.tell({ kind: "foreseen", holds });
  if (rulesOf(rollout).boughtBy === "autoscaler") startGreenEmpty(pass);
  else measureFromPresentSize(pass, rollout);
  Object.assign(rollout, { begun: true, startedAt: pass.now, total: countOutdated(pass) });
  return true;
}

/** True once the deletion may start. With pods that have nowhere to go, it would take their apps down and then hang. */
export function checkDeletion(pass: Pass): boolean {
  const { members, seen } = pass;
  if (pass.spec.deleting === "teardown" || pass.drain.onTimeout === "force") return true;
  const holdsWithout = (closedPools: string[]) =>
    strandedBy(pass, { going: members, closedPools }).map((it) => it.hold);
  // Two pools that are deleted together must not each count on the other's nodes. One that has been refused drops its
  // request, so it stays closed for as long as this one is considered.
  const closed = seen.peers.filter((peer) => pass.remember(`deleting ${peer.name}`, peer.deleting));
  const needsPeers = seen.peers.length > 0 && holdsWithout(seen.peers.map((peer) => peer.name)).length > 0;
  if (needsPeers && !pass.lasted("deleting", DELETIONS_SEEN_WITHIN)) {
    pass.unfinished = true;
    return false;
  }
  const blockers = members.flatMap((member) => blockersOn(pass, nodeOrAbsent(member)));
  const holds = [...blockers, ...holdsWithout(closed.map((peer) => peer.name))];
  if (holds.length) pass.wait({ kind: "blocked", holds, deleting: true }, "stuck");
  return !holds.length;
}
