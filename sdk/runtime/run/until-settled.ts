/** Sees a pool through to an end, for the runners that have one: Pulumi's hooks and the CLI. */
import type { Decision } from "../../engine/reconcile.js";
import { rulesIn } from "../../engine/rollout/strategies/rules.js";
import { SECOND } from "../../spec/duration.js";
import { UserError } from "../../spec/errors.js";
import { leadOrFollow } from "../pool/lead-or-follow.js";
import { describeStop, plural, timeOf } from "../status/messages.js";
import { ProgressPrinter } from "../status/progress.js";
import { narrowed, type Session } from "../session.js";
import { groupOf } from "../class/resource.js";
import { asPool, type PoolStatus } from "../pool/resource.js";
import { printing, runManager } from "./manager.js";

/** An operator who pauses often resumes or rolls back right away, and the same run can then report that. */
const LINGER = 30 * SECOND;

export interface DriveOptions {
  print(line: string): void;
  /** Return at a long wait. */
  detach?: boolean;
  /** Stay for a while when an operator pauses. */
  linger?: boolean;
  onDecision?(decision: Decision): void;
  /** Ends the run early. */
  enough?(status: PoolStatus, following: boolean): boolean;
}

/** Gives the last status, or undefined once the pool is gone. */
export async function runUntilSettled(
  session: Session,
  pool: string,
  options: DriveOptions,
): Promise<PoolStatus | undefined> {
  const { clock } = session;
  const printer = new ProgressPrinter(pool, clock, options.print);
  let last: PoolStatus | undefined;
  // A pause that was there before this run is not about to end.
  let isPausedSinceStart = true;
  let leaveAt = Infinity;
  // Green is the autoscaler's to grow, so a run that must be enough by itself brings one along.
  const helping = narrowed(session);
  let autoscaler: Promise<void> | undefined;
  const bringAutoscaler = () => {
    const doc = asPool(session.watch.pools.get(pool));
    const group = doc && groupOf(session.watch, doc);
    const supervisor = printing(session, options.print, (message) => printer.once(message));
    return group && runManager(helping.session, supervisor, { group, except: pool });
  };
  const end = await leadOrFollow(session, pool, {
    ...printer.observer,
    onStatus(status, decision) {
      printer.tell((last = status), decision);
      if (rulesIn(status.record)?.boughtBy === "autoscaler") autoscaler ??= bringAutoscaler();
      if (decision) options.onDecision?.(decision);
      const byOperator = status.record.halt?.by === "operator";
      isPausedSinceStart &&= byOperator;
      if (options.enough?.(status, !decision)) return true;
      const lingers = options.linger && status.state === "halted" && byOperator && !isPausedSinceStart;
      leaveAt = lingers ? Math.min(leaveAt, clock.now() + LINGER) : Infinity;
      if (lingers) return clock.now() >= leaveAt;
      if (status.state === "resting") return options.detach === true || status.phase === "Converging";
      return status.state !== "working";
    },
    wakeAt: () => Math.min(leaveAt > clock.now() ? leaveAt : Infinity, printer.observer.wakeAt()),
  }).finally(async () => {
    helping.abort();
    await autoscaler;
  });
  if (end === "aborted") throw new UserError(`Stopped work on pool ${pool}. The next runner continues it`);
  const note = end === "ended" && last && leavingNote(last);
  if (note) printer.once(note);
  return end === "gone" ? undefined : last;
}

/** Why the pool is not as its spec asks, and will not be without help. */
export function failureOf(pool: string, status: PoolStatus): string | undefined {
  if (status.state !== "stuck" && status.state !== "halted") return undefined;
  const reasons = [describeStop(pool, status.record) ?? [], status.state === "stuck" ? status.waits : []].flat();
  const { phase, done, total } = status;
  const { halt, rollout } = status.record;
  const standing = halt
    ? `is paused in phase ${phase}`
    : rollout && !rollout.begun
      ? "has not begun its rollout"
      : `is ${phase}`;
  const where = total || !done ? `${standing}, at ${done} of ${total} nodes` : `still has ${plural(done, "node")}`;
  return `Pool ${pool} ${where}. ${reasons.join(".\n")}.`;
}

/** Who finishes a rollout that is left in a long wait, and when. */
export function leavingNote({ state, phase, until }: PoolStatus): string | undefined {
  if (state !== "resting" || !until) return undefined;
  return `Leaving in phase ${phase}. From ${timeOf(until)}, a running controller, \`nodepools run --once\` or the next \`pulumi up\` finishes the work`;
}
