/** Evicts nothing: old machines run out their time, and those that replace them get the new revision. */
import { standStill } from "../../disruption/budget.js";
import { enterPhase } from "../state.js";
import { outdatedIn, type Strategy } from "./strategy.js";

export const shortLived: Strategy = ({ pass }) => {
  // Once the program itself asks for the old revision, going back is an upgrade like any other.
  if (!pass.record.rolledBack) enterPhase(pass, "Converging");
  const old = outdatedIn(pass);
  const until = Math.max(...old.map(({ machine }) => machine?.expiresAt ?? pass.now));
  if (old.length) pass.wait({ kind: "expiring", left: old.length, until }, "resting");
  return { propose: () => standStill(), wishes: () => ({}) };
};
