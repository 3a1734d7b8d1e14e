/** The lease holder's loop for one pool: observe, decide, record, act. */
import type { Action, Outcome } from "../../engine/model/actions.js";
import { reconcile, type Decision } from "../../engine/reconcile.js";
import { type Ledger, parseLedger } from "../../engine/workloads/ledger.js";
import type { Catalogue } from "../../spec/catalogue.js";
import { SECOND } from "../../spec/duration.js";
import { messageOf } from "../../spec/errors.js";
import { isSameData } from "../../spec/revision.js";
import type { PoolSpec, PoolSecret } from "../../spec/stored.js";
import { abandonMachines } from "./abandon.js";
import { MachinePoller } from "./machine-poller.js";
import type { Observer } from "../leader/election.js";
import { execute, type ActionDeps } from "./execute.js";
import type { LeaseLock } from "../leader/lease.js";
import { Retrier } from "../run/retry.js";
import { MachineError, type Machines, readCatalogue } from "../ports.js";
import { extendHistory } from "../status/history.js";
import { Notifier } from "./notifier.js";
import { peerOf } from "./peers.js";
import { announce, announceEviction, statusOf } from "../status/pool-status.js";
import type { WakeSignal, Session } from "../session.js";
import {
  asPools,
  asPool,
  leaseAndSecretName,
  needsPerson,
  type PoolDoc,
  type PoolStatus,
  removePool,
  specOf,
} from "./resource.js";
import { Stopwatch } from "../status/timings.js";
import { carriedOver, latest, traced } from "../status/timeline.js";

/** A status that differs only in its wording is written no more often than this. */
const REWORD_EVERY = 5 * SECOND;

export interface Listener extends Observer {
  /** After each decision that has been recorded, `delay` after the change that led to it. True ends the loop. */
  onStatus(status: PoolStatus, decision?: Decision, delay?: number): boolean;
  onOutcome?(outcome: Outcome): void;
  /** Something beside the work is failing. It is told again for as long as it lasts. */
  onWarning?(message: string): void;
}

interface Loaded {
  generation: number;
  spec: PoolSpec;
  sealed: PoolSecret;
  machines: Machines;
  catalogue: Catalogue;
}

const essence = ({
  message: _message,
  waits: _waits,
  timeline: _timeline,
  timings: _timings,
  conditions,
  ...rest
}: PoolStatus) => ({ ...rest, conditions: conditions.length, record: { ...rest.record, tokens: undefined } });

const wordingOf = ({ message, waits, record }: PoolStatus) => String([message, waits, record.tokens]);

/**
 * Whether the status must be written before any action starts. A join token is recorded before it is revoked, but its
 * removal from the record can wait, as revoking it twice does no harm.
 */
const isUrgent = (stored: PoolStatus, next: PoolStatus) =>
  !isSameData(essence(stored), essence(next)) || next.record.tokens?.some((it) => !stored.record.tokens?.includes(it));

const isEmptied = ({ status }: PoolDoc) => status?.phase === "Deleting" && !status.done;

export class PoolController {
  private readonly outcomes = new Map<string, Outcome>();
  private timers: Decision["timers"] = new Map();
  private readonly cloud: MachinePoller;
  private readonly notifier: Notifier;
  private readonly stopwatch: Stopwatch;
  private loaded?: Loaded;
  private ledger: { text?: string; parsed: Ledger } = { parsed: new Map() };
  private decidedAt = -Infinity;
  private writtenAt = -Infinity;
  private emptiedAt?: number;

  constructor(
    private readonly session: Session,
    private readonly pool: string,
    private readonly lock: LeaseLock,
    private readonly wakeup: WakeSignal,
    private readonly listener: Listener,
  ) {
    this.stopwatch = new Stopwatch(session.clock.now());
    this.notifier = new Notifier(session, pool, wakeup.notify);
    this.cloud = new MachinePoller(session, pool, wakeup.notify);
  }

  async run(): Promise<"ended" | "gone" | "lost"> {
    const { watch } = this.session;
    const retrier = new Retrier(this.session, `Pool ${this.pool}`, this.listener);
    while (this.lock.held) {
      const doc = asPool(watch.pools.get(this.pool));
      if (!doc && !watch.syncError()) return "gone";
      const next = await retrier.retryTransient(() => this.step(doc));
      if (next === "ended") return next;
      await this.wakeup.until(Math.min(next, this.listener.wakeAt?.() ?? Infinity));
    }
    return "lost";
  }

  private async load(doc: PoolDoc): Promise<Loaded | undefined> {
    const { session, loaded, pool } = this;
    const spec = specOf(doc);
    const hasSameZones = isSameData(loaded?.spec.settings.nodeLocations, spec.settings.nodeLocations);
    if (loaded?.spec.sealed === spec.sealed && hasSameZones) return { ...loaded, spec, generation: doc.generation };
    const sealed = (await session.cluster.secrets.get(leaseAndSecretName(pool)))?.spec as PoolSecret | undefined;
    // A runner died between the last two steps of a deletion.
    if (!sealed && (spec.deleting === "abandon" || (spec.deleting && isEmptied(doc)))) {
      await removePool(session.cluster, doc);
      return undefined;
    }
    if (!sealed?.templates[spec.revision])
      throw new Error(`Secret ${leaseAndSecretName(pool)} is missing or outdated, and \`pulumi up\` writes it`);
    const machines = await session.machines(sealed.cloud, session.ownerOf(pool));
    const catalogue = await readCatalogue(machines, spec.settings.nodeLocations);
    return { spec, sealed, machines, catalogue, generation: doc.generation };
  }

  private ledgerOf({ status }: PoolDoc): Ledger {
    const text = status?.record.workloads;
    if (text !== this.ledger.text) this.ledger = { text, parsed: parseLedger(text, this.ledger.parsed) };
    return this.ledger.parsed;
  }

  /** Gives the time to wake at. */
  private async step(doc: PoolDoc | undefined): Promise<number | "ended"> {
    const { session, pool, cloud } = this;
    const { watch, clock } = session;
    const syncError = watch.syncError();
    if (syncError || !doc) {
      // What held before may not have held meanwhile.
      this.timers = new Map();
      throw new Error(syncError);
    }
    if (clock.now() < this.decidedAt + session.pace) return this.decidedAt + session.pace;
    if (this.loaded?.generation !== doc.generation) {
      this.loaded = await this.load(doc);
      return clock.now();
    }
    const { spec, sealed, machines, catalogue } = this.loaded;
    if (spec.deleting === "abandon") {
      for (const machine of doc.status?.record.tokens ?? []) await session.cluster.revokeJoinToken(machine);
      await abandonMachines(session, pool, machines);
      await removePool(session.cluster, doc);
      return clock.now();
    }
    const nextList = cloud.poll(machines, doc.status?.record, this.emptiedAt);
    if (cloud.listedAt === undefined) {
      if (cloud.error) throw cloud.error;
      return nextList;
    }

    const now = (this.decidedAt = clock.now());
    const decision = reconcile({
      pool,
      ownerId: session.ownerOf(pool).id,
      spec,
      sealed,
      record: doc.status?.record,
      view: watch.view,
      catalogue,
      machines: cloud.cache.all(),
      bootTime: doc.status?.timings?.boot,
      cloudChoosesNames: machines.choosesNames,
      ledger: this.ledgerOf(doc),
      peers: asPools(watch.pools.values())
        .filter(({ name }) => name !== pool)
        .map(peerOf),
      memory: { outcomes: this.outcomes, timers: this.timers },
      now,
      seed: session.unique(),
    });
    this.timers = decision.timers;
    for (const [key, { state }] of this.outcomes)
      if (state !== "running" && !decision.kept.has(key)) this.outcomes.delete(key);
    if (spec.deleting && decision.state === "settled" && isEmptied(doc)) return this.finishDeletion(doc, nextList);

    const timeline = traced(carriedOver(doc.status, decision.record), decision.record, now);
    const measured = this.stopwatch.read(decision, timeline, watch.view, spec.settings.health.stableFor, now);
    const timings = { ...doc.status?.timings, ...measured };
    // A deletion has not ended until the pool itself has gone.
    if (spec.deleting && decision.state === "settled") decision.state = "working";
    const status = this.withHistory(doc, this.loaded, decision, {
      ...statusOf(doc, sealed, decision, now),
      timeline: latest(timeline),
      timings,
    });
    const rewordAt = await this.store(doc, status);
    if (!this.lock.held) return now;
    const deps = { session, pool, sealed, machines, cache: cloud.cache, mayAct: () => this.lock.held };
    for (const [key, action] of decision.actions) void this.start(deps, key, action);
    announce(session, doc, decision.events, status);
    const postAt = this.notifier.poll(sealed.notify, status.history, status.notified);
    const isOver = this.listener.onStatus(status, decision, clock.now() - this.wakeup.wokenAt);
    if (isOver && sealed.notify) await this.finishNotifying(sealed.notify, status);
    if (this.notifier.trouble)
      this.listener.onWarning?.(`notify has not taken a post, which will be repeated: ${this.notifier.trouble}`);
    return isOver ? "ended" : Math.min(decision.wakeAt, nextList, rewordAt, postAt);
  }

  private withHistory(
    { status: before }: PoolDoc,
    { spec, sealed }: Loaded,
    decision: Decision,
    status: PoolStatus,
  ): PoolStatus {
    const { pool, session } = this;
    const history = extendHistory(before?.history, {
      ...{ pool, spec, decision, before: before?.record, now: this.decidedAt },
      versionOf: (revision) => sealed.templates[revision]?.version,
      alarm: needsPerson(status) && !(before && needsPerson(before)) ? status.message : undefined,
      nodes: session.watch.view.nodes.by("pool", pool),
    });
    // What has happened before there was anyone to tell is never told.
    const notified = sealed.notify ? Math.max(before?.notified ?? 0, this.notifier.through) : history?.at(-1)?.id;
    return { ...status, history, notified };
  }

  /** If this cannot be stored, the next runner posts again. */
  private async finishNotifying(target: PoolSecret["notify"], status: PoolStatus) {
    const { cluster, watch } = this.session;
    await this.notifier.flush(target, status.history, status.notified);
    const doc = asPool(watch.pools.get(this.pool));
    if (!doc?.status || !this.lock.held || this.notifier.through <= (doc.status.notified ?? 0)) return;
    await cluster.pools.replaceStatus(doc, { ...doc.status, notified: this.notifier.through }).catch(() => undefined);
  }

  /** Gives the time at which a write that was put off is due. */
  private async store(doc: PoolDoc, status: PoolStatus): Promise<number> {
    const { clock, cluster } = this.session;
    if (doc.status && !isUrgent(doc.status, status)) {
      if (wordingOf(doc.status) === wordingOf(status)) return Infinity;
      if (status.state === "working" && clock.now() < this.writtenAt + REWORD_EVERY)
        return this.writtenAt + REWORD_EVERY;
    }
    await cluster.pools.replaceStatus(doc, status);
    this.writtenAt = clock.now();
    return Infinity;
  }

  private async start(deps: ActionDeps, key: string, action: Action) {
    const { clock } = this.session;
    const last = this.outcomes.get(key);
    const triesIf = (state: Outcome["state"]) => (last?.state === state ? last.tries + 1 : 1);
    this.outcomes.set(key, {
      state: "running",
      action,
      tries: last?.tries ?? 0,
      before: last?.state === "done" ? last.result : undefined,
    });
    const outcome = await execute(deps, action).then(
      (result): Outcome => ({ state: "done", action, tries: triesIf("done"), at: clock.now(), result }),
      (error: unknown): Outcome => {
        const failure = error instanceof MachineError ? error.failure : undefined;
        return {
          state: "failed",
          action,
          tries: triesIf("failed"),
          at: clock.now(),
          message: messageOf(error),
          failure,
        };
      },
    );
    this.outcomes.set(key, outcome);
    announceEviction(this.session, this.pool, outcome);
    this.listener.onOutcome?.(outcome);
    this.wakeup.notify();
  }

  /** The pool's objects go only after one more list has shown that no machine is left. */
  private async finishDeletion(doc: PoolDoc, nextList: number): Promise<number> {
    const { clock, cluster } = this.session;
    if (this.emptiedAt === undefined) return (this.emptiedAt = clock.now());
    if (this.cloud.error) throw this.cloud.error;
    if ((this.cloud.listedAt ?? -Infinity) < this.emptiedAt) return nextList;
    await removePool(cluster, doc);
    return clock.now();
  }
}
