import { setImmediate } from "node:timers/promises";
import type { Clock } from "../runtime/ports.js";

interface Timer {
  at: number;
  /** Timers of one instant fire in the order in which they were set. */
  order: number;
  callback?: () => void;
}

const precedes = (a: Timer, b: Timer) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Far more than the busiest instant of the largest cluster needs. */
const STEPS_PER_INSTANT = 500_000;
/** Lets the host's own timers and signals through during a long run. */
const EVENTS_PER_TURN = 2000;

/** A tick that is queued from a microtask runs once no microtask is left, at a fraction of `setImmediate`'s cost. */
const microtasksDrained = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

/** Virtual time, which jumps from one timer to the next. */
export class Timeline implements Clock {
  private readonly heap: Timer[] = [];
  private timersSet = 0;
  private stepsNow = 0;
  private fault?: { error: unknown };

  constructor(private time: number) {}

  now = () => this.time;

  after = (ms: number, callback: () => void) => {
    const timer: Timer = { at: this.time + Math.max(0, ms), order: this.timersSet++, callback };
    if (Number.isFinite(ms)) this.push(timer);
    return () => {
      timer.callback = undefined;
    };
  };

  /** Makes `drive` throw. Throwing on the spot would hand the error to a runner, which might retry and hide it. */
  fail(error: unknown) {
    this.fault ??= { error };
  }

  /** Counts one step of work. False once the run has failed, as it does when work never lets time pass. */
  step(): boolean {
    if (++this.stepsNow > STEPS_PER_INSTANT) this.fail(new Error("Something is spinning without letting time pass"));
    return !this.fault;
  }

  /** Fires timers until `done` holds, none is left, or the next is past the deadline, which it then moves to. */
  async drive(done: () => boolean, deadline: number): Promise<"done" | "idle" | "late"> {
    for (let events = 1; ; events++) {
      await microtasksDrained();
      if (!this.peek() || events % EVENTS_PER_TURN === 0) await setImmediate();
      if (this.fault) throw this.fault.error;
      if (done()) return "done";
      const timer = this.peek();
      if (!timer) return "idle";
      this.moveTo(Math.min(timer.at, deadline));
      if (timer.at > deadline) return "late";
      this.pop();
      if (this.step()) timer.callback?.();
    }
  }

  private moveTo(time: number) {
    if (time <= this.time) return;
    this.time = time;
    this.stepsNow = 0;
  }

  private peek(): Timer | undefined {
    while (this.heap[0] && !this.heap[0].callback) this.pop();
    return this.heap[0];
  }

  private push(timer: Timer) {
    let index = this.heap.length;
    for (;;) {
      const above = (index - 1) >> 1;
      const parent = index > 0 ? this.heap[above] : undefined;
      if (!parent || precedes(parent, timer)) break;
      this.heap[index] = parent;
      index = above;
    }
    this.heap[index] = timer;
  }

  private pop() {
    const last = this.heap.pop();
    if (!last || !this.heap.length) return;
    let index = 0;
    for (;;) {
      const [left, right] = [this.heap[2 * index + 1], this.heap[2 * index + 2]];
      const child = left && right && precedes(right, left) ? right : left;
      if (!child || precedes(last, child)) break;
      this.heap[index] = child;
      index = 2 * index + (child === left ? 1 : 2);
    }
    this.heap[index] = last;
  }
}
