/** Starts green empty, cordons blue, lets blue work for days, and then drains what is left. The autoscaler grows green. */
import { standStill } from "../../disruption/budget.js";
import { countOf } from "../../model/pool-member.js";
import { podsToDrain } from "../../workloads/pod-classes.js";
import { removeAll } from "./blue-green.js";
import { enterPhase } from "../state.js";
import { outdatedIn, type Strategy } from "./strategy.js";

export const autoscaledBlueGreen: Strategy = (step) => {
  const { pass, rollout, sizes, troubled } = step;
  const { record } = pass;
  const blue = outdatedIn(pass);
  rollout.until ??= pass.now + (pass.settings.upgradeSettings.waitForDrain ?? 0);

  if (!record.halt) {
    if (record.phase === "CordoningBlue" && blue.every(({ node }) => node?.unschedulable ?? true))
      enterPhase(pass, "WaitingToDrain");
    if (record.phase === "WaitingToDrain" && pass.reached(rollout.until)) enterPhase(pass, "DrainingBlue");
    if (blue.every(({ retirement }) => retirement?.stage === "deleting")) enterPhase(pass, "DeletingBlue");
    if (record.phase === "WaitingToDrain")
      pass.wait({ kind: "soaking", what: "blue", until: rollout.until }, "resting");
  }
  return {
    propose(zone) {
      const old = outdatedIn(pass, zone);
      if (record.halt?.by === "gate") return standStill(old);
      if (record.halt || troubled || record.phase === "CordoningBlue") return { ...standStill(old), surge: old.length };
      // No pod can land on a cordoned node, so an empty one has no more use.
      const waiting = record.phase === "WaitingToDrain";
      const all = removeAll(step, old, waiting ? "unneeded" : "upgrade", old.length);
      const going = all.going.filter(({ node }) => !waiting || !podsToDrain(pass, node).length);
      // Blue holds no place in the pool's size, so there is no floor for it to keep. The limit is for all zones.
      const elsewhere = countOf(blue, (it) => it.retirement && it.zone !== zone);
      return { ...all, going, unavailable: sizes[zone] ?? 0, parallel: all.parallel - elsewhere };
    },
    wishes: (member) => ({ protect: true, cordon: pass.isOutdated(member) && record.halt?.by !== "gate" }),
  };
};
