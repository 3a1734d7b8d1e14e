/** Decides, pod by pod, who may leave now. One instance serves all of a decision's drains, as they share budgets. */
import { MINUTE, SECOND } from "../spec/duration.js";
import { TaintKey } from "../spec/names.js";
import { retryDelay } from "./agenda.js";
import { budgetHold, neverOpens } from "./blockers.js";
import { idOf, workloadOf } from "./cluster-view.js";
import { Destinations } from "./destinations.js";
import type { Pass } from "./pass.js";
import { isBatch, isFinished, isLive, isServing } from "./pods.js";
import type { Hold } from "./reasons.js";
import type { Budget, Node, Pod } from "./world.js";

/** An operator may be waiting for the request itself, so even a shut budget is asked now and then. */
const KNOCK_AFTER = 2 * MINUTE;
const KNOCK_EVERY = 30 * SECOND;

const isShunned = (node: Node) => node.taints.some((taint) => taint.key === TaintKey.outdated);

export class Evictions {
  /** Disruptions that we have caused, and that each budget's status does not show yet. */
  private readonly spent = new Map<string, number>();
  /** Pods whose eviction is under way, though our view may not show it yet. */
  private readonly leaving = new Set<string>();
  private places?: Destinations;

  constructor(private readonly pass: Pass) {
    for (const outcome of pass.outcomes().values()) {
      const { action } = outcome;
      if (action.kind !== "evict") continue;
      const known = pass.outcomes().get(`evict ${action.pod.uid}`);
      const accepted = known?.state === "done" && (known.result as { kind: string }).kind === "evicted";
      if (!accepted && outcome.state !== "running") continue;
      const budget = action.budget && pass.view.budgets.get(action.budget.id);
      const unseen = budget && (!accepted || budget.resourceVersion === action.budget?.resourceVersion);
      if (unseen && !budget.disrupted.includes(action.pod.name)) this.spend(budget);
      const pod = pass.view.pods.get(action.pod.uid);
      if (unseen || (pod && isLive(pod))) pass.outcome("evict", action.pod.uid);
      this.leaving.add(action.pod.uid);
    }
  }

  get destinations(): Destinations {
    if (this.places) return this.places;
    const { view, members } = this.pass;
    const going = new Set(members.map((member) => member.retirement && member.node));
    const nodes = view.nodes.all().filter((node) => node.ready === "True" && !node.unschedulable && !going.has(node));
    this.places = new Destinations(view, [...nodes.filter((it) => !isShunned(it)), ...nodes.filter(isShunned)]);
    for (const uid of this.leaving) {
      const pod = view.pods.get(uid);
      if (pod && isLive(pod)) this.places.reserve(pod);
    }
    return this.places;
  }

  isLeaving = (pod: Pod) => this.leaving.has(pod.uid);

  isOpen = (budget: Budget) => !budget.stale && budget.allowed > (this.spent.get(idOf(budget)) ?? 0);

  /** Why the pod's workload cannot spare it now. */
  objection(pod: Pod): Hold | undefined {
    if (pod.phase === "Pending") return undefined;
    const [budget] = this.pass.view.budgetsOf(pod);
    if (!budget)
      return this.isLastReady(pod) ? { kind: "lastReady", pod: idOf(pod), workload: workloadOf(pod) ?? "" } : undefined;
    if (pod.ready) return this.isOpen(budget) ? undefined : budgetHold("budget", pod, budget);
    const spare =
      budget.evictsUnhealthy || (budget.desired > 0 && budget.healthy >= budget.desired) || this.isOpen(budget);
    return spare ? undefined : budgetHold("unhealthy", pod, budget);
  }

  /** Asks for the eviction, and again after a refusal. */
  evict(pod: Pod, gracePeriod?: number, leastDelay = 0): Hold {
    const { pass } = this;
    const [budget] = pass.view.budgetsOf(pod);
    const action = {
      kind: "evict",
      pod,
      gracePeriod,
      budget: budget && pod.ready ? { id: idOf(budget), resourceVersion: budget.resourceVersion } : undefined,
    } as const;
    const last = pass.outcome("evict", pod.uid);
    const reply = pass.perform(pod.uid, action, Math.max(retryDelay((last?.tries ?? 0) + 1), leastDelay))?.result;
    if (pass.actions.has(`evict ${pod.uid}`)) {
      this.leaving.add(pod.uid);
      if (budget && pod.ready) this.spend(budget);
    }
    return reply?.kind === "refused"
      ? { kind: "refused", pod: idOf(pod), message: reply.message }
      : { kind: "evicting", pod: idOf(pod) };
  }

  /** Asks although the budget shows no room. The API server still decides. */
  knock(pod: Pod, since: number): Hold | undefined {
    const [budget] = this.pass.view.budgetsOf(pod);
    if (!budget || !(neverOpens(budget) || this.pass.reached(since + KNOCK_AFTER))) return undefined;
    const hold = this.evict(pod, undefined, KNOCK_EVERY);
    return hold.kind === "refused" ? hold : undefined;
  }

  private spend(budget: Budget) {
    this.spent.set(idOf(budget), (this.spent.get(idOf(budget)) ?? 0) + 1);
  }

  /** It alone serves, while another pod of its workload is leaving or starting. */
  private isLastReady(pod: Pod) {
    const { view, spec } = this.pass;
    const workload = workloadOf(pod);
    if (!pod.ready || !workload || isBatch(pod)) return false;
    const others = view.pods.by("workload", workload).filter((it) => it.uid !== pod.uid && !isFinished(it));
    if (others.some((it) => isServing(it) && !this.isLeaving(it))) return false;
    // With no node to start on and none to come, waiting would never end.
    const hopeless =
      Boolean(spec.deleting) ||
      (this.pass.settings.upgradeSettings.maxSurge === 0 && !this.pass.members.some((it) => it.launch));
    return others.some((it) => !(hopeless && it.unschedulable));
  }
}
