/** The only writer of a pool's phase, target revision, rollout and stops. */
import { forgetFailures } from "../provisioning/unavailable-offerings.js";
import type { ReconcileContext } from "../context.js";
import type { Evidence, Reason } from "../model/reasons.js";
import type { Phase, PoolRecord, Stop, StrategyName } from "../model/pool-record.js";
import { cancelUpgradeTerminations } from "../termination/state.js";
import { hasBegun, rulesIn, STRATEGY_RULES } from "./strategies/rules.js";

/** Only a failed gate stops the deletion of blue. */
export const isPastReturn = ({ phase, halt }: PoolRecord) => phase === "DeletingBlue" && halt?.by !== "gate";

export const canRollBack = (record: PoolRecord) =>
  rulesIn(record)?.canRollBack === true && !isPastReturn(record) && record.rollout?.from !== record.target;

/** A rollback that moves pods runs to its end. One that only waits for machines to expire can be given up. */
export const isUndoing = (record: PoolRecord) => record.phase === "RollingBack" && rulesIn(record)?.drains !== false;

/** The revision of a machine that is launched now. It is the last healthy one until the rollout may go ahead. */
export function launchRevision(context: ReconcileContext): string {
  const { halt, rollout, target, joinFailures } = context.record;
  if (!rollout || !context.template(rollout.from)) return target;
  // An operator's pause keeps a gate from acting on machines that never join, and they must not be bought again.
  const hasFailed = halt?.by === "gate" || (halt !== undefined && joinFailures !== undefined);
  return !hasBegun(rollout) || hasFailed ? rollout.from : target;
}

export function enterPhase(context: ReconcileContext, phase: Phase) {
  if (context.record.phase !== phase) context.emit({ kind: "phase", phase });
  context.record.phase = phase;
}

export function startRollout(context: ReconcileContext, strategy: StrategyName, from: string, total: number) {
  const { record } = context;
  record.rollout = { strategy, from, startedAt: context.now, total, skipped: [] };
  record.phase = STRATEGY_RULES[strategy].firstPhase;
  context.emit({ kind: "rolloutStarted", strategy, total, version: context.spec.version });
}

/** Drops the running rollout, if any, for the spec's revision. An operator's pause stays. */
export function retarget({ record, spec }: ReconcileContext) {
  record.target = spec.revision;
  record.rollout = undefined;
  forgetFailures(record);
  if (record.halt?.by !== "operator") record.halt = undefined;
}

export function endRollout({ record }: ReconcileContext) {
  record.rollout = undefined;
  record.halt = undefined;
  record.urgent = undefined;
}

export function passWindows({ record, spec }: ReconcileContext) {
  record.urgent = spec.revision;
}

export function startDeletion(context: ReconcileContext) {
  cancelUpgradeTerminations(context);
  endRollout(context);
  context.record.rolledBack = undefined;
  enterPhase(context, "Deleting");
}

/** `frozen` is the command `pause`, and without it this is `cancel`. */
export function haltByOperator({ record }: ReconcileContext, frozen?: true) {
  record.halt = { by: "operator", frozen };
}

export function haltForDrain({ record }: ReconcileContext, reason: Reason) {
  record.halt ??= { by: "drain", reason };
}

export function clearHalt({ record }: ReconcileContext) {
  record.halt = undefined;
}

/** Lets the rollout go on, or start again after a rollback. Only a command ends what an operator has stopped. */
export function clearStops({ record }: ReconcileContext, { byOperator }: { byOperator: boolean }) {
  const ends = (stop: Stop | undefined) => byOperator || stop?.by !== "operator";
  if (ends(record.halt)) record.halt = undefined;
  if (ends(record.rolledBack) && !isUndoing(record)) record.rolledBack = undefined;
  if (record.rollout) record.rollout.skipped = [];
}

/** A rollback holds the pool back only from the revision that it undid. */
export function forgetOtherRollback({ record, spec }: ReconcileContext) {
  if (record.rolledBack?.revision !== spec.revision) record.rolledBack = undefined;
}

/** With `stop`, the pool then stays on the old revision although the spec asks for the new one. */
export function rollBack(context: ReconcileContext, stop?: Stop) {
  const { record } = context;
  if (!record.rollout) return;
  const { strategy, from } = record.rollout;
  record.rolledBack = stop && { ...stop, revision: record.target };
  record.target = from;
  record.halt = undefined;
  forgetFailures(record);
  const total = context.members.filter((member) => member.machine && context.isOutdated(member)).length;
  // The old revision has served, so it needs no preflight and no canary.
  const passed = { begun: true, proven: true, verified: true } as const;
  record.rollout = { strategy, from, startedAt: context.now, total, skipped: [], ...passed };
  cancelUpgradeTerminations(context);
  enterPhase(context, "RollingBack");
}

export function failGate(context: ReconcileContext, evidence: Evidence, blamesRevision = true) {
  const { record } = context;
  if (record.halt?.by === "gate" || record.phase === "RollingBack") return;
  const reason = { kind: "gateFailed", evidence } as const;
  context.emit(reason);
  // An operator who has paused is in charge, and decides what happens next.
  if (record.halt?.by === "operator") return;
  record.halt = { by: "gate", reason };
  const possible = blamesRevision && canRollBack(record) && context.template(record.rollout?.from ?? "");
  if (possible && context.settings.health.onFailure === "rollback") rollBack(context, record.halt);
  else cancelUpgradeTerminations(context);
}
