/** Starts, redirects and ends rollouts as the spec's revision changes, and runs the strategy of the current one. */
import { revisionOf } from "../spec/revision.js";
import { standStill } from "./arbiter.js";
import { watchHealth } from "./gates.js";
import { countOf, isStanding } from "./members.js";
import type { Pass } from "./pass.js";
import { mayBegin } from "./preflight.js";
import type { Phase, Rollout, StrategyName } from "./record.js";
import { spare } from "./retire.js";
import type { Sizes } from "./sizes.js";
import { canRollBack, rollBack } from "./steering.js";
import { autoscaledBlueGreen } from "./strategies/autoscaled-blue-green.js";
import { blueGreen } from "./strategies/blue-green.js";
import { shortLived } from "./strategies/short-lived.js";
import { countOutdated, isSkipped, outdatedIn, type Plan, type Strategy } from "./strategies/strategy.js";
import { surge } from "./strategies/surge.js";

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
  record.rollout = { strategy, from, startedAt: pass.now, total, watched: "", skipped: [] };
  record.phase = STRATEGIES[strategy].first;
  pass.tell({ kind: "rolloutStarted", strategy, total, version: pass.spec.version });
}

/** Takes up a new revision of the spec, as soon as the running rollout allows. */
export function followSpec(pass: Pass) {
  const { record, spec } = pass;
  const { rollout, phase } = record;
  if (record.rolledBack?.revision !== spec.revision) record.rolledBack = undefined;
  if (spec.revision === record.target || record.rolledBack || phase === "DeletingBlue") return;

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
  const skipped = rollout.skipped.map(({ reason }) => reason);
  pass.wait({ kind: "unfinished", done: rollout.total - old.length, total: rollout.total, skipped }, "stuck");
}

/** Undefined when no rollout is running. */
export function planRollout(pass: Pass, sizes: Sizes): Plan | undefined {
  const { record } = pass;
  // Outdated machines with no rollout mean that the record was lost.
  const stray = record.rollout ? undefined : outdatedIn(pass).find(isStanding);
  if (stray) start(pass, stray.revision);

  const leaving = pass.members.some((member) => member.retirement && member.revision !== record.target);
  const finished = !outdatedIn(pass).length && !leaving && isWhole(pass, sizes);
  if (record.rollout && finished) {
    record.rollout = record.halt = undefined;
    // The pool's minimum applies again, and the spec may have moved on while the rollout could not follow.
    pass.revisit();
  }
  if (!record.rollout) {
    if (record.phase !== "Creating" || finished) pass.enter(record.rolledBack ? "RolledBack" : "Ready");
    return undefined;
  }

  if (!mayBegin(pass, record.rollout, sizes)) return { propose: () => standStill(), wishes: () => ({}) };
  if (pass.members.some((member) => isStanding(member) && !pass.isOutdated(member))) record.rollout.proven = true;
  const gated =
    record.rollout.proven &&
    !["RollingBack", "DeletingBlue", "Converging"].includes(record.phase) &&
    record.halt?.by !== "operator";
  const troubled = gated ? watchHealth(pass, record.rollout) : false;
  // A failed gate may just have replaced the rollout with its rollback.
  const { rollout } = record;
  reportSkipped(pass, rollout);
  return STRATEGIES[rollout.strategy].run({
    pass,
    rollout,
    sizes,
    troubled: troubled && record.phase !== "RollingBack",
  });
}
