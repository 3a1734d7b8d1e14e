/** An operator's commands, and the new attempt that each `pulumi up` makes. */
import { type Verb, VERBS } from "../../spec/stored.js";
import { retryFailures } from "../provisioning/unavailable-offerings.js";
import type { ReconcileContext } from "../context.js";
import type { PoolEvent } from "../model/reasons.js";
import { isForced } from "../model/node-commands.js";
import { retryHooks } from "../nodes/hooks.js";
import { failedHooksIn, isFrozen, type PoolRecord } from "../model/pool-record.js";
import {
  canRollBack,
  clearHalt,
  clearStops,
  enterPhase,
  haltByOperator,
  isUndoing,
  passWindows,
  rollBack,
} from "./state.js";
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
    failedHooksIn(record).length > 0 ||
    hasUnrecovered(record),
  rollback: canRollBack,
  complete: ({ phase }) => phase === "Soaking",
};

export function refusalOf(record: PoolRecord, { verb, now }: { verb: Verb; now?: boolean }): PoolEvent | undefined {
  if (ALLOWED[verb](record) || (now && record.rollout)) return undefined;
  const possible = VERBS.filter((it) => ALLOWED[it](record));
  return { kind: "commandRefused", verb, phase: record.phase, possible, strategy: record.rollout?.strategy };
}

function tryAgain(context: ReconcileContext, { byOperator }: { byOperator: boolean }) {
  const { record, accounts, now } = context;
  if (!record.rollout?.begun && !record.retirements.length) accounts.carryOver();
  clearStops(context, { byOperator });
  retryFailures(record, now);
  retryHooks(context);
}

const COMMANDS: Record<Verb, (context: ReconcileContext) => void> = {
  pause: (context) => haltByOperator(context, true),
  cancel: (context) => haltByOperator(context),
  resume(context) {
    // Resuming from a pause says nothing about the workloads.
    if (context.record.halt?.by !== "operator") context.accounts.accept();
    tryAgain(context, { byOperator: true });
  },
  rollback: (context) => rollBack(context, { by: "operator" }),
  complete(context) {
    clearHalt(context);
    enterPhase(context, "DeletingBlue");
  },
};

export function applyCommand(context: ReconcileContext) {
  const { record, spec } = context;
  if (spec.attempt !== record.attempt) tryAgain(context, { byOperator: false });
  record.attempt = spec.attempt;
  const stopper = record.halt?.by === "drain" ? record.halt.reason : undefined;
  if (stopper?.kind === "drainTimedOut" && isForced(context.view.nodes.get(stopper.node))) clearHalt(context);
  if (!spec.command || spec.command.id === record.command) return;
  const { id, verb, now } = spec.command;
  record.command = id;
  const refusal = refusalOf(record, spec.command);
  record.refused = refusal && { id, reason: refusal };
  context.emit(refusal ?? { kind: "commanded", verb });
  if (refusal) return;
  COMMANDS[verb](context);
  if (now) passWindows(context);
}
