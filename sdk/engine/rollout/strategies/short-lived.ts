/** Evicts nothing: old machines run out their time, and those that replace them get the new revision. */
import { noDisruption } from "../../disruption/budget.js";
import { enterPhase } from "../state.js";
import { outdatedIn, type Strategy } from "./strategy.js";

export const shortLived: Strategy = ({ context }) => {
  // Once the program itself asks for the old revision, going back is an upgrade like any other.
  if (!context.record.rolledBack) enterPhase(context, "Converging");
  const old = outdatedIn(context);
  const until = Math.max(...old.map(({ machine }) => machine?.expiresAt ?? context.now));
  if (old.length) context.wait({ kind: "expiring", left: old.length, until }, "resting");
  return { propose: () => noDisruption(), nodeStateOf: () => ({}) };
};
