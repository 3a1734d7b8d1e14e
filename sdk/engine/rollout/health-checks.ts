/** The user's own checks, `health.http` and `health.prometheus`. */
import { SECOND } from "../../spec/duration.js";
import type { CheckName } from "../model/actions.js";
import type { ReconcileContext } from "../context.js";
import type { Rollout } from "../model/pool-record.js";

export const PROBE_EVERY = 10 * SECOND;

export const checksOf = (context: ReconcileContext) =>
  (["http", "prometheus"] as const).filter((check) => context.observed.sealed.checks[check]);

/** The last answer since this occasion came up. A check that fails is asked again. */
function answerOf(context: ReconcileContext, check: CheckName, occasion: string) {
  const last = context.trackOutcome("probe", `${check} ${occasion}`);
  const repeatAfter = last?.state === "done" && !last.result.passed ? PROBE_EVERY : Infinity;
  return context.latest(`${check} ${occasion}`, { kind: "probe", check }, repeatAfter);
}

/** A check that fails before anything has changed could not tell a bad revision. True once the rollout may start. */
export function checkBeforeStart(context: ReconcileContext, rollout: Rollout): boolean {
  const { startWhenFailing, failAfter } = context.settings.health;
  const answers = checksOf(context).map((check) => ({ check, answer: answerOf(context, check, "baseline") }));
  if (answers.some(({ answer }) => !answer)) return false;
  const failing = answers.flatMap(({ check, answer }) =>
    answer?.passed ? [] : { check, detail: answer?.detail ?? "" },
  );
  for (const failure of failing) {
    if (startWhenFailing) context.emit({ kind: "checkExcused", ...failure });
    else {
      const awaitDuration = context.awaitDuration(
        `failing at the start ${failure.check}`,
        Math.min(failAfter, 1.5 * PROBE_EVERY),
      );
      context.wait({ kind: "failingAtStart", ...failure }, awaitDuration ? "stuck" : "working");
    }
  }
  if (startWhenFailing) rollout.excused = failing.map(({ check }) => check);
  return startWhenFailing || !failing.length;
}

/** Whether every check has passed since this occasion came up. */
export function checksPass(context: ReconcileContext, occasion: string): boolean {
  const checks = checksOf(context).filter((check) => !context.record.rollout?.excused?.includes(check));
  return checks.map((check) => answerOf(context, check, occasion)).every((answer) => answer?.passed);
}
