/** An operator's commands, and the new attempt that each `pulumi up` makes. */
import { type Verb, VERBS } from "../../spec/stored.js";
import { retryFailures } from "../provisioning/unavailable-offerings.js";
import type { Pass } from "../context.js";
import type { Happening } from "../model/reasons.js";
import { isFrozen, type PoolRecord } from "../model/pool-record.js";
import { canRollBack, clearHalt, clearStops, enterPhase, haltByOperator, isUndoing, rollBack } from "./state.js";
import { rulesIn } from "./strategies/rules.js";

const isStoppable = (record: PoolRecord) => rulesIn(record)?.drains === true && record.phase !== "DeletingBlue";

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

function tryAgain(pass: Pass, { byOperator }: { byOperator: boolean }) {
  const { record, accounts, now } = pass;
  if (!record.rollout?.begun && !record.retirements.length) accounts.carryOver();
  clearStops(pass, { byOperator });
  retryFailures(record, now);
}

const COMMANDS: Record<Verb, (pass: Pass) => void> = {
  pause: (pass) => haltByOperator(pass, true),
  cancel: (pass) => haltByOperator(pass),
  resume(pass) {
    // Resuming from a pause says nothing about the workloads.
    if (pass.record.halt?.by !== "operator") pass.accounts.accept();
    tryAgain(pass, { byOperator: true });
  },
  rollback: (pass) => rollBack(pass, { by: "operator" }),
  complete(pass) {
    clearHalt(pass);
    enterPhase(pass, "DeletingBlue");
  },
};

export function obey(pass: Pass) {
  const { record, spec } = pass;
  if (spec.attempt !== record.attempt) tryAgain(pass, { byOperator: false });
  record.attempt = spec.attempt;
  if (!spec.command || spec.command.id === record.command) return;
  const { id, verb } = spec.command;
  record.command = id;
  const refusal = refusalOf(record, verb);
  record.refused = refusal && { id, reason: refusal };
  pass.tell(refusal ?? { kind: "commanded", verb });
  if (!refusal) COMMANDS[verb](pass);
}
