import { SECOND } from "../spec/duration.js";
import type { Action, Outcome, ResultOf } from "./model/actions.js";
import type { PoolEvent, Wait } from "./model/reasons.js";

/** A runner's short-term memory. Losing it costs a repeated action or a restarted timer, and never safety. */
export interface Memory {
  outcomes: ReadonlyMap<string, Outcome>;
  /** Since when each condition has held without a break. */
  timers: ReadonlyMap<string, number>;
}

/** `working` needs a runner, `resting` needs only time, and `stuck` needs a person. */
export type WaitKind = "working" | "resting" | "stuck";

/** Quick enough to hide a write conflict, and slow enough to spare a struggling server. */
export const retryDelay = (tries: number) => Math.min(100 * 3 ** (tries - 1), 30 * SECOND);
const TRIES_BEFORE_TELLING = 4;
const TRIES_BEFORE_STUCK = 12;

/** Collects one decision's actions, waits and events, and relates them to what the runner remembers. */
export class Effects {
  readonly actions = new Map<string, Action>();
  /** Keys of the outcomes that are still of interest. */
  readonly kept = new Set<string>();
  readonly timers = new Map<string, number>();
  readonly waits: { reason: Wait; waitKind: WaitKind }[] = [];
  readonly events: PoolEvent[] = [];
  wakeAt = Infinity;

  constructor(
    readonly now: number,
    private readonly memory: Memory,
  ) {}

  outcomes = () => this.memory.outcomes;

  /** Unlike `trackOutcome`, this does not ask the runner to remember them. */
  outcomesOf<Kind extends Action["kind"]>(kind: Kind) {
    const all = [...this.memory.outcomes.values()];
    return all.filter(({ action }) => action.kind === kind) as (Outcome<ResultOf<Kind>> & { action: { kind: Kind } })[];
  }

  /** How the action stands. The runner remembers that only for as long as every decision asks. */
  trackOutcome<Kind extends Action["kind"]>(kind: Kind, subject: string) {
    const key = `${kind} ${subject}`;
    this.kept.add(key);
    return this.memory.outcomes.get(key) as Outcome<ResultOf<Kind>> | undefined;
  }

  /**
   * Sees the action through, with retries, and gives its outcome once it is done. With `repeatAfter`, an action that
   * is done runs again after that time.
   */
  perform<A extends Action>(subject: string, action: A, repeatAfter = Infinity) {
    const outcome = this.trackOutcome<A["kind"]>(action.kind, subject);
    if (outcome?.state === "running") return undefined;
    const delay = outcome?.state === "failed" ? retryDelay(outcome.tries) : repeatAfter;
    if (!outcome || this.awaitTime(outcome.at + delay)) this.actions.set(`${action.kind} ${subject}`, action);
    if (outcome?.state !== "failed") return outcome;

    const hopeless = outcome.failure?.kind === "denied" || outcome.tries >= TRIES_BEFORE_STUCK;
    if (hopeless || outcome.tries >= TRIES_BEFORE_TELLING) {
      this.wait({ kind: "failing", action: action.kind, message: outcome.message }, hopeless ? "stuck" : "working");
    }
    this.unfinished ||= !hopeless;
    return undefined;
  }

  /** As `perform`, but gives the last result, also while the action runs again. */
  latest<A extends Action>(subject: string, action: A, repeatAfter: number) {
    const last = this.trackOutcome<A["kind"]>(action.kind, subject);
    return this.perform(subject, action, repeatAfter)?.result ?? (last?.state === "running" ? last.before : undefined);
  }

  /** There is more to do, although nothing is running or awaited. */
  unfinished = false;

  /** Asks for another decision at once, which starts from this one's record. */
  revisit() {
    this.unfinished = true;
    this.wakeSoon();
  }

  wakeSoon() {
    this.wakeAt = Math.min(this.wakeAt, this.now + 1);
  }

  /** Work waits for a slot, which may come free within this very decision. */
  queued = false;

  /** Gives the time at which the timer started. It keeps running only for as long as every decision calls this. */
  startTimer(key: string): number {
    const since = this.memory.timers.get(key) ?? this.now;
    this.timers.set(key, since);
    return since;
  }

  /** True from when the condition first holds, for as long as every decision calls this. */
  latch(key: string, condition: boolean): boolean {
    const remembered = condition || this.memory.timers.has(key);
    if (remembered) this.startTimer(key);
    return remembered;
  }

  /** Keeps the timers and latches running whose keys start so. */
  keepTimers(prefix: string) {
    for (const key of this.memory.timers.keys()) if (key.startsWith(prefix)) this.startTimer(key);
  }

  /** Since when this runner has seen the cluster without a break. Every decision asks. */
  presentSince = () => this.startTimer("present");

  /** True once the timer has run for this long. */
  awaitDuration = (key: string, duration: number) => this.awaitTime(this.startTimer(key) + duration);

  /** True once the time has come. Until then, it has the runner wake at that time. */
  awaitTime(time: number): boolean {
    if (time > this.now) this.wakeAt = Math.min(this.wakeAt, time);
    return time <= this.now;
  }

  wait(reason: Wait, waitKind: WaitKind = "working") {
    this.waits.push({ reason, waitKind });
  }

  emit(event: PoolEvent) {
    this.events.push(event);
  }

  /** Says nothing if the last decision named this key too. */
  emitOnce(key: string, event: PoolEvent) {
    if (!this.memory.timers.has(key)) this.emit(event);
    this.startTimer(key);
  }
}
