/** Makes every eviction, and counts those under way. One instance serves all of a decision's drains, as they share budgets. */
import { MINUTE, SECOND } from "../../spec/duration.js";
import type { Action } from "../model/actions.js";
import { retryDelay } from "../effects.js";
import { budgetHold, neverOpens } from "./blockers.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import { Destinations } from "../scheduling/destinations.js";
import { isShunned } from "../nodes/metadata.js";
import type { Pass } from "../context.js";
import { isReplica, needsDestination } from "../workloads/pod-classes.js";
import { isLive, isTerminating, tenantsOf } from "../workloads/pods.js";
import type { Hold } from "../model/reasons.js";
import { type Departure, objectionTo } from "./verdict.js";
import type { Budget, Node, Pod } from "../model/cluster.js";

/** An operator may be waiting for the request itself, so even a shut budget is asked now and then. */
const KNOCK_AFTER = 2 * MINUTE;
const KNOCK_EVERY = 30 * SECOND;

type Eviction = Extract<Action, { kind: "evict" }>;

/** The terminating pods on these nodes whose owners have yet to make the pods that will need a place. */
export function lackingSuccessors({ view, accounts }: Pass, nodes: readonly (Node | undefined)[]): Pod[] {
  const terminating = nodes.flatMap((node) => tenantsOf(view, node).filter(isTerminating));
  return terminating.filter((pod) => pod.owner && accounts.of(workloadOf(pod) ?? "").absent > 0);
}

export class Evictions {
  /** Disruptions that we have caused, and that each budget's status does not show yet. */
  private readonly spent = new Map<string, number>();
  private places?: Destinations;

  constructor(private readonly pass: Pass) {
    for (const outcome of pass.outcomesOf("evict")) {
      const accepted = outcome.state === "done" && outcome.result.kind === "evicted";
      if (accepted || (outcome.state === "running" && !outcome.action.knock)) this.count(outcome.action, accepted);
    }
    for (const { state, action } of pass.outcomesOf("deletePod"))
      if (state !== "failed") pass.accounts.noteLeaving(action.pod);
  }

  /** Counts an eviction, and has the runner remember it, until our view shows what it did to the pod and the budget. */
  private count({ pod, budget: asItStood }: Eviction, accepted: boolean) {
    const { view } = this.pass;
    const budget = asItStood && view.budgets.get(asItStood.id);
    const budgetLags = budget && (!accepted || budget.resourceVersion === asItStood.resourceVersion);
    if (budgetLags && !budget.disrupted.includes(pod.name)) this.spent.set(idOf(budget), this.spentOf(budget) + 1);
    this.pass.accounts.noteLeaving(pod);
    const seen = view.pods.get(pod.uid);
    if (budgetLags || (seen && isLive(seen))) this.pass.outcome("evict", pod.uid);
  }

  private spentOf = (budget: Budget) => this.spent.get(idOf(budget)) ?? 0;

  /** The API server lowers `allowed` at an eviction, and `healthy` follows only when the controller has seen it. */
  private healthyIn(budget: Budget) {
    const { healthy, desired, allowed, stale } = budget;
    return stale ? healthy : Math.min(healthy, desired + Math.max(0, allowed - this.spentOf(budget)));
  }

  get destinations(): Destinations {
    if (this.places) return this.places;
    const { pass } = this;
    const nodes = pass.openNodes();
    this.places = new Destinations(pass.view, [...nodes.filter((it) => !isShunned(it)), ...nodes.filter(isShunned)]);
    const leaving = [...pass.accounts.leaving].flatMap((uid) => pass.view.pods.get(uid) ?? []).filter(isLive);
    const draining = pass.members.flatMap((member) => (member.retirement && member.node) || []);
    for (const pod of [...leaving, ...lackingSuccessors(pass, draining)])
      if (needsDestination(pass, pod)) this.places.reserve(pod);
    return this.places;
  }

  isLeaving = (pod: Pod) => this.pass.accounts.leaving.has(pod.uid);

  allowedBy = (budget: Budget) => (budget.stale ? 0 : budget.allowed - this.spentOf(budget));

  /** What the Eviction API would answer. */
  budgetObjection(pod: Pod, budget: Budget): Hold | undefined {
    if (pod.phase === "Pending" || this.allowedBy(budget) > 0) return undefined;
    if (pod.ready) return budgetHold("budget", pod, { ...budget, healthy: this.healthyIn(budget) });
    const spare = budget.evictsUnhealthy || (budget.desired > 0 && budget.healthy >= budget.desired);
    return spare ? undefined : budgetHold("unhealthy", pod, budget);
  }

  /** Evicts the pod if the verdict allows it, and again after a refusal. Gives the reason that it is still there. */
  request(pod: Pod, { cause, zone }: Pick<Departure, "cause" | "zone">, gracePeriod?: number): Hold {
    if (this.isLeaving(pod)) return this.answerFor(pod);
    const objection = objectionTo({ pass: this.pass, evictions: this, cause, zone }, pod);
    if (objection) return objection;
    this.ask(pod, { gracePeriod });
    return this.answerFor(pod);
  }

  /** Deletes the pod past every check, which only a setting of the user's allows. */
  force(pod: Pod, gracePeriod: number): Hold {
    const { pass } = this;
    if (!pass.outcome("deletePod", pod.uid)) pass.tell({ kind: "forced", pod: idOf(pod), node: pod.node ?? "" });
    // Grace 0 would drop the object while the container may still run.
    pass.perform(pod.uid, { kind: "deletePod", pod, gracePeriod: Math.max(gracePeriod, SECOND) });
    if (isLive(pod) && !this.isLeaving(pod) && isReplica(pass, pod)) pass.accounts.take(pod);
    pass.accounts.noteLeaving(pod);
    return { kind: "evicting", pod: idOf(pod) };
  }

  /**
   * Some operators move a pod only once they see an attempt to evict it, so we ask now and then although its budget
   * allows no disruption. The API server refuses, and the reply is reported only if it came from a webhook.
   */
  knock(pod: Pod, since: number): Hold | undefined {
    const [budget] = this.pass.view.budgetsOf(pod);
    if (!budget || !(neverOpens(budget) || this.pass.reached(since + KNOCK_AFTER))) return undefined;
    this.ask(pod, { knock: true });
    return this.lastReply(pod)?.kind === "refused" ? this.answerFor(pod) : undefined;
  }

  /** A refusal stays in view while the request is repeated. */
  private answerFor(pod: Pod): Hold {
    const reply = this.lastReply(pod);
    return reply && "message" in reply
      ? { kind: "refused", pod: idOf(pod), message: reply.message }
      : { kind: "evicting", pod: idOf(pod) };
  }

  private lastReply(pod: Pod) {
    const outcome = this.pass.outcome("evict", pod.uid);
    return outcome?.state === "done" ? outcome.result : outcome?.state === "running" ? outcome.before : undefined;
  }

  private ask(pod: Pod, how: Pick<Eviction, "gracePeriod" | "knock">) {
    const { pass } = this;
    const [budget] = pod.ready ? pass.view.budgetsOf(pod) : [];
    const asItStands = budget && { id: idOf(budget), resourceVersion: budget.resourceVersion };
    const action: Eviction = { kind: "evict", pod, budget: asItStands, ...how };
    const last = pass.outcome("evict", pod.uid);
    // Refused knocks must not delay the eviction once the budget has opened.
    const knocked = last?.action.kind === "evict" && last.action.knock;
    const delay = how.knock ? KNOCK_EVERY : knocked ? 0 : retryDelay((last?.tries ?? 0) + 1);
    pass.perform(pod.uid, action, delay);
    if (!pass.actions.has(`evict ${pod.uid}`)) return;
    if (isReplica(pass, pod)) pass.accounts.take(pod);
    if (!how.knock) this.count(action, false);
  }
}
