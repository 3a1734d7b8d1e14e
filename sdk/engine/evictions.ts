/** Decides, pod by pod, who may leave now. One instance serves all of a decision's drains, as they share budgets. */
import { MINUTE, SECOND } from "../spec/duration.js";
import { Label } from "../spec/names.js";
import type { Action } from "./actions.js";
import { retryDelay } from "./agenda.js";
import { budgetHold, neverOpens } from "./blockers.js";
import { idOf, workloadOf } from "./cluster-view.js";
import { Destinations } from "./destinations.js";
import { isShunned } from "./marks.js";
import type { Member } from "./members.js";
import type { Pass } from "./pass.js";
import { isBatch, isFinished, isLive, isServing } from "./pods.js";
import type { Hold } from "./reasons.js";
import type { Budget, Pod } from "./world.js";

/** An operator may be waiting for the request itself, so even a shut budget is asked now and then. */
const KNOCK_AFTER = 2 * MINUTE;
const KNOCK_EVERY = 30 * SECOND;

/** Time enough for another pool's eviction to be made, and to show in our view. */
const OTHERS_SEEN_WITHIN = 2 * SECOND;

type Eviction = Extract<Action, { kind: "evict" }>;

export class Evictions {
  /** Disruptions that we have caused, and that each budget's status does not show yet. */
  private readonly spent = new Map<string, number>();
  /** Pods whose eviction is under way, though our view may not show it yet. */
  private readonly leaving = new Set<string>();
  private places?: Destinations;

  constructor(private readonly pass: Pass) {
    for (const outcome of pass.outcomesOf("evict")) {
      const accepted = outcome.state === "done" && outcome.result.kind === "evicted";
      if (accepted || (outcome.state === "running" && !outcome.action.knock)) this.count(outcome.action, accepted);
    }
  }

  /** Counts an eviction, and has the runner remember it, until our view shows what it did to the pod and the budget. */
  private count({ pod, budget: asItStood }: Eviction, accepted: boolean) {
    const { view } = this.pass;
    const budget = asItStood && view.budgets.get(asItStood.id);
    const budgetLags = budget && (!accepted || budget.resourceVersion === asItStood.resourceVersion);
    if (budgetLags && !budget.disrupted.includes(pod.name)) this.spent.set(idOf(budget), this.spentOf(budget) + 1);
    this.leaving.add(pod.uid);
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
    const { view, members } = this.pass;
    const isUnproven = (member: Member) => !member.admitted && this.pass.settings.upgradeSettings.waitForSpot;
    const going = new Set(members.map((member) => (member.retirement ?? isUnproven(member)) && member.node));
    const nodes = view.nodes.all().filter((node) => node.ready === "True" && !node.unschedulable && !going.has(node));
    this.places = new Destinations(view, [...nodes.filter((it) => !isShunned(it)), ...nodes.filter(isShunned)]);
    for (const uid of this.leaving) {
      const pod = view.pods.get(uid);
      if (pod && isLive(pod)) this.places.reserve(pod);
    }
    return this.places;
  }

  isLeaving = (pod: Pod) => this.leaving.has(pod.uid);

  isOpen = (budget: Budget) => !budget.stale && budget.allowed > this.spentOf(budget);

  /** Why the pod's workload cannot spare it now. */
  objection(pod: Pod): Hold | undefined {
    if (pod.phase === "Pending") return undefined;
    const [budget] = this.pass.view.budgetsOf(pod);
    if (!budget)
      return this.isLastReady(pod) ? { kind: "lastReady", pod: idOf(pod), workload: workloadOf(pod) ?? "" } : undefined;
    if (pod.ready)
      return this.isOpen(budget)
        ? undefined
        : budgetHold("budget", pod, { ...budget, healthy: this.healthyIn(budget) });
    const spare =
      budget.evictsUnhealthy || (budget.desired > 0 && budget.healthy >= budget.desired) || this.isOpen(budget);
    return spare ? undefined : budgetHold("unhealthy", pod, budget);
  }

  /** Asks for the eviction, and again after a refusal. */
  evict(pod: Pod, gracePeriod?: number): Hold {
    this.ask(pod, { gracePeriod });
    return this.answerFor(pod);
  }

  /** Asks although the budget shows no room. The API server still decides, and only a webhook's answer is news. */
  knock(pod: Pod, since: number): Hold | undefined {
    const [budget] = this.pass.view.budgetsOf(pod);
    if (!budget || !(neverOpens(budget) || this.pass.reached(since + KNOCK_AFTER))) return undefined;
    this.ask(pod, { knock: true });
    return this.lastReply(pod)?.kind === "refused" ? this.answerFor(pod) : undefined;
  }

  /** A refusal stays in view while the request is repeated. */
  answerFor(pod: Pod): Hold {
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
    if (!how.knock && pass.actions.has(`evict ${pod.uid}`)) this.count(action, false);
  }

  /**
   * No budget stops two pools from each evicting a pod on the strength of the other's. So where both are draining, the
   * pool whose name sorts first goes first, and a new drain waits until it can see what the other pools did before it.
   */
  private outlasts(survivor: Pod, pod: Pod) {
    const { view, seen } = this.pass;
    const node = view.nodes.get(survivor.node ?? "");
    if ((node?.labels[Label.pool] ?? seen.pool) === seen.pool) return true;
    const settled = this.pass.lasted(`beside other pools ${pod.node}`, OTHERS_SEEN_WITHIN);
    return settled && (seen.othersRetiring.get(node?.providerId) ?? seen.pool) >= seen.pool;
  }

  /** It alone serves, while another pod of its workload is leaving or starting. */
  private isLastReady(pod: Pod) {
    const { view, spec } = this.pass;
    const workload = workloadOf(pod);
    if (!pod.ready || !workload || isBatch(pod)) return false;
    const others = view.pods.by("workload", workload).filter((it) => it.uid !== pod.uid && !isFinished(it));
    if (others.some((it) => isServing(it) && !this.isLeaving(it) && this.outlasts(it, pod))) return false;
    // With no node to start on and none to come, waiting would never end.
    const hopeless =
      Boolean(spec.deleting) ||
      (this.pass.settings.upgradeSettings.maxSurge === 0 && !this.pass.members.some((it) => it.launch));
    return others.some((it) => !(hopeless && it.unschedulable));
  }
}
