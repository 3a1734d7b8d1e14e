/** Starts, redirects and ends rollouts as the spec's revision changes, and runs the strategy of the current one. */
import { noDisruption } from "../disruption/budget.js";
import { type Health, judgeHealth } from "./health-gates.js";
import { judgeCanary } from "./canary.js";
import { checksPass } from "./health-checks.js";
import { countOf, isActive } from "../model/pool-member.js";
import { holdOn } from "../model/node-commands.js";
import type { ReconcileContext } from "../context.js";
import { workloadsOn } from "../workloads/pod-classes.js";
import { runPreflight } from "./preflight.js";
import { isSkipped, type Rollout } from "../model/pool-record.js";
import {
  canRollBack,
  endRollout,
  enterPhase,
  failGate,
  forgetOtherRollback,
  isPastReturn,
  retarget,
  rollBack,
  startRollout,
} from "./state.js";
import { awaitRecovery, movedAndShort } from "../workloads/shortfalls.js";
import { countBlueAgain, type Sizes, wantedSizes } from "../provisioning/desired-size.js";
import { cancelTermination } from "../termination/state.js";
import { chooseStrategy, STRATEGIES } from "./strategies/index.js";
import { begunRulesIn, doublesPool, rulesOf } from "./strategies/rules.js";
import { countOutdated, outdatedIn, type Plan } from "./strategies/strategy.js";

const start = (context: ReconcileContext, from: string) =>
  startRollout(context, chooseStrategy(context, from), from, countOutdated(context));

/** Takes up a new revision of the spec, as soon as the running rollout allows. */
export function syncRevision(context: ReconcileContext) {
  const { record, spec } = context;
  const { rollout, phase, halt } = record;
  forgetOtherRollback(context);
  if (spec.revision === record.target || record.rolledBack || isPastReturn(record)) return;

  const isReverted = spec.revision === rollout?.from;
  // There is no room for a third colour, so blue-green undoes the second revision before it starts on the third.
  const mustUndoFirst = doublesPool(begunRulesIn(record));
  if (canRollBack(record) && (isReverted || mustUndoFirst)) {
    if (isReverted || halt?.by !== "operator") rollBack(context);
    return;
  }
  if (phase === "RollingBack" && mustUndoFirst) return;

  const lastHealthy = rollout && !isReverted ? rollout.from : record.target;
  const countedOnlyGreen = begunRulesIn(record)?.boughtBy === "autoscaler";
  retarget(context);
  for (const member of context.members)
    if (member.termination?.cause === "upgrade" || member.termination?.cause === "rollback")
      cancelTermination(context, member);
  if (countedOnlyGreen) countBlueAgain(context);
  if (outdatedIn(context).some(isActive)) start(context, lastHealthy);
  else endRollout(context);
}

const isWhole = (context: ReconcileContext, sizes: Sizes) =>
  context
    .zones()
    .every((zone) => countOf(context.inZone(zone), (it) => isActive(it) && !it.launch) >= (sizes[zone] ?? 0));

/** With `skip`, a rollout that has done all that it can stays open, and says what is left. */
function reportSkipped(context: ReconcileContext, rollout: Rollout) {
  const old = outdatedIn(context);
  const { phase } = context.record;
  const isLastPhase = phase === (rulesOf(rollout).lastPhase ?? phase) || phase === "RollingBack";
  if (!isLastPhase || !old.length || !old.every((member) => isSkipped(rollout, member))) return;
  const skipped = [
    ...old.flatMap(({ node }) => holdOn(node) ?? []),
    ...rollout.skipped.flatMap(({ reason }) => reason ?? []),
  ];
  context.wait({ kind: "unfinished", done: rollout.total - old.length, total: rollout.total, skipped }, "stuck");
}

/** Notes how each workload of the pool stands, unless that has been done for this rollout. */
function openAccounts(context: ReconcileContext, rollout: Rollout) {
  if (rollout.accountsOpened) return;
  rollout.accountsOpened = true;
  for (const member of context.members)
    for (const workload of workloadsOn(context, member.node)) context.accounts.open(workload);
}

function watchGates(context: ReconcileContext, rollout: Rollout): Health {
  const { phase, halt } = context.record;
  const gated = rollout.proven && phase !== "RollingBack" && phase !== "Converging" && halt?.by !== "operator";
  // The last machines of blue are going, and nothing that a gate could find would bring them back.
  const hasBlue = outdatedIn(context).some((member) => member.termination?.stage !== "deleting");
  if (!gated || (phase === "DeletingBlue" && !hasBlue && !movedAndShort(context).length)) return { troubled: false };
  const health = judgeHealth(context, rollout);
  if (health.failure) failGate(context, health.failure.evidence, health.failure.blamesRevision);
  return health;
}

/** Replacing every machine is not success yet: the workloads that have moved must be back, and the checks pass. */
function awaitSuccess(context: ReconcileContext, rollout: Rollout, { troubled }: Health): boolean {
  const { halt, rolledBack, phase } = context.record;
  const shortfalls = movedAndShort(context);
  // A rollback has failed already, so it does not hold on for a workload that stays short.
  const stillComing = shortfalls.filter(({ overdue }) => !overdue);
  if (rolledBack) return awaitRecovery(context, stillComing);
  if (halt?.by === "gate" || !awaitRecovery(context, shortfalls)) return false;
  const isChecked = rollout.begun && phase !== "RollingBack" && phase !== "DeletingBlue";
  return !isChecked || (!troubled && checksPass(context, "end"));
}

function finish(context: ReconcileContext) {
  const { accounts } = context;
  for (const [workload, { state, zones: before }] of accounts.ledger) {
    const after = state === "moved" && before.length > 1 ? accounts.zonesOf(workload) : before;
    const couldCover = Math.min(before.length, accounts.of(workload).ready);
    if (after.length < couldCover) context.emit({ kind: "fewerZones", workload, before, after });
  }
  endRollout(context);
  // The pool's minimum applies again, and the spec may have moved on while the rollout could not follow.
  context.revisit();
}

/** A rollout that only waits for its time lets the pool grow meanwhile. One that has been refused buys only repairs. */
function planBeforeStart(context: ReconcileContext, rollout: Rollout): Plan {
  const isDeferred =
    context.record.halt !== undefined || context.waits.some(({ reason }) => ["window", "after"].includes(reason.kind));
  const limit = isDeferred || context.settings.autoscaling ? undefined : rollout.total;
  return { propose: () => ({ ...noDisruption(), limit }), nodeStateOf: () => ({}) };
}

/** Undefined when no rollout is running. */
export function planRollout(context: ReconcileContext): Plan | undefined {
  const { record } = context;
  // Outdated machines with no rollout mean that the record was lost.
  const stray = record.rollout ? undefined : outdatedIn(context).find(isActive);
  if (stray) start(context, stray.revision);
  const isReplaced = () =>
    !outdatedIn(context).length &&
    !context.members.some((it) => it.termination && context.isOutdated(it)) &&
    isWhole(context, wantedSizes(context));

  let health: Health = { troubled: false };
  if (record.rollout) {
    if (!isReplaced() && !runPreflight(context, record.rollout, wantedSizes(context)))
      return planBeforeStart(context, record.rollout);
    if (record.rollout.begun) openAccounts(context, record.rollout);
    if (context.members.some((it) => isActive(it) && !context.isOutdated(it))) record.rollout.proven = true;
    health = watchGates(context, record.rollout);
    if (!health.troubled && !record.halt) judgeCanary(context, record.rollout);
    // A failed gate may just have replaced the rollout with its rollback.
    if (isReplaced() && awaitSuccess(context, record.rollout, health)) finish(context);
  }
  const { rollout } = record;
  if (!rollout) {
    if (record.phase !== "Creating" || isReplaced()) enterPhase(context, record.rolledBack ? "RolledBack" : "Ready");
    return undefined;
  }
  reportSkipped(context, rollout);
  const troubled = health.troubled && record.phase !== "RollingBack";
  return STRATEGIES[rollout.strategy]({ context, rollout, sizes: wantedSizes(context), troubled });
}
