/** Keeps many pools' loops running side by side, for the controller and for `run --once`. */
import { SECOND } from "../spec/duration.js";
import { messageOf } from "../spec/errors.js";
import { attend } from "./attend.js";
import { contend, type Observer, type Role } from "./contend.js";
import type { Listener } from "./loop.js";
import { narrowed, type Session } from "./session.js";
import { isCurrent, type PoolDoc } from "./stored-pool.js";

const RESTART_AFTER = 15 * SECOND;

export interface Supervisor {
  /** Its answer to `onStatus` is ignored. */
  pool(
    name: string,
  ): Observer & Pick<Listener, "onOutcome"> & { onStatus(...args: Parameters<Listener["onStatus"]>): void };
  /** One loop has given up. The others go on. */
  onFailure(name: string, message: string): void;
}

/** One loop, and how to tell that it has nothing to do for now. */
interface Duty {
  run(session: Session, heard: () => void): Promise<unknown>;
  isAtRest(): boolean;
}

function dutiesOf({ watch }: Session, supervisor: Supervisor): Map<string, Duty> {
  const duties = new Map<string, Duty>();
  for (const doc of watch.pools.values() as Iterable<PoolDoc>) {
    duties.set(`pool ${doc.name}`, {
      run(session, heard) {
        const observer = supervisor.pool(doc.name);
        const onStatus: Listener["onStatus"] = (...args) => (observer.onStatus(...args), heard(), false);
        return attend(session, doc.name, { ...observer, onStatus });
      },
      isAtRest: () => isCurrent(doc) && doc.status?.state !== "working",
    });
  }
  return duties;
}

/** Runs until the session aborts or, with `once`, until every loop is at rest or has failed. */
export async function supervise(outer: Session, supervisor: Supervisor, { once = false } = {}) {
  const { session, abort } = narrowed(outer);
  const { bell, dispose } = session.listen();
  const loops = new Map<string, { done: Promise<unknown>; heard?: boolean; failedAt?: number }>();
  const start = (name: string, duty: Duty) => {
    const heard = () => {
      const loop = loops.get(name);
      if (loop && !loop.heard) bell.ring();
      if (loop) loop.heard = true;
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
      const duties = [...dutiesOf(session, supervisor)];
      let wakeAt = Infinity;
      for (const [name, duty] of duties) {
        const loop = loops.get(name);
        const restartAt = loop?.failedAt === undefined || once ? Infinity : loop.failedAt + RESTART_AFTER;
        if (!loop || restartAt <= session.clock.now()) start(name, duty);
        else wakeAt = Math.min(wakeAt, restartAt);
      }
      const isDone = ([name, duty]: [string, Duty]) =>
        loops.get(name)?.failedAt !== undefined || (loops.get(name)?.heard && duty.isAtRest());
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
