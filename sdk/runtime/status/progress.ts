import type { Decision } from "../../engine/reconcile.js";
import { isObstacle } from "../../engine/termination/drain.js";
import type { Wait } from "../../engine/model/reasons.js";
import { formatDuration, MINUTE, SECOND } from "../../spec/duration.js";
import type { Observer } from "../leader/election.js";
import { describe } from "./messages.js";
import type { Clock } from "../ports.js";
import type { PoolStatus } from "../pool/resource.js";

/** A wait is worth a line once it has lasted this long, and another when its wording has changed much later. */
const TELL_AFTER = 10 * SECOND;
const RETELL_AFTER = 5 * MINUTE;

/** At the pace since the work last started or went on. A soak is a known wait, and has its own sentence. */
export function timeLeft({ workingSince: since, done, total }: PoolStatus, now: number) {
  if (!since || done <= since.done || done >= total) return undefined;
  return ((now - since.at) / (done - since.done)) * (total - done);
}

function subjectOf(wait: Wait): string | undefined {
  if (wait.kind === "deleting" || (wait.kind === "draining" && !wait.holds.some(isObstacle))) return undefined;
  if (wait.kind === "joining")
    return wait.lack.kind === "stable" || wait.lack.kind === "machine" ? undefined : wait.lack.kind;
  return `${wait.kind} ${"node" in wait ? wait.node : "zone" in wait ? wait.zone : wait.kind === "soaking" ? wait.until : ""}`;
}

/** What a follower, which sees no events, can tell from the record. */
const workIn = ({ record }: PoolStatus) => [
  ...record.launches.flatMap(({ name, zone, made }) => (made ? `Creating ${made.nodeName ?? name} in ${zone}` : [])),
  ...record.retirements.map((it) => `${it.stage === "deleting" ? "Deleting" : "Draining"} ${it.nodeName ?? it.name}`),
];

/** Prints one line for each thing that changes, and none for a tick. */
export class ProgressPrinter {
  private waits = new Map<string, { since: number; toldAt?: number; text?: string }>();
  private busy = new Set<string>();
  private last?: string;
  private said?: string;
  /** When a wait will have lasted long enough to be told. */
  private wakeAt = Infinity;

  readonly observer: Required<Observer> & { onWarning(message: string): void } = {
    onWarning: (message) => this.once(message),
    onFollow: (holder) => this.once(`Following ${holder}, which holds the lease`),
    onTrouble: (message) => this.once(`Nothing is changed until this passes: ${message}`),
    wakeAt: () => (this.wakeAt > this.clock.now() ? this.wakeAt : Infinity),
  };

  constructor(
    private readonly pool: string,
    private readonly clock: Clock,
    private readonly print: (line: string) => void,
  ) {}

  /** Says it unless it was the last thing said this way. */
  once(sentence: string) {
    if (sentence !== this.said) this.print(`${this.pool}: ${sentence}`);
    this.said = sentence;
  }

  /** Without a decision, the status is another runner's. */
  tell(status: PoolStatus, decision?: Decision) {
    const now = this.clock.now();
    const left = timeLeft(status, now);
    const say = (sentence: string) =>
      this.print(
        `${this.pool} [${status.progress}${left ? `, about ${formatDuration(Math.max(left, SECOND))} left` : ""}] ${sentence}`,
      );
    const headline = `${status.phase}${status.paused ? ", paused" : ""}`;
    if (!decision && this.last !== `${headline} ${status.progress}`) say(headline);
    this.last = `${headline} ${status.progress}`;
    const busy = new Set(workIn(status));
    if (!decision) for (const line of busy.difference(this.busy)) say(line);
    this.busy = busy;
    for (const event of decision?.events ?? []) say(describe(event));

    const current = decision
      ? decision.waits.map((wait) => [subjectOf(wait), () => describe(wait)] as const)
      : [[status.message && this.last, () => status.message] as const];
    const before = this.waits;
    this.waits = new Map();
    this.wakeAt = Infinity;
    for (const [subject, sentence] of current) {
      if (!subject || this.waits.has(subject)) continue;
      const wait = before.get(subject) ?? { since: status.state === "resting" ? -Infinity : now };
      this.waits.set(subject, wait);
      const due = wait.toldAt === undefined ? wait.since + TELL_AFTER : wait.toldAt + RETELL_AFTER;
      if (now < due) this.wakeAt = Math.min(this.wakeAt, due);
      else if (sentence() !== wait.text) {
        Object.assign(wait, { toldAt: now, text: sentence() });
        say(sentence());
      }
    }
  }
}
