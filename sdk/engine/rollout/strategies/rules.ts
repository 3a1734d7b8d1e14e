/**
 * What the rest of the package needs to know of each strategy. Code outside this folder asks here, and never compares
 * a strategy's name. The files beside this one hold each strategy's phases.
 */
import { DAY } from "../../../spec/duration.js";
import { LIMITS } from "../../../spec/limits.js";
import type { Phase, PoolRecord, Rollout, StrategyName } from "../../model/pool-record.js";

export interface StrategyRules {
  firstPhase: Phase;
  /** The phase in which the last old machines are deleted. Absent if the strategy has only one phase. */
  lastPhase?: Phase;
  /** It drains old nodes. One that does not has no preflight, and nothing to pause. */
  drains: boolean;
  /** Old nodes are blue and new ones green, and only green counts toward the pool's size. */
  hasColours: boolean;
  /**
   * What buys the new machines. With `rollout`, a zone keeps its size until they are there, even if the cloud refuses
   * them. With `autoscaler`, green starts empty whatever the pool's minimum is. With `expiry`, the pool replaces each
   * machine that the cloud has taken back.
   */
  boughtBy: "rollout" | "autoscaler" | "expiry";
  /** The quota or reserved places that must be free before it starts. */
  needsRoomFor: "all of green" | "one reserved machine" | "nothing";
  /** A pod that is known to block a drain stops it before it starts. */
  blockersStopStart: boolean;
  canRollBack: boolean;
  /** The longest grace period that `force` leaves a pod. These are GKE's. */
  longestForcedGrace: number;
  /** Nodes are replaced at an even pace, from which the time left follows. */
  hasEvenPace: boolean;
  /** Whether the autoscaler may remove a node in this phase. */
  mayScaleDown(phase: Phase, isNew: boolean): boolean;
}

export const STRATEGY_RULES: Record<StrategyName, StrategyRules> = {
  surge: {
    firstPhase: "Surging",
    drains: true,
    hasColours: false,
    boughtBy: "rollout",
    needsRoomFor: "one reserved machine",
    blockersStopStart: true,
    canRollBack: true,
    longestForcedGrace: LIMITS.forcedGrace,
    hasEvenPace: true,
    mayScaleDown: () => false,
  },
  "blue-green": {
    firstPhase: "CreatingGreen",
    lastPhase: "DeletingBlue",
    drains: true,
    hasColours: true,
    boughtBy: "rollout",
    needsRoomFor: "all of green",
    blockersStopStart: true,
    canRollBack: true,
    longestForcedGrace: LIMITS.forcedGrace,
    hasEvenPace: false,
    mayScaleDown: (phase, isNew) => phase === "Soaking" && isNew,
  },
  "autoscaled blue-green": {
    firstPhase: "CordoningBlue",
    lastPhase: "DeletingBlue",
    drains: true,
    hasColours: true,
    boughtBy: "autoscaler",
    needsRoomFor: "nothing",
    // The days that it waits are there for such pods to end.
    blockersStopStart: false,
    canRollBack: false,
    longestForcedGrace: DAY,
    hasEvenPace: false,
    mayScaleDown: (phase, isNew) => isNew || phase === "WaitingToDrain",
  },
  "short-lived": {
    firstPhase: "Converging",
    drains: false,
    hasColours: false,
    boughtBy: "expiry",
    needsRoomFor: "nothing",
    blockersStopStart: false,
    canRollBack: true,
    longestForcedGrace: LIMITS.forcedGrace,
    hasEvenPace: false,
    mayScaleDown: (phase) => phase === "Converging",
  },
};

export const rulesOf = ({ strategy }: Pick<Rollout, "strategy">) => STRATEGY_RULES[strategy];

/** The rules of the pool's rollout, if it has one. */
export const rulesIn = ({ rollout }: PoolRecord) => rollout && rulesOf(rollout);

/** The rules of the pool's rollout, once that has passed its preflight. */
export const begunRulesIn = (record: PoolRecord) => (record.rollout?.begun ? rulesIn(record) : undefined);

/** Both colours are at full size, which leaves no place in the budget for any other machine. */
export const doublesPool = (rules: StrategyRules | undefined) => rules?.needsRoomFor === "all of green";

export const hasBegun = (rollout: Rollout) => rollout.begun === true || !rulesOf(rollout).drains;
