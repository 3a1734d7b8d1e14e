/** Chooses the strategy of a new rollout, and finds the one of a running rollout. */
import { revisionOf } from "../../../spec/revision.js";
import type { Template } from "../../../spec/node-config.js";
import type { ReconcileContext } from "../../context.js";
import type { StrategyName } from "../../model/pool-record.js";
import { autoscaledBlueGreen } from "./autoscaled-blue-green.js";
import { blueGreen } from "./blue-green.js";
import { shortLived } from "./short-lived.js";
import { outdatedIn, type Strategy } from "./strategy.js";
import { surge } from "./surge.js";

export const STRATEGIES: Record<StrategyName, Strategy> = {
  surge,
  "blue-green": blueGreen,
  "autoscaled blue-green": autoscaledBlueGreen,
  "short-lived": shortLived,
};

const revisionWithoutResourceLabels = (template: Template | undefined) =>
  template && revisionOf({ ...template, nodeConfig: { ...template.nodeConfig, resourceLabels: undefined } });

export function chooseStrategy(context: ReconcileContext, from: string): StrategyName {
  const before = context.template(from);
  const after = context.template(context.record.target);
  const { strategy, waitForDrain } = context.settings.upgradeSettings;
  const oldMachinesExpire = outdatedIn(context).every(
    ({ machine }) => machine?.expiresAt !== undefined || machine?.state === "queued",
  );
  if (after?.nodeConfig.flexStart && oldMachinesExpire) return "short-lived";
  // As on GKE, a change of resource labels alone surges even in a blue-green pool.
  const onlyLabelsDiffer = revisionWithoutResourceLabels(before) === revisionWithoutResourceLabels(after);
  if (strategy !== "BLUE_GREEN" || onlyLabelsDiffer) return "surge";
  return waitForDrain === undefined ? "blue-green" : "autoscaled blue-green";
}
