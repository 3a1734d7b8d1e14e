/** The user's own checks, `health.http` and `health.prometheus`. */
import { SECOND } from "../../spec/duration.js";
import type { CheckName } from "../model/actions.js";
import type { Pass } from "../context.js";
import type { Rollout } from "../model/pool-record.js";

export const PROBE_EVERY = 10 * SECOND;

export const checksOf = (pass: Pass) =>
  (["http", "prometheus"] as const).filter((check) => pass.seen.sealed.checks[check]);

/** The last answer since this occasion came up. A check that fails is asked again. */
function answerOf(pass: Pass, check: CheckName, occasion: string) {
  const last = pass.outcome("probe", `${check} ${occasion}`);
  const repeatAfter = last?.state === "done" && !last.result.passed ? PROBE_EVERY : Infinity;
  return pass.latest(`${check} ${occasion}`, { kind: "probe", check }, repeatAfter);
}

/** A check that fails before anything has changed could not tell a bad revision. True once the rollout may start. */
export function checkBeforeStart(pass: Pass, rollout: Rollout): boolean {
  const { startWhenFailing, failAfter } = pass.settings.health;
  const answers = checksOf(pass).map((check) => ({ check, answer: answerOf(pass, check, "baseline") }));
  if (answers.some(({ answer }) => !answer)) return false;
  const failing = answers.flatMap(({ check, answer }) =>
    answer?.passed ? [] : { check, detail: answer?.detail ?? "" },
  );
  for (const failure of failing) {
    if (startWhenFailing) pass.tell({ kind: "checkExcused", ...failure });
    else {
      const lasted = pass.lasted(`failing at the start ${failure.check}`, Math.min(failAfter, 1.5 * PROBE_EVERY));
      pass.wait({ kind: "failingAtStart", ...failure }, lasted ? "stuck" : "working");
    }
  }
  if (startWhenFailing) rollout.excused = failing.map(({ check }) => check);
  return startWhenFailing || !failing.length;
}

/** Whether every check has passed since this occasion came up. */
export function checksPass(pass: Pass, occasion: string): boolean {
  const checks = checksOf(pass).filter((check) => !pass.record.rollout?.excused?.includes(check));
  return checks.map((check) => answerOf(pass, check, occasion)).every((answer) => answer?.passed);
}
