/** Stops, continues and reverses a rollout, for an operator's command or a failed gate. */
import { type Verb, VERBS } from "../spec/stored.js";
import type { Pass } from "./pass.js";
import type { Evidence, Happening } from "./reasons.js";
import { hasBegun, isFrozen, type PoolRecord, type Stop } from "./record.js";
import { spareAll } from "./spare.js";

/** Only a failed gate stops the deletion of blue. */
export const isPastReturn = ({ phase, halt }: PoolRecord) => phase === "DeletingBlue" && halt?.by !== "gate";

/** GKE never rolls back its autoscaled strategy. */
export const canRollBack = (record: PoolRecord) =>
  record.rollout !== undefined &&
  record.rollout.strategy !== "autoscaled blue-green" &&
  !isPastReturn(record) &&
  record.rollout.from !== record.target;

/** A rollback that moves pods runs to its end. A short-lived one only waits, so it can be given up at any time. */
const isUndoing = ({ phase, rollout }: PoolRecord) => phase === "RollingBack" && rollout?.strategy !== "short-lived";

const isStoppable = ({ rollout, phase }: PoolRecord) =>
  rollout !== undefined && rollout.strategy !== "short-lived" && phase !== "DeletingBlue";

/** A recycle or a shrink drains nodes too, with no rollout. */
const isDrainingAlone = ({ rollout, retirements, phase }: PoolRecord) =>
  (!rollout || phase === "Converging") && phase !== "Deleting" && retirements.some(({ stage }) => stage !== "deleting");

/** Outside a running rollout, the ledger holds only workloads that have not recovered. */
const hasUnrecovered = ({ rollout, workloads, retirements }: PoolRecord) =>
  Boolean(workloads) && !rollout?.begun && !retirements.length;

const ALLOWED: Record<Verb, (record: PoolRecord) => boolean> = {
  pause: (record) => (isStoppable(record) || isDrainingAlone(record)) && !isFrozen(record),
  cancel: (record) => isStoppable(record) && record.halt?.by !== "operator",
  resume: (record) =>
    Boolean(record.halt ?? record.rollout?.skipped.length) ||
    (record.rolledBack !== undefined && !isUndoing(record)) ||
    hasUnrecovered(record),
  rollback: canRollBack,
  complete: ({ phase }) => phase === "Soaking",
};

export function refusalOf(record: PoolRecord, verb: Verb): Happening | undefined {
  if (ALLOWED[verb](record)) return undefined;
  const possible = VERBS.filter((it) => ALLOWED[it](record));
  return { kind: "commandRefused", verb, phase: record.phase, possible, strategy: record.rollout?.strategy };
}

/** While a failed gate holds the pool, or a rollout may not start yet, a missing machine has the last healthy revision. */
export function launchRevision(pass: Pass): string {
  const { halt, rollout, target, joinFailures } = pass.record;
  if (!rollout || !pass.template(rollout.from)) return target;
  // An operator's pause keeps a gate from acting on machines that never join, and they must not be bought again.
  const hasFailed = halt?.by === "gate" || (halt !== undefined && joinFailures !== undefined);
  return !hasBegun(rollout) || hasFailed ? rollout.from : target;
}

/** With `stop`, the pool then stays on the old revision although the spec asks for the new one. */
export function rollBack(pass: Pass, stop?: Stop) {
  const { record } = pass;
  if (!record.rollout) return;
  const { strategy, from } = record.rollout;
  record.rolledBack = stop && { ...stop, revision: record.target };
  record.target = from;
  record.halt = record.joinFailures = undefined;
  record.backoffs = [];
  const total = pass.members.filter((member) => member.machine && pass.isOutdated(member)).length;
  record.rollout = {
    strategy,
    from,
    startedAt: pass.now,
    total,
    skipped: [],
    begun: true,
    proven: true,
    verified: true,
  };
  spareAll(pass);
  pass.enter("RollingBack");
}

export function failGate(pass: Pass, evidence: Evidence, blamesRevision = true) {
  const { record } = pass;
  if (record.halt?.by === "gate" || record.phase === "RollingBack") return;
  const reason = { kind: "gateFailed", evidence } as const;
  pass.tell(reason);
  // An operator who has paused is in charge, and decides what happens next.
  if (record.halt?.by === "operator") return;
  record.halt = { by: "gate", reason };
  const possible = blamesRevision && canRollBack(record) && pass.template(record.rollout?.from ?? "");
  if (possible && pass.settings.health.onFailure === "rollback") rollBack(pass, record.halt);
  else spareAll(pass);
}

function tryAgain({ record, accounts, now }: Pass) {
  if (!record.rollout?.begun && !record.retirements.length) accounts.carryOver();
  if (record.halt?.by !== "operator") record.halt = undefined;
  if (record.rolledBack?.by !== "operator" && !isUndoing(record)) record.rolledBack = undefined;
  if (record.rollout) record.rollout.skipped = [];
  record.joinFailures = undefined;
  record.backoffs = record.backoffs.filter(({ failure }) => failure.kind !== "invalid" && failure.kind !== "denied");
  for (const backoff of record.backoffs) backoff.until = Math.min(backoff.until, now);
}

const EFFECTS: Record<Verb, (pass: Pass) => void> = {
  pause: ({ record }) => (record.halt = { by: "operator", frozen: true }),
  cancel: ({ record }) => (record.halt = { by: "operator" }),
  resume(pass) {
    // Resuming from a pause says nothing about the workloads.
    if (pass.record.halt?.by !== "operator") pass.accounts.accept();
    pass.record.halt = undefined;
    if (!isUndoing(pass.record)) pass.record.rolledBack = undefined;
    tryAgain(pass);
  },
  rollback: (pass) => rollBack(pass, { by: "operator" }),
  complete(pass) {
    pass.record.halt = undefined;
    pass.enter("DeletingBlue");
  },
};

export function obey(pass: Pass) {
  const { record, spec } = pass;
  if (spec.attempt !== record.attempt) tryAgain(pass);
  record.attempt = spec.attempt;
  if (!spec.command || spec.command.id === record.command) return;
  const { id, verb } = spec.command;
  record.command = id;
  const refusal = refusalOf(record, verb);
  record.refused = refusal && { id, reason: refusal };
  pass.tell(refusal ?? { kind: "commanded", verb });
  if (!refusal) EFFECTS[verb](pass);
}
