/** What is checked before a rollout buys its first machine, and before a pool is deleted. */
import { SECOND } from "../spec/duration.js";
import { BLOCKED_FOR, blockersOn } from "./blockers.js";
import { idOf, workloadOf } from "./cluster-view.js";
import { checkBeforeStart } from "./health-checks.js";
import { countOf, isUsable, type Member, nodeOrAbsent } from "./members.js";
import type { Pass } from "./pass.js";
import { livePodsToDrain } from "./pod-classes.js";
import type { Hold } from "./reasons.js";
import { hasBegun, type Rollout, skip, type StrategyName } from "./record.js";
import { measureFromPresentSize, type Sizes } from "./sizes.js";
import { type Stranded, strandedBy } from "./stranding.js";
import { awaitingIn, countOutdated, outdatedIn } from "./strategies/strategy.js";
import { isWindowOpen } from "./windows.js";

/** Pulumi starts the deletions of one `destroy` together, and each takes about this long to show in the cluster. */
const DELETIONS_SEEN_WITHIN = 3 * SECOND;

const MEASURE_EVERY = 30 * SECOND;

/** New machines can come only from one named reservation. */
export const isReserved = (pass: Pass) =>
  !pass.seen.sealed.fallback.length &&
  pass.template(pass.record.target)?.nodeConfig.reservationAffinity?.consumeReservationType === "SPECIFIC_RESERVATION";

/** Undefined until it has been measured. The check is a courtesy: if it cannot be made, the launches will tell. */
export function hasRoom(pass: Pass, zone: string, needed: number, strategy: StrategyName | "recycle") {
  const template = pass.template(pass.record.target);
  if (!template || pass.outcome("measureHeadroom", zone)?.state === "failed") return true;
  const measured = pass.perform(zone, { kind: "measureHeadroom", zone, template }, MEASURE_EVERY);
  if (!measured?.result || measured.result.count >= needed) return measured && true;
  pass.wait({ kind: "headroom", zone, needed, strategy, ...measured.result }, "stuck");
  return false;
}

/** Blue-green needs quota for all of green. A surge needs one free slot, and waits for quota like any launch. */
function hasHeadroom(pass: Pass, rollout: Rollout, sizes: Sizes): boolean {
  const reserved = isReserved(pass);
  const needsOneSlot = rollout.strategy === "surge" && reserved && pass.settings.upgradeSettings.maxSurge > 0;
  if (pass.seen.sealed.fallback.length || (rollout.strategy !== "blue-green" && !needsOneSlot)) return true;

  const missingIn = (zone: string) => (sizes[zone] ?? 0) - countOf(pass.inZone(zone), (it) => !pass.isOutdated(it));
  const zones = pass.settings.nodeLocations.filter((zone) => missingIn(zone) > 0);
  const verdicts = zones.map((zone) => {
    const needed = needsOneSlot ? 1 : reserved ? missingIn(zone) : zones.reduce((sum, it) => sum + missingIn(it), 0);
    return hasRoom(pass, zone, needed, rollout.strategy);
  });
  return verdicts.every(Boolean);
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

/** Whether every node that a running surge has left in the zone is known not to drain, so that nothing is bought. */
export function onlyBlockedLeft(pass: Pass, rollout: Rollout, zone: string): boolean {
  const left = awaitingIn(pass, rollout, zone);
  if (pass.settings.drain.onTimeout === "force" || !left.length) return false;
  if (!left.every((member) => isUsable(member) && blockersOf(pass, member).length)) return false;
  const blockers = blockersAmong(pass, left);
  if (!pass.lasted(`blocked ${zone}`, BLOCKED_FOR))
    pass.wait({ kind: "blocked", holds: blockers.map((it) => it.hold) });
  else if (passBlockers(pass, rollout, blockers)) pass.reached(pass.now + 1);
  return true;
}

export function mayBegin(pass: Pass, rollout: Rollout, sizes: Sizes): boolean {
  if (hasBegun(rollout)) return true;
  if (pass.record.halt || !isWindowOpen(pass)) return false;
  // The days that autoscaled blue-green waits are there for the pods that block a drain to end.
  const blockers = rollout.strategy === "autoscaled blue-green" ? [] : blockersAmong(pass, awaitingIn(pass, rollout));
  const stranded = strandedBy(pass, { going: awaitingIn(pass, rollout), sizes });
  if (!passBlockers(pass, rollout, [...blockers, ...stranded])) return false;
  if (!hasHeadroom(pass, rollout, sizes) || !checkBeforeStart(pass, rollout)) return false;

  const holds = [...blockersAmong(pass, outdatedIn(pass)), ...stranded].map(({ hold }) => hold);
  if (holds.length) pass.tell({ kind: "foreseen", holds });
  measureFromPresentSize(pass, rollout);
  Object.assign(rollout, { begun: true, startedAt: pass.now, total: countOutdated(pass) });
  return true;
}

/** Deleting a pool whose pods have nowhere to go would take them down as far as it could, and then hang. */
export function mayDelete(pass: Pass): boolean {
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
