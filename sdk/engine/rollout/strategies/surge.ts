/** Replaces nodes in a rolling window, one zone at a time. A rollback is the same roll toward the old revision. */
import { noDisruption } from "../../disruption/budget.js";
import { isWitness, witnessesFirst } from "../canary.js";
import { countOf, isActive, type PoolMember } from "../../model/pool-member.js";
import { stopAtBlockers } from "../preflight.js";
import { isSkipped } from "../../model/pool-record.js";
import { launchRevision } from "../state.js";
import { awaitWindow } from "../../disruption/maintenance-windows.js";
import { moveAhead, packable } from "./spare-room.js";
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

export const surge: Strategy = (step) => {
  const { context, rollout, troubled } = step;
  const { halt, phase } = context.record;
  const { maxSurge, maxUnavailable, maxParallel, waitForSpot, auto, movePodsAhead } = context.settings.upgradeSettings;
  const back = phase === "RollingBack";
  const cause = back ? "rollback" : "upgrade";

  const extra = Math.min(maxSurge, maxParallel);
  // Giving up a machine before the next is there is a bet on capacity, which ends with the first refusal.
  const packs = auto && rollout.verified && !rollout.refused;
  const parallel = packs ? maxParallel : Math.min(maxSurge + maxUnavailable, maxParallel);
  // Until a new node has proved itself no old one goes, or just one where there is no surge to prove it with.
  const unavailable = rollout.proven ? parallel - extra : extra === 0 ? 1 : 0;
  const paused = halt !== undefined || (!back && !awaitWindow(context));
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
  const unawaited = ({ machine, launch }: PoolMember) =>
    !waitForSpot && Boolean(rollout.proven && launch && machine?.spot);

  // The active zone's old nodes in the order in which they go, as `propose` finds them.
  let line: PoolMember[] = [];

  return {
    propose(zone) {
      const old = outdatedIn(context, zone);
      const canary = rollout.proven ? undefined : Math.max(extra, 1);
      if (zone !== active || failing || (!back && !paused && stopAtBlockers(context, rollout, zone)))
        return { ...noDisruption(old), canary };
      line = witnessesFirst(context, rollout, replacementOrder(step, old));
      // A cancelled surge starts nothing, and still removes the old nodes whose replacements it has bought.
      return {
        outdated: old,
        candidates: packs ? packable(context, zone, line, cause) : line,
        cause,
        surge: paused ? 0 : extra,
        unavailable: paused ? 0 : unavailable,
        parallel: rollout.proven ? parallel : 1,
        canary,
        countsAsUsable: unawaited,
      };
    },
    afterDrains(evictions) {
      if (movePodsAhead && rollout.verified && !paused) moveAhead(context, evictions, line, Math.max(extra, 1));
    },
    nodeStateOf: (member) => ({
      // From when pods start to move, and so in a patch that the node gets anyway.
      scaleDownDisabled: Boolean(context.isOutdated(member) ? rollout.proven : member.initialized || member.passed),
      preferNoSchedule: Boolean(rollout.proven) && halt?.by !== "gate" && context.isOutdated(member),
    }),
  };
};
