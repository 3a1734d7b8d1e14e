/** What is checked before a rollout buys its first machine, and before a pool is deleted. */
import { SECOND } from "../spec/duration.js";
import { BLOCKED_FOR, blockersOn } from "./blockers.js";
import { idOf } from "./cluster-view.js";
import { Destinations } from "./destinations.js";
import { healthyWorkloads, takeBaseline } from "./gates.js";
import { countOf, isUsable, type Member } from "./members.js";
import type { Pass } from "./pass.js";
import { isServing, tenantsOf } from "./pods.js";
import type { Hold } from "./reasons.js";
import { hasBegun, type Rollout, type StrategyName } from "./record.js";
import type { Sizes } from "./sizes.js";
import { awaitingIn, countOutdated, outdatedIn } from "./strategies/strategy.js";
import { isWindowOpen } from "./windows.js";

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

const blockersOf = (pass: Pass, { node }: Member) => blockersOn(pass.view, pass.settings.drain, node);

/** Does for these members' known blockers what `drain.onTimeout` would do later. False if the rollout must wait. */
function passBlockers(pass: Pass, rollout: Rollout, members: Member[]): boolean {
  const { onTimeout } = pass.settings.drain;
  const blocked = members
    .map((member) => ({ name: member.name, holds: blockersOf(pass, member) }))
    .filter(({ holds }) => holds.length);
  // The days that autoscaled blue-green waits are there for such pods to end.
  if (!blocked.length || onTimeout === "force" || rollout.strategy === "autoscaled blue-green") return true;
  if (onTimeout === "pause") {
    pass.wait({ kind: "blocked", holds: blocked.flatMap((it) => it.holds) }, "stuck");
    return false;
  }
  for (const { name, holds } of blocked)
    rollout.skipped.push({ name, reason: { kind: "blocked", holds: holds.slice(0, 3) } });
  return true;
}

/** Whether every node that a running surge has left in the zone is known not to drain, so that nothing is bought. */
export function onlyBlockedLeft(pass: Pass, rollout: Rollout, zone: string): boolean {
  const left = awaitingIn(pass, rollout, zone);
  if (pass.settings.drain.onTimeout === "force" || !left.length) return false;
  if (!left.every((member) => isUsable(member) && blockersOf(pass, member).length)) return false;
  if (!pass.lasted(`blocked ${zone}`, BLOCKED_FOR)) {
    pass.wait({ kind: "blocked", holds: left.flatMap((member) => blockersOf(pass, member)) });
  } else if (passBlockers(pass, rollout, left)) pass.reached(pass.now + 1);
  return true;
}

export function mayBegin(pass: Pass, rollout: Rollout, sizes: Sizes): boolean {
  if (hasBegun(rollout)) return true;
  if (pass.record.halt || !isWindowOpen(pass)) return false;
  if (
    !passBlockers(pass, rollout, awaitingIn(pass, rollout)) ||
    !hasHeadroom(pass, rollout, sizes) ||
    !takeBaseline(pass, rollout)
  )
    return false;
  const holds = outdatedIn(pass).flatMap((member) => blockersOf(pass, member));
  if (holds.length) pass.tell({ kind: "foreseen", holds });
  Object.assign(rollout, {
    begun: true,
    startedAt: pass.now,
    total: countOutdated(pass),
    watched: healthyWorkloads(pass),
  });
  return true;
}

/** Deleting a pool whose budgeted pods have nowhere to go would take them down as far as it could, and then hang. */
export function mayDelete(pass: Pass): boolean {
  const { view, members, settings } = pass;
  if (pass.spec.deleting === "teardown" || settings.drain.onTimeout === "force") return true;
  const own = new Set(members.map((member) => member.node));
  const destinations = new Destinations(
    view,
    view.nodes.all().filter((node) => node.ready === "True" && !own.has(node)),
  );
  const holds = members.flatMap(({ node }) => [
    ...blockersOn(view, settings.drain, node),
    ...tenantsOf(view, node).flatMap((pod): Hold[] => {
      const lacks = isServing(pod) && view.budgetsOf(pod).some((it) => it.desired > 0) && destinations.reserve(pod);
      return lacks ? [{ kind: "nowhere", pod: idOf(pod), lacks }] : [];
    }),
  ]);
  if (holds.length) pass.wait({ kind: "blocked", holds, deleting: true }, "stuck");
  return !holds.length;
}
