/** Starts, redirects and ends rollouts as the spec's revision changes, and runs the strategy of the current one. */
import { standStill } from "../disruption/budget.js";
import { type Health, judgeHealth } from "./health-gates.js";
import { checksPass } from "./health-checks.js";
import { countOf, isStanding } from "../model/pool-member.js";
import type { Pass } from "../context.js";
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
import { type Sizes, wantedSizes } from "../provisioning/desired-size.js";
import { spare } from "../termination/state.js";
import { chooseStrategy, STRATEGIES } from "./strategies/index.js";
import { begunRulesIn, doublesPool, rulesOf } from "./strategies/rules.js";
import { countOutdated, outdatedIn, type Plan } from "./strategies/strategy.js";
import { nextOpening } from "../disruption/maintenance-windows.js";

const start = (pass: Pass, from: string) => startRollout(pass, chooseStrategy(pass, from), from, countOutdated(pass));

/** Takes up a new revision of the spec, as soon as the running rollout allows. */
export function followSpec(pass: Pass) {
  const { record, spec } = pass;
  const { rollout, phase, halt } = record;
  forgetOtherRollback(pass);
  if (spec.revision === record.target || record.rolledBack || isPastReturn(record)) return;

  const isReverted = spec.revision === rollout?.from;
  // There is no room for a third colour, so blue-green undoes the second revision before it starts on the third.
  const mustUndoFirst = doublesPool(begunRulesIn(record));
  if (canRollBack(record) && (isReverted || mustUndoFirst)) {
    if (isReverted || halt?.by !== "operator") rollBack(pass);
    return;
  }
  if (phase === "RollingBack" && mustUndoFirst) return;

  const lastHealthy = rollout && !isReverted ? rollout.from : record.target;
  retarget(pass);
  for (const member of pass.members)
    if (member.retirement?.cause === "upgrade" || member.retirement?.cause === "rollback") spare(pass, member);
  if (outdatedIn(pass).some(isStanding)) start(pass, lastHealthy);
  else endRollout(pass);
}

const isWhole = (pass: Pass, sizes: Sizes) =>
  pass.zones().every((zone) => countOf(pass.inZone(zone), (it) => isStanding(it) && !it.launch) >= (sizes[zone] ?? 0));

/** With `skip`, a rollout that has done all that it can stays open, and says what is left. */
function reportSkipped(pass: Pass, rollout: Rollout) {
  const old = outdatedIn(pass);
  const { phase } = pass.record;
  const isLastPhase = phase === (rulesOf(rollout).lastPhase ?? phase);
  if (!isLastPhase || !old.length || !old.every((member) => isSkipped(rollout, member))) return;
  const skipped = rollout.skipped.flatMap(({ reason }) => reason ?? []);
  pass.wait({ kind: "unfinished", done: rollout.total - old.length, total: rollout.total, skipped }, "stuck");
}

/** Notes how each workload of the pool stands, unless that has been done for this rollout. */
function openAccounts(pass: Pass, rollout: Rollout) {
  if (rollout.accountsOpened) return;
  rollout.accountsOpened = true;
  for (const member of pass.members)
    for (const workload of workloadsOn(pass, member.node)) pass.accounts.open(workload);
}

function watchGates(pass: Pass, rollout: Rollout): Health {
  const { phase, halt } = pass.record;
  const gated = rollout.proven && phase !== "RollingBack" && phase !== "Converging" && halt?.by !== "operator";
  // The last machines of blue are going, and nothing that a gate could find would bring them back.
  const hasBlue = outdatedIn(pass).some((member) => member.retirement?.stage !== "deleting");
  if (!gated || (phase === "DeletingBlue" && !hasBlue && !movedAndShort(pass).length)) return { troubled: false };
  const health = judgeHealth(pass, rollout);
  if (health.failure) failGate(pass, health.failure.evidence, health.failure.blamesRevision);
  return health;
}

/** Replacing every machine is not success yet: the workloads that have moved must be back, and the checks pass. */
function awaitSuccess(pass: Pass, rollout: Rollout, { troubled }: Health): boolean {
  const { halt, rolledBack, phase } = pass.record;
  const shortfalls = movedAndShort(pass);
  // A rollback has failed already, so it does not hold on for a workload that stays short.
  const stillComing = shortfalls.filter(({ overdue }) => !overdue);
  if (rolledBack) return awaitRecovery(pass, stillComing);
  if (halt?.by === "gate" || !awaitRecovery(pass, shortfalls)) return false;
  const isChecked = rollout.begun && phase !== "RollingBack" && phase !== "DeletingBlue";
  return !isChecked || (!troubled && checksPass(pass, "end"));
}

function finish(pass: Pass) {
  const { accounts } = pass;
  for (const [workload, { state, zones: before }] of accounts.ledger) {
    const after = state === "moved" && before.length > 1 ? accounts.zonesOf(workload) : before;
    const couldCover = Math.min(before.length, accounts.of(workload).ready);
    if (after.length < couldCover) pass.tell({ kind: "fewerZones", workload, before, after });
  }
  endRollout(pass);
  // The pool's minimum applies again, and the spec may have moved on while the rollout could not follow.
  pass.revisit();
}

/** A rollout that only waits for its time lets the pool grow meanwhile. One that has been refused buys only repairs. */
function planBeforeStart(pass: Pass, rollout: Rollout): Plan {
  const isDeferred = pass.record.halt !== undefined || nextOpening(pass) !== undefined;
  const limit = isDeferred || pass.settings.autoscaling ? undefined : rollout.total;
  return { propose: () => ({ ...standStill(), limit }), wishes: () => ({}) };
}

/** Undefined when no rollout is running. */
export function planRollout(pass: Pass): Plan | undefined {
  const { record } = pass;
  // Outdated machines with no rollout mean that the record was lost.
  const stray = record.rollout ? undefined : outdatedIn(pass).find(isStanding);
  if (stray) start(pass, stray.revision);
  const isReplaced = () =>
    !outdatedIn(pass).length &&
    !pass.members.some((it) => it.retirement && pass.isOutdated(it)) &&
    isWhole(pass, wantedSizes(pass));

  let health: Health = { troubled: false };
  if (record.rollout) {
    if (!isReplaced() && !runPreflight(pass, record.rollout, wantedSizes(pass)))
      return planBeforeStart(pass, record.rollout);
    if (record.rollout.begun) openAccounts(pass, record.rollout);
    if (pass.members.some((it) => isStanding(it) && !pass.isOutdated(it))) record.rollout.proven = true;
    health = watchGates(pass, record.rollout);
    // A failed gate may just have replaced the rollout with its rollback.
    if (isReplaced() && awaitSuccess(pass, record.rollout, health)) finish(pass);
  }
  const { rollout } = record;
  if (!rollout) {
    if (record.phase !== "Creating" || isReplaced()) enterPhase(pass, record.rolledBack ? "RolledBack" : "Ready");
    return undefined;
  }
  reportSkipped(pass, rollout);
  const troubled = health.troubled && record.phase !== "RollingBack";
  return STRATEGIES[rollout.strategy]({ pass, rollout, sizes: wantedSizes(pass), troubled });
}
