/** `nodepools run`: the controller. */
import type { AddressInfo } from "node:net";
import type { Source } from "../kubernetes/index.js";
import { withSession } from "../runner.js";
import { failureOf, leavingNote } from "../runtime/run/until-settled.js";
import { ProgressPrinter } from "../runtime/status/progress.js";
import type { Session } from "../runtime/session.js";
import { needsPerson, type PoolStatus } from "../runtime/pool/resource.js";
import { control, printing, runManager, type Supervisor } from "../runtime/run/manager.js";
import { messageOf, UserError } from "../spec/errors.js";
import { createMetrics, serve } from "./metrics.js";

export interface RunOptions extends Source {
  once?: boolean;
  json?: boolean;
  listen?: string;
  signal: AbortSignal;
}

function addressOf(text: string) {
  const url = /^\S+:\d+$/.test(text) ? URL.parse(`tcp://${text}`) : null;
  if (!url) throw new UserError(`--listen must be HOST:PORT, such as 127.0.0.1:9090 (given: ${text})`);
  return url;
}

type Log = (level: "info" | "warning" | "error", message: string, fields?: object) => void;

export async function run(options: RunOptions) {
  // A controller's log is read by programs, and that of a single run by people.
  if (options.once && !options.json) return work(options, (_, message) => console.log(message));
  const log: Log = (level, message, fields) =>
    console.log(JSON.stringify({ time: new Date(), level, message, ...fields }));
  await work(options, log).catch((error: unknown) => {
    log("error", messageOf(error), { stack: error instanceof TypeError ? error.stack : undefined });
    process.exitCode = 1;
  });
}

async function work(options: RunOptions, log: Log) {
  let current: Session | undefined;
  const metrics = createMetrics(() => current);
  const unreadiness = () => (current ? current.watch.syncError() : "starting");
  const server = options.listen ? await serve(addressOf(options.listen), metrics.registry, unreadiness) : undefined;
  if (server) log("info", "Serving metrics and health checks", { port: (server.address() as AddressInfo).port });

  const latest = new Map<string, PoolStatus>();
  const failures: string[] = [];
  const supervisorFor = (session: Session): Supervisor => ({
    group: (name) =>
      printing(
        session,
        (line) => log("info", line, { class: name }),
        () => {},
      ).group(name),
    pool(pool) {
      const narrator = new ProgressPrinter(pool, session.clock, (line) =>
        log("info", line, { pool, phase: latest.get(pool)?.phase }),
      );
      return {
        ...narrator.observer,
        onStatus(status, decision, delay = 0) {
          const failure = failureOf(pool, status);
          if (failure && !options.once && status.message !== latest.get(pool)?.message)
            log(needsPerson(status) ? "warning" : "info", failure, { pool });
          latest.set(pool, status);
          narrator.tell(status, decision);
          if (decision) metrics.onDecision(pool, decision, delay);
        },
        onOutcome: (outcome) => metrics.onOutcome(pool, outcome),
      };
    },
    onFailure(name, message) {
      if (options.once) failures.push(message);
      else log("error", message, { loop: name });
    },
  });

  await withSession(options.once ? "cli" : "controller", options, async (session) => {
    current = session;
    if (options.once) return runManager(session, supervisorFor(session), { once: true });
    // Leases need the namespace. In a cluster it is there already, and the controller has no right to install.
    await session.cluster.install().catch(() => undefined);
    let leader: string | undefined;
    let trouble: string | undefined;
    await control(session, supervisorFor(session), {
      onLead(leading) {
        leader = trouble = undefined;
        metrics.onLead(leading);
        log("info", leading ? "Leading" : "No longer leading", { runner: session.id });
      },
      onFollow(holder) {
        if (holder !== leader) log("info", "Standing by", { leader: (leader = holder) });
      },
      onTrouble(message) {
        if (message !== trouble) log("warning", (trouble = message));
      },
    });
  }).finally(() => server?.close().closeAllConnections());

  if (!options.once) return;
  if (!latest.size && !failures.length) log("info", "The cluster has no pools.");
  for (const [pool, status] of latest) {
    if (!current?.watch.pools.has(pool)) {
      log("info", `${pool}: Deleted`, { pool });
      continue;
    }
    // A pause that an operator asked for is no failure of a scheduled run.
    const failure = failureOf(pool, status);
    if (failure && needsPerson(status)) failures.push(failure);
    else
      log("info", failure ?? `${pool}: ${leavingNote(status) ?? status.phase}`, {
        pool,
        phase: status.phase,
        paused: status.paused,
      });
  }
  if (options.signal.aborted) failures.push("Stopped before the work was done. The next runner continues it");
  if (failures.length) throw new UserError(failures.join("\n"));
}
