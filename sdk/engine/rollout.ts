/** Starts, redirects and ends rollouts as the spec's revision changes, and runs the strategy of the current one. */
import { revisionOf } from "../spec/revision.js";
import { standStill } from "./arbiter.js";
import { type Health, judgeHealth } from "./gates.js";
import { checksPass } from "./health-checks.js";
import { countOf, isStanding } from "./members.js";
import type { Pass } from "./pass.js";
import { workloadsOn } from "./pod-classes.js";
import { mayBegin } from "./preflight.js";
import { isSkipped, type Phase, type Rollout, type StrategyName } from "./record.js";
import { awaitRecovery, movedAndShort } from "./shortfalls.js";
import type { Sizes } from "./sizes.js";
import { spare } from "./spare.js";
import { canRollBack, failGate, isPastReturn, rollBack } from "./steering.js";
import { autoscaledBlueGreen } from "./strategies/autoscaled-blue-green.js";
import { blueGreen } from "./strategies/blue-green.js";
import { shortLived } from "./strategies/short-lived.js";
import { countOutdated, outdatedIn, type Plan, type Strategy } from "./strategies/strategy.js";
import { surge } from "./strategies/surge.js";
import { closedUntil } from "./windows.js";

const STRATEGIES: Record<StrategyName, { run: Strategy; first: Phase }> = {
  surge: { run: surge, first: "Surging" },
  "blue-green": { run: blueGreen, first: "CreatingGreen" },
  "autoscaled blue-green": { run: autoscaledBlueGreen, first: "CordoningBlue" },
  "short-lived": { run: shortLived, first: "Converging" },
};

/** As on GKE, a change of resource labels alone surges even in a blue-green pool. */
function strategyFor(pass: Pass, from: string): StrategyName {
  const [before, after] = [pass.template(from), pass.template(pass.record.target)];
  const { strategy, waitForDrain } = pass.settings.upgradeSettings;
  const expires = outdatedIn(pass).every(
    ({ machine }) => machine?.expiresAt !== undefined || machine?.state === "queued",
  );
  if (after?.nodeConfig.flexStart && expires) return "short-lived";
  const [left, right] = [before, after].map(
    (it) => it && revisionOf({ ...it, nodeConfig: { ...it.nodeConfig, resourceLabels: undefined } }),
  );
  if (strategy !== "BLUE_GREEN" || left === right) return "surge";
  return waitForDrain === undefined ? "blue-green" : "autoscaled blue-green";
}

function start(pass: Pass, from: string) {
  const { record } = pass;
  const strategy = strategyFor(pass, from);
  const total = countOutdated(pass);
  record.rollout = { strategy, from, startedAt: pass.now, total, skipped: [] };
  record.phase = STRATEGIES[strategy].first;
  pass.tell({ kind: "rolloutStarted", strategy, total, version: pass.spec.version });
}

/** Takes up a new revision of the spec, as soon as the running rollout allows. */
export function followSpec(pass: Pass) {
  const { record, spec } = pass;
  const { rollout, phase } = record;
  if (record.rolledBack?.revision !== spec.revision) record.rolledBack = undefined;
  if (spec.revision === record.target || record.rolledBack || isPastReturn(record)) return;

  const doubles = rollout?.strategy === "blue-green" && rollout.begun;
  // There is no room for a third colour, so blue-green undoes the second revision before it starts on the third.
  if (canRollBack(record) && (spec.revision === rollout?.from || doubles)) {
    const { halt } = record;
    if (halt?.by === "operator" && spec.revision !== rollout?.from) return;
    return rollBack(pass);
  }
  if (phase === "RollingBack" && doubles) return;

  const from = rollout && rollout.from !== spec.revision ? rollout.from : record.target;
  record.target = spec.revision;
  record.rollout = record.joinFailures = undefined;
  record.backoffs = [];
  if (record.halt?.by !== "operator") record.halt = undefined;
  for (const member of pass.members)
    if (member.retirement?.cause === "upgrade" || member.retirement?.cause === "rollback") spare(pass, member);
  if (outdatedIn(pass).some(isStanding)) start(pass, from);
  else record.halt = undefined;
}

const isWhole = (pass: Pass, sizes: Sizes) =>
  pass.zones().every((zone) => countOf(pass.inZone(zone), (it) => isStanding(it) && !it.launch) >= (sizes[zone] ?? 0));

/** With `skip`, a rollout that has done all that it can stays open, and says what is left. */
function reportSkipped(pass: Pass, rollout: Rollout) {
  const old = outdatedIn(pass);
  const lastPhase = rollout.strategy === "surge" || pass.record.phase === "DeletingBlue";
  if (!lastPhase || !old.length || !old.every((member) => isSkipped(rollout, member))) return;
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
function hasSucceeded(pass: Pass, rollout: Rollout, { troubled }: Health): boolean {
  const { halt, rolledBack, phase } = pass.record;
  if (rolledBack)
    return !awaitRecovery(
      pass,
      movedAndShort(pass).filter(({ overdue }) => !overdue),
    );
  if (halt?.by === "gate" || awaitRecovery(pass, movedAndShort(pass))) return false;
  const isChecked = rollout.begun && phase !== "RollingBack" && phase !== "DeletingBlue";
  return !isChecked || (!troubled && checksPass(pass, "end"));
}

function finish(pass: Pass) {
  const { record, accounts } = pass;
  for (const [workload, { state, zones: before }] of accounts.ledger) {
    const after = state === "moved" && before.length > 1 ? accounts.zonesOf(workload) : before;
    const couldCover = Math.min(before.length, accounts.of(workload).ready);
    if (after.length < couldCover) pass.tell({ kind: "fewerZones", workload, before, after });
  }
  record.rollout = record.halt = undefined;
  // The pool's minimum applies again, and the spec may have moved on while the rollout could not follow.
  pass.revisit();
}

/** A rollout that only waits for its time lets the pool grow meanwhile. One that has been refused buys only repairs. */
function planBeforeStart(pass: Pass, rollout: Rollout): Plan {
  const isDeferred = pass.record.halt !== undefined || closedUntil(pass) !== undefined;
  const limit = isDeferred || pass.settings.autoscaling ? undefined : rollout.total;
  return { propose: () => ({ ...standStill(), limit }), wishes: () => ({}) };
}

/** Undefined when no rollout is running. */
export function planRollout(pass: Pass, sizes: Sizes): Plan | undefined {
  const { record } = pass;
  // Outdated machines with no rollout mean that the record was lost.
  const stray = record.rollout ? undefined : outdatedIn(pass).find(isStanding);
  if (stray) start(pass, stray.revision);
  const isReplaced = () =>
    !outdatedIn(pass).length &&
    !pass.members.some((it) => it.retirement && pass.isOutdated(it)) &&
    isWhole(pass, sizes);

  let health: Health = { troubled: false };
  if (record.rollout) {
    if (!isReplaced() && !mayBegin(pass, record.rollout, sizes)) return planBeforeStart(pass, record.rollout);
    if (record.rollout.begun) openAccounts(pass, record.rollout);
    if (pass.members.some((it) => isStanding(it) && !pass.isOutdated(it))) record.rollout.proven = true;
    health = watchGates(pass, record.rollout);
    // A failed gate may just have replaced the rollout with its rollback.
    if (isReplaced() && hasSucceeded(pass, record.rollout, health)) finish(pass);
  }
  const { rollout } = record;
  if (!rollout) {
    if (record.phase !== "Creating" || isReplaced()) pass.enter(record.rolledBack ? "RolledBack" : "Ready");
    return undefined;
  }
  reportSkipped(pass, rollout);
  const troubled = health.troubled && record.phase !== "RollingBack";
  return STRATEGIES[rollout.strategy].run({ pass, rollout, sizes, troubled });
}
