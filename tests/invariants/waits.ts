/** Work finishes, or names a deadline, or is marked as needing a person, with the remedy. */
import type { Invariant } from "./model/invariant.js";

/** A command or a setting to use, or a clause that begins with something to do. */
const REMEDY =
  /`[^`]+`|(^|[(:;,.] ?|\b(or|and|then) )(add|annotate|check|delete|fix|free|give|grant|let|list|lower|mend|move|raise|relax|remove|run|see|set|start|take|uncordon|use)\b/i;

export const waits: Invariant = ({ world, breach }) => ({
  onPoolChange({ name, resource: { status } }) {
    if (status?.state !== "stuck" && status?.state !== "halted") return;
    if (!REMEDY.test(status.message))
      breach("wait", `${name} needs a person, and names no remedy: "${status.message}"`);
  },
  onOutcome({ command, result }, { name, resource: { status } }) {
    if (result !== "overdue" || (status?.until ?? 0) > world.now()) return;
    // A recycle goes on waiting, but an update or a destroy that needs a person has to end and say so.
    breach(
      "wait",
      `${command} of ${name} neither ends nor names a deadline. It is ${status?.state}: "${status?.message}"`,
    );
  },
});
