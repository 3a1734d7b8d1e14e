/** Work finishes, or names a deadline, or is marked as needing a person, with the remedy. */
import type { Invariant } from "./model/invariant.js";

const ADVICE = "add|annotate|check|delete|fix|free|give|grant|let|list|lower|mend|move|raise|relax|remove|run|see|set";
/** A command to run, or a clause that begins with something to do. */
const REMEDY = new RegExp(`\`[^\`]+\`|([(:;,.] ?|\\b(or|and|then|you) )(${ADVICE}|start|take|uncordon|use)\\b`, "i");
const TIME = /\d{4}-\d\d-\d\dT[\d:]{8}Z/g;

export const waits: Invariant = ({ world, breach }) => ({
  onPoolChange({ name, resource: { status } }) {
    if (status?.state !== "stuck" && status?.state !== "halted") return;
    const text = [status.message, ...(status.waits ?? [])].join(". ");
    const namesDeadline = text.match(TIME)?.some((time) => Date.parse(time) > world.now());
    if (!namesDeadline && !REMEDY.test(text))
      breach("wait", `${name} needs a person, and names no remedy: "${status.message}"`);
  },
  onOutcome({ command, result }, { name, resource: { status } }) {
    if (result !== "overdue" || (status?.until ?? 0) > world.now()) return;
    const standing = `It is ${status?.state}: "${status?.message}"`;
    breach("wait", `${command} of ${name} neither ends nor names a deadline. ${standing}`);
  },
});
