/** Keeps many pools' loops running side by side, for the controller and for `run --once`. */
import { SECOND } from "../../spec/duration.js";
import { messageOf } from "../../spec/errors.js";
import { leadOrFollow } from "../pool/lead-or-follow.js";
import { leadOrFollowGroup, type GroupObserver } from "../class/controller.js";
import { runWithLeaderElection, type Observer, type Role } from "../leader/election.js";
import type { Listener } from "../pool/controller.js";
import { ProgressPrinter } from "../status/progress.js";
import { narrowed, type Session } from "../session.js";
import { classLeaseAndSecretName, poolsIn } from "../class/resource.js";
import { asPools, leaseAndSecretName, isCurrent } from "../pool/resource.js";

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
export function printing(
  { clock }: Session,
  print: (line: string) => void,
  onFailure: (message: string) => void,
): Supervisor {
  return {
    pool(name) {
      const printer = new ProgressPrinter(name, clock, print);
      return { ...printer.observer, onStatus: (status, decision) => printer.tell(status, decision) };
    },
    group: (name = "autoscaler") => ({
      ...new ProgressPrinter(name, clock, print).observer,
      onScaling: (_, lines) => lines.forEach((line) => print(`${name}: ${line}`)),
    }),
    onFailure: (_, message) => onFailure(message),
  };
}

/** One loop. It says after each decision whether it is busy. */
interface Worker {
  run(session: Session, heard: (busy: boolean) => void): Promise<unknown>;
  /** It has been given work that it has not yet taken up. */
  behind?: boolean;
}

export interface Scope {
  /** End once every loop is at rest or has failed. */
  once?: boolean;
  /** Only this group of autoscaled pools. */
  group?: { name?: string };
  /** A pool that the caller attends itself. */
  except?: string;
}

function workersOf({ watch }: Session, supervisor: Supervisor, { group, except }: Scope): Map<string, Worker> {
  const workers = new Map<string, Worker>();
  for (const name of group ? [group.name] : [...watch.classes.keys(), undefined]) {
    if (name ? !watch.classes.has(name) : !poolsIn(watch, name).length) continue;
    workers.set(classLeaseAndSecretName(name), {
      run(session, heard) {
        const observer = supervisor.group(name);
        const onScaling: GroupObserver["onScaling"] = (status, lines) => {
          observer.onScaling(status, lines);
          heard(status?.phase === "Scaling");
        };
        return leadOrFollowGroup(session, name, { ...observer, onScaling });
      },
    });
  }
  for (const doc of group ? poolsIn(watch, group.name) : asPools(watch.pools.values())) {
    if (doc.name === except) continue;
    workers.set(leaseAndSecretName(doc.name), {
      run(session, heard) {
        const observer = supervisor.pool(doc.name);
        const onStatus: Listener["onStatus"] = (status, ...rest) => {
          observer.onStatus(status, ...rest);
          heard(status.state === "working");
          return false;
        };
        return leadOrFollow(session, doc.name, { ...observer, onStatus });
      },
      behind: !isCurrent(doc),
    });
  }
  return workers;
}

/** Runs until the session aborts or, with `once`, until every loop is at rest or has failed. */
export async function runManager(outer: Session, supervisor: Supervisor, scope: Scope = {}) {
  const { once } = scope;
  const { session, abort } = narrowed(outer);
  const { wakeup, dispose } = session.listen();
  const loops = new Map<string, { done: Promise<unknown>; busy?: boolean; failedAt?: number }>();
  const start = (name: string, worker: Worker) => {
    const heard = (busy: boolean) => {
      const loop = loops.get(name);
      if (!loop || loop.busy === busy) return;
      loop.busy = busy;
      wakeup.notify();
    };
    const done = worker.run(session, heard).then(
      () => loops.delete(name),
      (error: unknown) => {
        supervisor.onFailure(name, messageOf(error));
        loops.set(name, { done, failedAt: session.clock.now() });
      },
    );
    loops.set(name, { done: done.finally(wakeup.notify) });
  };

  try {
    while (!session.signal.aborted) {
      const workers = [...workersOf(session, supervisor, scope)];
      let wakeAt = Infinity;
      for (const [name, worker] of workers) {
        const loop = loops.get(name);
        const restartAt = loop?.failedAt === undefined || once ? Infinity : loop.failedAt + RESTART_AFTER;
        if (!loop || restartAt <= session.clock.now()) start(name, worker);
        else wakeAt = Math.min(wakeAt, restartAt);
      }
      const isDone = ([name, worker]: [string, Worker]) =>
        loops.get(name)?.failedAt !== undefined || (loops.get(name)?.busy === false && !worker.behind);
      if (once && workers.every(isDone) && !session.watch.syncError()) return;
      await wakeup.until(wakeAt);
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
    retryForever: true,
    exists: () => true,
    follow: () => false,
    async lead(lock, wakeup) {
      const { session, abort } = narrowed(outer);
      observer.onLead(true);
      const working = runManager(session, supervisor);
      let failed = false;
      working.catch(() => {
        failed = true;
        wakeup.notify();
      });
      while (lock.held && !failed) await wakeup.until(Infinity);
      abort();
      await working.finally(() => observer.onLead(false));
      return "lost";
    },
  };
  return runWithLeaderElection(outer, "controller", role, observer);
}
