/** Replaces nodes in a rolling window, one zone at a time. A rollback is the same roll toward the old revision. */
import { standStill } from "../../disruption/budget.js";
import { isWitness, witnessesFirst } from "../canary.js";
import { countOf, isStanding, type Member } from "../../model/pool-member.js";
import { stopAtBlockers } from "../preflight.js";
import { isSkipped } from "../../model/pool-record.js";
import { launchRevision } from "../state.js";
import { awaitWindow } from "../../disruption/maintenance-windows.js";
import { moveAhead, packable } from "./spare-room.js";
import { outdatedIn, replacementOrder, type Strategy } from "./strategy.js";

export const surge: Strategy = (step) => {
  const { pass, rollout, troubled } = step;
  const { halt, phase } = pass.record;
  const { maxSurge, maxUnavailable, maxParallel, waitForSpot, auto, movePodsAhead } = pass.settings.upgradeSettings;
  const back = phase === "RollingBack";
  const cause = back ? "rollback" : "upgrade";

  const extra = Math.min(maxSurge, maxParallel);
  // Giving up a machine before the next is there is a bet on capacity, which ends with the first refusal.
  const packs = auto && rollout.verified && !rollout.refused;
  const parallel = packs ? maxParallel : Math.min(maxSurge + maxUnavailable, maxParallel);
  // Until a new node has proved itself no old one goes, or just one where there is no surge to prove it with.
  const unavailable = rollout.proven ? parallel - extra : extra === 0 ? 1 : 0;
  const paused = halt !== undefined || (!back && !awaitWindow(pass));
  const failing =
    troubled || halt?.by === "drain" || halt?.by === "gate" || launchRevision(pass) !== pass.record.target;

  const hasWork = (member: Member) =>
    member.launch?.request !== undefined || (member.machine && pass.isOutdated(member) && !isSkipped(rollout, member));
  const zones = pass
    .zones()
    .filter((zone) => outdatedIn(pass, zone).length || pass.inZone(zone).some((it) => it.launch));
  const open = zones.filter((zone) => pass.inZone(zone).some(hasWork));
  // The canary needs a zone with pods to move, and a zone that has begun is finished before the next.
  const hasWitness = (zone: string) => pass.inZone(zone).some((member) => isWitness(pass, rollout, member));
  const isUnderWay = (zone: string) => !back && pass.inZone(zone).some((member) => !pass.isOutdated(member));
  // With no surge, the one node that may go before a new one has joined is the whole pool's, and not each zone's.
  const lacksNode = (zone: string) => countOf(pass.inZone(zone), isStanding) < (pass.record.sizes[zone] ?? 0);
  const active =
    (rollout.proven || extra ? undefined : pass.zones().find(lacksNode)) ??
    (rollout.verified ? undefined : open.find(hasWitness)) ??
    open.find(isUnderWay) ??
    open[0];
  const unawaited = ({ machine, launch }: Member) => !waitForSpot && Boolean(rollout.proven && launch && machine?.spot);

  // The active zone's old nodes in the order in which they go, as `propose` finds them.
  let line: Member[] = [];

  return {
    propose(zone) {
      const old = outdatedIn(pass, zone);
      const canary = rollout.proven ? undefined : Math.max(extra, 1);
      if (zone !== active || failing || (!back && !paused && stopAtBlockers(pass, rollout, zone)))
        return { ...standStill(old), canary };
      line = witnessesFirst(pass, rollout, replacementOrder(step, old));
      // A cancelled surge starts nothing, and still retires the old nodes whose replacements it has bought.
      return {
        old,
        going: packs ? packable(pass, zone, line, cause) : line,
        cause,
        surge: paused ? 0 : extra,
        unavailable: paused ? 0 : unavailable,
        parallel: rollout.proven ? parallel : 1,
        canary,
        counts: unawaited,
      };
    },
    afterDrains(evictions) {
      if (movePodsAhead && rollout.verified && !paused) moveAhead(pass, evictions, line, Math.max(extra, 1));
    },
    wishes: (member) => ({
      // From when pods start to move, and so in a patch that the node gets anyway.
      protect: Boolean(pass.isOutdated(member) ? rollout.proven : member.admitted || member.passed),
      shun: Boolean(rollout.proven) && halt?.by !== "gate" && pass.isOutdated(member),
    }),
  };
};
