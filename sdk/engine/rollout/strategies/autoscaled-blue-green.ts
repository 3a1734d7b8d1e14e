/** Starts green empty, cordons blue, lets blue work for days, and then drains what is left. The autoscaler grows green. */
import { noDisruption } from "../../disruption/budget.js";
import { countOf } from "../../model/pool-member.js";
import { podsToDrain } from "../../workloads/pod-classes.js";
import { removeAll } from "./blue-green.js";
import { enterPhase } from "../state.js";
import { outdatedIn, type Strategy } from "./strategy.js";

export const autoscaledBlueGreen: Strategy = (step) => {
  const { context, rollout, sizes, troubled } = step;
  const { record } = context;
  const blue = outdatedIn(context);
  rollout.until ??= context.now + (context.settings.upgradeSettings.waitForDrain ?? 0);

  if (!record.halt) {
    if (record.phase === "CordoningBlue" && blue.every(({ node }) => node?.unschedulable ?? true))
      enterPhase(context, "WaitingToDrain");
    if (record.phase === "WaitingToDrain" && context.awaitTime(rollout.until)) enterPhase(context, "DrainingBlue");
    if (blue.every(({ termination }) => termination?.stage === "deleting")) enterPhase(context, "DeletingBlue");
    if (record.phase === "WaitingToDrain")
      context.wait({ kind: "soaking", what: "blue", until: rollout.until }, "resting");
  }
  return {
    propose(zone) {
      const old = outdatedIn(context, zone);
      if (record.halt?.by === "gate") return noDisruption(old);
      if (record.halt || troubled || record.phase === "CordoningBlue")
        return { ...noDisruption(old), surge: old.length };
      // No pod can land on a cordoned node, so an empty one has no more use.
      const waiting = record.phase === "WaitingToDrain";
      const all = removeAll(step, old, waiting ? "unneeded" : "upgrade", old.length);
      const going = all.candidates.filter(({ node }) => !waiting || !podsToDrain(context, node).length);
      // Blue holds no place in the pool's size, so there is no floor for it to keep. The limit is for all zones.
      const elsewhere = countOf(blue, (it) => it.termination && it.zone !== zone);
      return { ...all, candidates: going, unavailable: sizes[zone] ?? 0, parallel: all.parallel - elsewhere };
    },
    nodeStateOf: (member) => ({
      scaleDownDisabled: true,
      cordon: context.isOutdated(member) && record.halt?.by !== "gate",
    }),
  };
};
