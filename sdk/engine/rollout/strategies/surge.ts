/** Replaces nodes in a rolling window, one zone at a time. A rollback is the same roll toward the old revision. */
import { noDisruption } from "../../disruption/budget.js";
import { isWitness, witnessesFirst } from "../canary.js";
import { countOf, isActive, isUsable, type PoolMember } from "../../model/pool-member.js";
import { stopAtBlockers } from "../preflight.js";
import { isFrozen, isSkipped } from "../../model/pool-record.js";
import { launchRevision } from "../state.js";
import { awaitWindow } from "../../disruption/maintenance-windows.js";
import { MINUTE } from "../../../spec/duration.js";
import { cancelTermination } from "../../termination/state.js";
import { drainableEarly, packable } from "./packing.js";
import { quickestFirst } from "./quickest-first.js";
import { moveAhead } from "./spare-room.js";
import { outdatedIn, replacementOrder, type Step, type Strategy } from "./strategy.js";

/** True once the zone that was finished last has soaked. The health gates watch meanwhile. */
function awaitZoneSoak({ context, rollout }: Step, open: string[], next: string | undefined): boolean {
  const { zoneSoakDuration } = context.settings.upgradeSettings;
  if (!zoneSoakDuration || !next) return true;
  if (rollout.zone && !open.includes(rollout.zone)) {
    const until = (rollout.until ??= context.now + zoneSoakDuration);
    if (!context.awaitTime(until)) {
      context.wait({ kind: "soaking", what: "zone", until }, "resting");
      return false;
    }
  }
  Object.assign(rollout, { zone: next, until: undefined });
  return true;
}

/**
 * Nodes that were drained early are given back when the rollout stops, and when the canary takes so long that they may
 * be what it lacks. Gives those that stay.
 */
function keepEarlyDrains({ context, rollout }: Step, isStopped: boolean): PoolMember[] {
  const early = rollout.verified ? [] : context.members.filter(({ termination }) => termination?.early);
  if (!early.length || isFrozen(context.record)) return early;
  const isSlow = rollout.proven && context.awaitDuration("canary", Math.max(MINUTE, 2 * context.launchTime));
  const hasCanary = context.members.some((member) => !context.isOutdated(member) && !member.termination);
  if (hasCanary && !isStopped && !isSlow && !rollout.refused) return early;
  for (const member of early) cancelTermination(context, member);
  return [];
}

export const surge: Strategy = (step) => {
  const { context, rollout, troubled } = step;
  const { halt, phase } = context.record;
  const { maxSurge, maxUnavailable, maxParallel, waitForSpot, auto, movePodsAhead, parkPods, zoneSoakDuration } =
    context.settings.upgradeSettings;
  const back = phase === "RollingBack";
  const cause = back ? "rollback" : "upgrade";

  const extra = Math.min(maxSurge, maxParallel);
  // Giving up a machine before the next is there is a bet on capacity, which ends with the first refusal.
  const packs = auto && !rollout.refused;
  const parallel = packs ? maxParallel : Math.min(maxSurge + maxUnavailable, maxParallel);
  const paused = halt !== undefined || (!back && !awaitWindow(context));
  const early = keepEarlyDrains(step, paused);
  const failing =
    troubled || halt?.by === "drain" || halt?.by === "gate" || launchRevision(context) !== context.record.target;

  const hasWork = (member: PoolMember) =>
    member.launch?.request !== undefined ||
    (member.machine && context.isOutdated(member) && !isSkipped(rollout, member));
  const zones = context
    .zones()
    .filter((zone) => outdatedIn(context, zone).length || context.inZone(zone).some((it) => it.launch));
  const open = zones.filter((zone) => context.inZone(zone).some(hasWork));
  // The canary needs a zone with pods to move, and a zone that has begun is finished before the next.
  const hasWitness = (zone: string) => context.inZone(zone).some((member) => isWitness(context, rollout, member));
  const isUnderWay = (zone: string) => !back && context.inZone(zone).some((member) => !context.isOutdated(member));
  // With no surge, the one node that may go before a new one has joined is the whole pool's, and not each zone's.
  const lacksNode = (zone: string) => countOf(context.inZone(zone), isActive) < (context.record.sizes[zone] ?? 0);
  const next =
    (rollout.proven || extra ? undefined : context.zones().find(lacksNode)) ??
    (rollout.verified ? undefined : open.find(hasWitness)) ??
    open.find(isUnderWay) ??
    open[0];
  const active = back || awaitZoneSoak(step, open, next) ? next : undefined;
  // While a zone only waits for its last machines, the next one may boot its first. No node of it is touched yet.
  const isFinishing = active && rollout.verified && !zoneSoakDuration && !outdatedIn(context, active).length;
  const following = isFinishing && !paused && !failing && !rollout.refused ? open[open.indexOf(active) + 1] : undefined;
  const unawaited = ({ machine, launch }: PoolMember) =>
    !waitForSpot && Boolean(rollout.proven && launch && machine?.spot);

  // The early drains are chosen once, when the cloud has accepted all of the first machines.
  function mayDrainEarly(zone: string) {
    const first = context.inZone(zone).filter((member) => member.launch && !context.isOutdated(member));
    const areBooting =
      first.length > 0 && first.every(({ machine, launch }) => launch?.made && machine?.state === "running");
    return parkPods && parallel > extra && extra > 0 && !paused && !rollout.refused && !early.length && areBooting;
  }
  // Pods start to move with the first new node, or with the early drains.
  const isMoving = () => Boolean(rollout.proven) || context.members.some(({ termination }) => termination?.early);

  // The active zone's old nodes in the order in which they go, as `propose` finds them.
  let line: PoolMember[] = [];
  let moving: boolean | undefined;

  function candidatesIn(zone: string) {
    if (packs) return packable(step, zone, line, cause);
    // Without `maxUnavailable`, pods have moved ahead from the head of the line, so its order must hold.
    if (parallel === extra) return line;
    const floor = (context.record.sizes[zone] ?? 0) - (parallel - extra);
    return quickestFirst(step, line, countOf(context.inZone(zone), isUsable) - floor);
  }

  return {
    propose(zone) {
      const old = outdatedIn(context, zone);
      const canary = rollout.proven ? undefined : Math.max(extra, 1);
      if (zone === following) return { ...noDisruption(old), surge: extra };
      if (zone !== active || failing || (!back && !paused && stopAtBlockers(context, rollout, zone)))
        return { ...noDisruption(old), canary };
      line = witnessesFirst(context, rollout, replacementOrder(step, old));
      const request = { outdated: old, line, cause, canary, countsAsUsable: unawaited } as const;
      // A cancelled surge starts nothing, and still removes the old nodes whose replacements it has bought.
      const budget = { surge: paused ? 0 : extra, unavailable: paused ? 0 : parallel - extra, parallel };
      if (rollout.proven) return { ...request, ...budget, candidates: candidatesIn(zone) };
      if (mayDrainEarly(zone))
        return { ...request, ...budget, early: true, candidates: drainableEarly(step, zone, line, extra) };
      // Until a new node has proved itself no old one goes, or just one where there is no surge to prove it with.
      return { ...request, ...budget, candidates: line, unavailable: paused || extra ? 0 : 1, parallel: 1 };
    },
    afterDrains(evictions) {
      if (movePodsAhead && rollout.verified && !paused) moveAhead(context, evictions, line, Math.max(extra, 1));
    },
    nodeStateOf: (member) => ({
      // From when pods start to move, and so in a patch that the node gets anyway.
      scaleDownDisabled: Boolean(
        context.isOutdated(member) ? (moving ??= isMoving()) : member.initialized || member.passed,
      ),
      preferNoSchedule: (moving ??= isMoving()) && halt?.by !== "gate" && context.isOutdated(member),
    }),
  };
};
