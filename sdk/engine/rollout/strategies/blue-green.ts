/** Creates green, cordons blue, drains blue in batches, soaks, and only then deletes blue. */
import { LIMITS } from "../../../spec/limits.js";
import { Label } from "../../../spec/names.js";
import { batchSize } from "../../../spec/upgrade.js";
import { type DisruptionRequest, noDisruption } from "../../disruption/budget.js";
import { witnessesFirst } from "../canary.js";
import { checksPass } from "../health-checks.js";
import { managedMetadataOf } from "../../nodes/metadata.js";
import { countOf, isUsable, type PoolMember } from "../../model/pool-member.js";
import { isOccupied } from "../../workloads/pod-classes.js";
import { isSkipped, type Phase } from "../../model/pool-record.js";
import { awaitRecovery, movedAndShort } from "../../workloads/shortfalls.js";
import { enterPhase } from "../state.js";
import { outdatedIn, type Plan, replacementOrder, type Step } from "./strategy.js";

const isGreenWhole = ({ context, sizes }: Step) =>
  context
    .zones()
    .every(
      (zone) => countOf(context.inZone(zone), (it) => isUsable(it) && !context.isOutdated(it)) >= (sizes[zone] ?? 0),
    );

/** All soaks together last seven days at most. */
function startSoak({ context, rollout }: Step, duration: number) {
  const granted = Math.min(duration, LIMITS.longestWait - (rollout.soaked ?? 0));
  rollout.soaked = (rollout.soaked ?? 0) + granted;
  rollout.until = context.now + granted;
  return rollout.until;
}

/** A soak is over when its time is up, the workloads that have moved are back, and the checks pass. */
function awaitSoak({ context, troubled }: Step, what: "batch" | "pool", until: number): boolean {
  const recovered = awaitRecovery(context, movedAndShort(context));
  if (context.awaitTime(until)) return recovered && !troubled && checksPass(context, `${what} ${until}`);
  context.wait({ kind: "soaking", what, until }, "resting");
  return false;
}

/** The nodes of the batches so far that still have pods, and are not being drained. */
const awaitingDrain = ({ context, rollout }: Step, blue: PoolMember[]) =>
  blue.filter(
    (it) =>
      it.name <= (rollout.batch?.through ?? "") &&
      !it.termination &&
      !isSkipped(rollout, it) &&
      isOccupied(context, it.node),
  );

/** Moves from batch to batch. True once the last one has been drained and has soaked. */
function drainBlue(step: Step, blue: PoolMember[]): boolean {
  const { context, rollout } = step;
  const settings = context.settings.upgradeSettings;
  const size = batchSize(settings, rollout.total);
  if (size === 0) return true;

  const { number = 0, through = "" } = rollout.batch ?? {};
  if (blue.some((it) => it.termination) || awaitingDrain(step, blue).length) return false;
  if (number && !awaitSoak(step, "batch", rollout.until ?? startSoak(step, settings.batches.batchSoakDuration)))
    return false;

  const next = blue.filter((member) => member.name > through).slice(0, size);
  const last = next.at(-1);
  if (!last || rollout.soaked === LIMITS.longestWait) return true;
  rollout.batch = { number: number + 1, through: last.name };
  rollout.until = undefined;
  context.emit({ kind: "batch", number: number + 1, size: next.length, blue: rollout.total });
  return drainBlue(step, blue);
}

function soakPool(step: Step): Phase {
  startSoak(step, step.context.settings.upgradeSettings.poolSoak);
  return "Soaking";
}

/** Does the work of the present phase. Gives the next one, once that is done. */
function advance(step: Step, blue: PoolMember[]): Phase | undefined {
  const { context, rollout } = step;
  switch (context.record.phase) {
    case "CreatingGreen":
      return isGreenWhole(step) && !step.troubled ? "CordoningBlue" : undefined;
    case "CordoningBlue":
      if (!blue.every(({ node }) => node?.unschedulable ?? true)) return undefined;
      return batchSize(context.settings.upgradeSettings, rollout.total) ? "DrainingBlue" : soakPool(step);
    case "DrainingBlue":
      return drainBlue(step, blue) ? soakPool(step) : undefined;
    case "Soaking":
      return awaitSoak(step, "pool", rollout.until ?? context.now) ? "DeletingBlue" : undefined;
    default:
      return undefined;
  }
}

/** Lets a whole generation go at once, as far as the other one can stand in for it. */
export function removeAll(
  step: Step,
  old: PoolMember[],
  cause: DisruptionRequest["cause"],
  surge: number,
): DisruptionRequest {
  const parallel = step.context.settings.upgradeSettings.maxParallel;
  return { outdated: old, candidates: replacementOrder(step, old), cause, surge, unavailable: 0, parallel };
}

export function blueGreen(step: Step): Plan {
  const { context, rollout, sizes } = step;
  const { record } = context;
  const blue = outdatedIn(context);
  while (!record.halt) {
    const phase = advance(step, blue);
    if (!phase) break;
    enterPhase(context, phase);
  }

  const back = record.phase === "RollingBack";
  // What a batch left behind is forced out now, if the user chose that.
  if (record.phase === "DeletingBlue" && context.drain.onTimeout === "force") rollout.skipped = [];
  // Green stays open until blue can take pods again.
  const blueIsOpen = context.members.every(
    (it) => context.isOutdated(it) || !it.node?.unschedulable || !managedMetadataOf(it.node).cordon,
  );
  const whole = isGreenWhole(step);
  return {
    propose(zone) {
      const old = outdatedIn(context, zone);
      const surge = record.halt ? 0 : (sizes[zone] ?? 0);
      if (record.phase === "CreatingGreen" && !record.halt && !step.troubled) {
        // What a superseded revision has left beyond the zone's size holds a place that green needs.
        const all = removeAll(step, old, "upgrade", surge);
        const surplus = countOf(old, (it) => !it.termination) - (record.sizes[zone] ?? 0);
        return { ...all, candidates: all.candidates.slice(0, Math.max(0, surplus)) };
      }
      if (record.phase === "DrainingBlue" && !record.halt) {
        const going = awaitingDrain(step, old).filter((it) => whole || !isUsable(it));
        const elsewhere = countOf(blue, (it) => it.termination && it.zone !== zone);
        const parallel = context.settings.upgradeSettings.maxParallel - elsewhere;
        return { ...noDisruption(old), surge, candidates: going, parallel, drainOnly: true };
      }
      if (record.phase === "DeletingBlue" && !record.halt && !step.troubled) {
        const all = removeAll(step, old, "upgrade", surge);
        return { ...all, candidates: witnessesFirst(context, rollout, all.candidates) };
      }
      if (back && blueIsOpen && !record.halt) return removeAll(step, old, "rollback", Math.max(surge, 1));
      return { ...noDisruption(old), surge };
    },
    nodeStateOf(member) {
      const old = context.isOutdated(member);
      if (back) return { scaleDownDisabled: true, preferNoSchedule: old };
      // A failed gate or drain gives the pods their way back.
      const open = record.phase === "CreatingGreen" || record.halt?.by === "gate";
      // A node that has been drained stays out of the load balancers until it is deleted or needed again.
      const excludeFromLoadBalancers =
        old &&
        !open &&
        member.node !== undefined &&
        managedMetadataOf(member.node).labels.includes(Label.excludeFromLoadBalancers);
      // Blue that still serves, as after a failed gate, goes on doing so until green can stand in for it.
      return {
        scaleDownDisabled: true,
        cordon: old && !open && (whole || !isUsable(member)),
        excludeFromLoadBalancers,
      };
    },
  };
}
