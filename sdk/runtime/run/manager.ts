/** Keeps many pools' loops running side by side, for the controller and for `run --once`. */
import { SECOND } from "../../spec/duration.js";
import { messageOf } from "../../spec/errors.js";
import { attend } from "../pool/lead-or-follow.js";
import { attendGroup, type GroupObserver } from "../class/controller.js";
import { contend, type Observer, type Role } from "../leader/election.js";
import type { Listener } from "../pool/controller.js";
import { Narrator } from "../status/progress.js";
import { narrowed, type Session } from "../session.js";
import { classCompanionOf, poolsIn } from "../class/resource.js";
import { asPools, companionOf, isCurrent, type PoolDoc } from "../pool/resource.js";

const RESTART_AFTER = 15 * SECOND;

export interface Supervisor {
  /** Its answer to `onStatus` is ignored. */
  pool(
    name: string,
  ): Observer & Pick<Listener, "onOutcome"> & { onStatus(...args: Parameters<Listener["onStatus"]>): void };
  group(name: string | undefined): GroupObserver;
  /** One loop has given up. The others go on. */
  onFailure(name: string, message: string): void;
}

/** Tells of every loop as `pulumi up` does. */
export function narrating(
  { clock }: Session,
  print: (line: string) => void,
  onFailure: (message: string) => void,
): Supervisor {
  return {
    pool(name) {
      const narrator = new Narrator(name, clock, print);
      return { ...narrator.observer, onStatus: (status, decision) => narrator.tell(status, decision) };
    },
    group: (name = "autoscaler") => ({
      ...new Narrator(name, clock, print).observer,
      onScaling: (_, lines) => lines.forEach((line) => print(`${name}: ${line}`)),
    }),
    onFailure: (_, message) => onFailure(message),
  };
}

/** One loop. It says after each decision whether it is busy. */
interface Duty {
  run(session: Session, heard: (busy: boolean) => void): Promise<unknown>;
  /** It has been given work that it has not yet taken up. */
  behind?: boolean;
}

export interface Remit {
  /** End once every loop is at rest or has failed. */
  once?: boolean;
  /** Only this group of autoscaled pools. */
  group?: { name?: string };
  /** A pool that the caller attends itself. */
  except?: string;
}

function dutiesOf({ watch }: Session, supervisor: Supervisor, { group, except }: Remit): Map<string, Duty> {
  const duties = new Map<string, Duty>();
  for (const name of group ? [group.name] : [...watch.classes.keys(), undefined]) {
    if (name ? !watch.classes.has(name) : !poolsIn(watch, name).length) continue;
    duties.set(classCompanionOf(name), {
      run(session, heard) {
        const observer = supervisor.group(name);
        const onScaling: GroupObserver["onScaling"] = (status, lines) => (
          observer.onScaling(status, lines),
          heard(status?.phase === "Scaling")
        );
        return attendGroup(session, name, { ...observer, onScaling });
      },
    });
  }
  for (const doc of group ? poolsIn(watch, group.name) : asPools(watch.pools.values())) {
    if (doc.name === except) continue;
    duties.set(companionOf(doc.name), {
      run(session, heard) {
        const observer = supervisor.pool(doc.name);
        const onStatus: Listener["onStatus"] = (...args) => (
          observer.onStatus(...args),
          heard(args[0].state === "working"),
          false
        );
        return attend(session, doc.name, { ...observer, onStatus });
      },
      behind: !isCurrent(doc),
    });
  }
  return duties;
}

/** Runs until the session aborts or, with `once`, until every loop is at rest or has failed. */
export async function supervise(outer: Session, supervisor: Supervisor, remit: Remit = {}) {
  const { once } = remit;
  const { session, abort } = narrowed(outer);
  const { bell, dispose } = session.listen();
  const loops = new Map<string, { done: Promise<unknown>; busy?: boolean; failedAt?: number }>();
  const start = (name: string, duty: Duty) => {
    const heard = (busy: boolean) => {
      const loop = loops.get(name);
      if (!loop || loop.busy === busy) return;
      loop.busy = busy;
      bell.ring();
    };
    const done = duty.run(session, heard).then(
      () => loops.delete(name),
      (error: unknown) => {
        supervisor.onFailure(name, messageOf(error));
        loops.set(name, { done, failedAt: session.clock.now() });
      },
    );
    loops.set(name, { done: done.finally(bell.ring) });
  };

  try {
    while (!session.signal.aborted) {
      const duties = [...dutiesOf(session, supervisor, remit)];
      let wakeAt = Infinity;
      for (const [name, duty] of duties) {
        const loop = loops.get(name);
        const restartAt = loop?.failedAt === undefined || once ? Infinity : loop.failedAt + RESTART_AFTER;
        if (!loop || restartAt <= session.clock.now()) start(name, duty);
        else wakeAt = Math.min(wakeAt, restartAt);
      }
      const isDone = ([name, duty]: [string, Duty]) =>
        loops.get(name)?.failedAt !== undefined || (loops.get(name)?.busy === false && !duty.behind);
      if (once && duties.every(isDone) && !session.watch.blindness()) return;
      await bell.until(wakeAt);
    }
  } finally {
    abort();
    dispose();
    await Promise.all([...loops.values()].map((loop) => loop.done));
  }
}

/** One controller leads, and the others stand by. Each pool's own lease still guards it against every other runner. */
export function control(
  outer: Session,
  supervisor: Supervisor,
  observer: Observer & { onLead(leading: boolean): void },
) {
  const role: Role = {
    tireless: true,
    exists: () => true,
    follow: () => false,
    async lead(claim, bell) {
      const { session, abort } = narrowed(outer);
      observer.onLead(true);
      const working = supervise(session, supervisor);
      let failed = false;
      working.catch(() => ((failed = true), bell.ring()));
      while (claim.held && !failed) await bell.until(Infinity);
      abort();
      await working.finally(() => observer.onLead(false));
      return "lost";
    },
  };
  return contend(outer, "controller", role, observer);
}
