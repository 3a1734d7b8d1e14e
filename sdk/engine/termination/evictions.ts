/** Makes every eviction, and counts those under way. One instance serves all of a decision's drains, as they share budgets. */
import { MINUTE, SECOND } from "../../spec/duration.js";
import type { Action } from "../model/actions.js";
import { retryDelay } from "../effects.js";
import { pdbHold, alwaysBlocks } from "./blockers.js";
import { memoized } from "../model/memo.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { Destinations, twinOf } from "../scheduling/destinations.js";
import { hasOutdatedTaint } from "../nodes/metadata.js";
import type { ReconcileContext } from "../context.js";
import { isReplica, needsDestination } from "../workloads/pod-classes.js";
import { isLive, isStarting } from "../workloads/pods.js";
import { lackingSuccessors } from "../workloads/shortfalls.js";
import type { DrainHold } from "../model/reasons.js";
import { type Departure, evictionVerdict } from "./verdict.js";
import { reserveLastingRoom } from "./parking.js";
import { releasedWithoutSuccessors } from "./successors.js";
import type { Pdb, Pod } from "../model/cluster.js";

/** An operator may be waiting for the request itself, so even a shut budget is asked now and then. */
const TRY_DESPITE_PDB_AFTER = 2 * MINUTE;
const TRY_DESPITE_PDB_EVERY = 30 * SECOND;

type Eviction = Extract<Action, { kind: "evict" }>;

const firstStartingOf = memoized((pods: readonly Pod[]) => pods.find(isStarting));

export class Evictions {
  /** Disruptions that we have caused, and that each budget's status does not show yet. */
  private readonly spent = new Map<string, number>();
  private places?: Destinations;

  constructor(private readonly context: ReconcileContext) {
    for (const outcome of context.outcomesOf("evict")) {
      const accepted = outcome.state === "done" && outcome.result.kind === "evicted";
      if (accepted || (outcome.state === "running" && !outcome.action.despitePdb)) this.count(outcome.action, accepted);
    }
    for (const { state, action } of context.outcomesOf("deletePod"))
      if (state !== "failed") context.accounts.noteLeaving(action.pod);
    for (const { state, action } of context.outcomesOf("releasePod")) {
      if (state !== "running") continue;
      context.trackOutcome("releasePod", action.pod.uid);
      context.accounts.noteReleasing(action.pod);
    }
  }

  /** Counts an eviction, and has the runner remember it, until our view shows what it did to the pod and the budget. */
  private count({ pod, pdb: asItStood }: Eviction, accepted: boolean) {
    const { view } = this.context;
    const pdb = asItStood && view.pdbs.get(asItStood.id);
    const pdbLags = pdb && (!accepted || pdb.resourceVersion === asItStood.resourceVersion);
    if (pdbLags && !pdb.disrupted.includes(pod.name)) this.spent.set(idOf(pdb), this.spentOf(pdb) + 1);
    this.context.accounts.noteLeaving(pod);
    const observed = view.pods.get(pod.uid);
    if (pdbLags || (observed && isLive(observed))) this.context.trackOutcome("evict", pod.uid);
  }

  private spentOf = (pdb: Pdb) => this.spent.get(idOf(pdb)) ?? 0;

  /** The API server lowers `allowed` at an eviction, and `healthy` follows only when the controller has seen it. */
  private healthyIn(pdb: Pdb) {
    const { healthy, desired, allowed, stale } = pdb;
    return stale ? healthy : Math.min(healthy, desired + Math.max(0, allowed - this.spentOf(pdb)));
  }

  get destinations(): Destinations {
    if (this.places) return this.places;
    const { context } = this;
    const nodes = context.openNodes();
    this.places = new Destinations(context.view, [
      ...nodes.filter((it) => !hasOutdatedTaint(it)),
      ...nodes.filter(hasOutdatedTaint),
    ]);
    const leaving = [...context.accounts.leaving].flatMap((uid) => context.view.pods.get(uid) ?? []).filter(isLive);
    const draining = context.members.flatMap((member) => (member.termination && member.node) || []);
    for (const pod of [...leaving, ...lackingSuccessors(context, draining)])
      if (needsDestination(context, pod)) this.places.reserve(pod);
    for (const pod of releasedWithoutSuccessors(context, draining)) this.places.reserve(twinOf(pod));
    reserveLastingRoom(context, this.places);
    return this.places;
  }

  isLeaving = (pod: Pod) => this.context.accounts.leaving.has(pod.uid);

  allowedBy = (pdb: Pdb) => (pdb.stale ? 0 : pdb.allowed - this.spentOf(pdb));

  /** What the Eviction API would answer. */
  pdbBlocker(pod: Pod, pdb: Pdb): DrainHold | undefined {
    if (pod.phase === "Pending" || this.allowedBy(pdb) > 0) return undefined;
    const unready = firstStartingOf(this.context.view.pods.by("workload", workloadOf(pod) ?? ""));
    if (pod.ready) return pdbHold("budget", pod, { ...pdb, healthy: this.healthyIn(pdb) }, unready);
    const spare = pdb.evictsUnhealthy || (pdb.desired > 0 && pdb.healthy >= pdb.desired);
    return spare ? undefined : pdbHold("unhealthy", pod, pdb);
  }

  /** Evicts the pod if the verdict allows it, and again after a refusal. Gives the reason that it is still there. */
  request(pod: Pod, { cause, zone, early }: Omit<Departure, "context" | "evictions">, gracePeriod?: number): DrainHold {
    if (this.isLeaving(pod)) return this.answerFor(pod);
    const objection = evictionVerdict({ context: this.context, evictions: this, cause, zone, early }, pod);
    if (objection) return objection;
    this.ask(pod, { gracePeriod });
    return this.answerFor(pod);
  }

  /** Deletes the pod past every check, which only a setting of the user's allows. */
  force(pod: Pod, gracePeriod: number): DrainHold {
    const { context } = this;
    if (!context.trackOutcome("deletePod", pod.uid))
      context.emit({ kind: "forced", pod: idOf(pod), node: pod.node ?? "" });
    // Grace 0 would drop the object while the container may still run.
    context.perform(pod.uid, { kind: "deletePod", pod, gracePeriod: Math.max(gracePeriod, SECOND) });
    if (isLive(pod) && !this.isLeaving(pod) && isReplica(context, pod)) context.accounts.take(pod);
    context.accounts.noteLeaving(pod);
    return { kind: "evicting", pod: idOf(pod) };
  }

  /**
   * Some operators move a pod only once they see an attempt to evict it, so we ask now and then although its budget
   * allows no disruption. The API server refuses, and the reply is reported only if it came from a webhook.
   */
  evictDespitePdb(pod: Pod, since: number): DrainHold | undefined {
    const [pdb] = this.context.view.pdbsOf(pod);
    if (!pdb || !(alwaysBlocks(pdb) || this.context.awaitTime(since + TRY_DESPITE_PDB_AFTER))) return undefined;
    this.ask(pod, { despitePdb: true });
    return this.lastReply(pod)?.kind === "refused" ? this.answerFor(pod) : undefined;
  }

  /** A refusal stays in view while the request is repeated. */
  private answerFor(pod: Pod): DrainHold {
    const reply = this.lastReply(pod);
    return reply && "message" in reply
      ? { kind: "refused", pod: idOf(pod), message: reply.message }
      : { kind: "evicting", pod: idOf(pod) };
  }

  private lastReply(pod: Pod) {
    const outcome = this.context.trackOutcome("evict", pod.uid);
    return outcome?.state === "done" ? outcome.result : outcome?.state === "running" ? outcome.before : undefined;
  }

  private ask(pod: Pod, how: Pick<Eviction, "gracePeriod" | "despitePdb">) {
    const { context } = this;
    const [pdb] = pod.ready ? context.view.pdbsOf(pod) : [];
    const asItStands = pdb && { id: idOf(pdb), resourceVersion: pdb.resourceVersion };
    const action: Eviction = { kind: "evict", pod, pdb: asItStands, ...how };
    const last = context.trackOutcome("evict", pod.uid);
    // Attempts that were made despite the PDB must not delay the eviction once the budget has opened.
    const wasDespitePdb = last?.action.kind === "evict" && last.action.despitePdb;
    const delay = how.despitePdb ? TRY_DESPITE_PDB_EVERY : wasDespitePdb ? 0 : retryDelay((last?.tries ?? 0) + 1);
    context.perform(pod.uid, action, delay);
    if (!context.actions.has(`evict ${pod.uid}`)) return;
    if (isReplica(context, pod)) context.accounts.take(pod);
    if (!how.despitePdb) this.count(action, false);
  }
}
