/** One decision for one pool. It is pure: the same observation always gives the same decision. */
import { MINUTE } from "../spec/duration.js";
import type { Account } from "./workloads/accounts.js";
import type { Action } from "./model/actions.js";
import type { WaitKind } from "./effects.js";
import { applyBudget, type DisruptionRequest, noDisruption } from "./disruption/budget.js";
import { applyScaleRequest } from "./provisioning/scale-requests.js";
import { Evictions } from "./termination/evictions.js";
import { trackMachines } from "./provisioning/repair.js";
import { recordLaunches, revokeTokens } from "./provisioning/launch.js";
import { type DesiredNodeState, syncNodeMetadata, recordRegistered } from "./nodes/metadata.js";
import { countOf, isActive, isUsable, type PoolMember, wantsRecycling } from "./model/pool-member.js";
import { type Observation, ReconcileContext } from "./context.js";
import { checkDeletion } from "./rollout/preflight.js";
import type { PoolEvent, Wait } from "./model/reasons.js";
import { isFrozen, type PoolRecord } from "./model/pool-record.js";
import { dropRecycle, proposeRecycle } from "./disruption/recycle.js";
import { advanceTermination } from "./termination/terminate.js";
import { syncRevision, planRollout } from "./rollout/rollout.js";
import { awaitRecovery, movedAndShort } from "./workloads/shortfalls.js";
import { returnReleasedPods } from "./termination/successors.js";
import { mayLeaveLoadBalancers, nextToLeave, stayingBackends } from "./termination/load-balancers.js";
import { isOccupied } from "./workloads/pod-classes.js";
import { hasColours, recordSizes, type Sizes, wantedSizes } from "./provisioning/desired-size.js";
import { shouldHideHostname } from "./scheduling/hostname-spread.js";
import { startDeletion } from "./rollout/state.js";
import { extendDeadlines, recordTerminations } from "./termination/state.js";
import { applyCommand } from "./rollout/commands.js";
import { outdatedIn, type Plan } from "./rollout/strategies/strategy.js";

/** `halted` is a pause, or the rest after a rollback. */
export type State = WaitKind | "halted" | "settled";

export interface Decision {
  /** Must be stored before any of the actions starts. */
  record: PoolRecord;
  actions: ReadonlyMap<string, Action>;
  /** What the runner should remember for the next decision. */
  kept: ReadonlySet<string>;
  timers: ReadonlyMap<string, number>;
  events: PoolEvent[];
  waits: Wait[];
  state: State;
  /** Machines replaced in a rollout, machines left in a deletion, and otherwise nodes that the pool has of those that it should. */
  done: number;
  total: number;
  usable: number;
  /** Since when this runner has seen the cluster without a break. */
  presentSince: number;
  wakeAt: number;
}

/** These only ask, and go on for as long as the pool waits. */
const INQUIRIES: Action["kind"][] = ["probe", "findRefusal", "findRunner"];

const LONGEST_IDLE = 10 * MINUTE;

function planDeletion(context: ReconcileContext): Plan | undefined {
  const { record } = context;
  if (record.phase !== "Deleting") {
    if (!checkDeletion(context)) return undefined;
    dropRecycle(context);
    startDeletion(context);
  }
  // Pods must not move from one doomed node to the next.
  return { propose: () => noDisruption(), nodeStateOf: () => ({ cordon: true }) };
}

/** A machine that never joined is replaced while it is still being deleted, as far as `maxSurge` allows. */
function upkeep(context: ReconcileContext, zone: string): DisruptionRequest {
  const reclaimed = countOf(context.inZone(zone), (it) => it.termination?.cause === "reclaim");
  return { ...noDisruption(), surge: Math.min(reclaimed, context.settings.upgradeSettings.maxSurge) };
}

const isAtRest = ({ rollout, retirements }: PoolRecord) => !rollout?.begun && !retirements.length;

/** A recycle or a shrink has not ended either until its pods are back, but for those that `force` has stranded. */
function awaitMovedWorkloads(context: ReconcileContext) {
  const isStranded = ({ hasBacklog }: Account) => hasBacklog && context.drain.onTimeout === "force";
  const shortfalls = movedAndShort(context).filter(({ account }) => !isStranded(account));
  awaitRecovery(context, shortfalls);
}

function isActing(context: ReconcileContext): boolean {
  const running = [...context.outcomes().values()].flatMap((it) => (it.state === "running" ? it.action : []));
  return context.unfinished || [...context.actions.values(), ...running].some(({ kind }) => !INQUIRIES.includes(kind));
}

function stateOf(context: ReconcileContext): State {
  const { record } = context;
  const has = (waitKind: WaitKind) => context.waits.some((wait) => wait.waitKind === waitKind);
  if (has("working") || isActing(context)) return "working";
  if (has("stuck")) return "stuck";
  const retiring = record.retirements.some(({ stage }) => stage === "deleting" || !isFrozen(record));
  if (record.launches.length || retiring || context.queued) return "working";
  if (record.halt || record.phase === "RolledBack") return "halted";
  if (has("resting")) return record.rolledBack ? "halted" : "resting";
  return record.rollout || (record.target !== context.spec.revision && !context.spec.deleting) ? "working" : "settled";
}

/** Unfinished work must wait for something that it can name. If it ever does not, it asks rather than hang. */
function reportIdleWork(context: ReconcileContext) {
  const isIdle = !context.waits.length && !isActing(context) && stateOf(context) === "working";
  if (isIdle && context.awaitDuration("idle", LONGEST_IDLE))
    context.wait({ kind: "idle", phase: context.record.phase }, "stuck");
}

function progressOf(context: ReconcileContext, sizes: Sizes) {
  const { rollout } = context.record;
  if (context.spec.deleting) return { done: countOf(context.members, (it) => it.machine), total: 0 };
  if (!rollout)
    return { done: countOf(context.members, isActive), total: Object.values(sizes).reduce((a, b) => a + b, 0) };
  // Blue is kept through the soak, although green has taken its place.
  const isKept = ({ node }: PoolMember) =>
    hasColours(context.record) && node?.unschedulable && !isOccupied(context, node);
  const left = countOf(outdatedIn(context), (member) => !isKept(member));
  return { done: Math.max(0, rollout.total - left), total: rollout.total };
}

/** `next` are the members that leave the load balancers ahead of their drain. */
function syncNodes(context: ReconcileContext, plan: Plan | undefined, next: PoolMember[]) {
  const states = context.members.map((member): [PoolMember, DesiredNodeState] => {
    const { node, termination } = member;
    const planned = plan?.nodeStateOf(member) ?? {};
    const state = {
      cordon: termination !== undefined || planned.cordon,
      excludeFromLoadBalancers: termination !== undefined || next.includes(member) || planned.excludeFromLoadBalancers,
      preferNoSchedule: planned.preferNoSchedule ?? (context.record.recycling?.started && wantsRecycling(node)),
      scaleDownDisabled: planned.scaleDownDisabled,
      hideHostname: termination?.cause === "unneeded" && node && shouldHideHostname(context.view, node),
    };
    return [member, state];
  });
  const leaving = states.flatMap(([{ node }, state]) => (state.excludeFromLoadBalancers && node) || []);
  // A node that is being drained has the first claim, and may rely on one that only wants to leave early.
  const [undrained, untouched] = [[], leaving].map((left) => (leaving.length ? stayingBackends(context, left) : []));
  for (const [member, state] of states) {
    const staying = (member.termination ? undrained : untouched) ?? [];
    state.excludeFromLoadBalancers &&= member.node && mayLeaveLoadBalancers(context, member.node, staying);
    syncNodeMetadata(context, member, state);
  }
}

export function reconcile(observed: Observation): Decision {
  const context = new ReconcileContext(observed);
  const { record, spec } = context;
  const evictions = new Evictions(context);
  context.accounts.settle({ workEnded: isAtRest(record) });
  if (!spec.deleting) {
    applyCommand(context);
    syncRevision(context);
  }
  trackMachines(context);
  if (!spec.deleting) applyScaleRequest(context);

  let sizes = wantedSizes(context);
  const plan = spec.deleting ? planDeletion(context) : planRollout(context);
  // A rollout that has just begun may measure the zones anew.
  if (plan) sizes = wantedSizes(context);
  extendDeadlines(context);
  const requests = new Map<string, DisruptionRequest>();
  if (plan || !spec.deleting) {
    recordSizes(context, sizes);
    const recycle = proposeRecycle(context, !plan || record.phase === "Converging");
    applyBudget(context, sizes, (zone) => {
      const request = recycle?.zone === zone ? recycle : (plan?.propose(zone) ?? upkeep(context, zone));
      requests.set(zone, request);
      return request;
    });
  }

  // The oldest drain has the first claim on a budget, so that nodes finish one by one rather than all at the end.
  const retiring = context.members.flatMap((member) =>
    member.termination ? { member, termination: member.termination } : [],
  );
  retiring.sort((a, b) => a.termination.startedAt - b.termination.startedAt);
  for (const { member, termination } of retiring) advanceTermination(context, evictions, member, termination);
  // The next decision may have a use for the place that has come free.
  context.queued ||= retiring.some(({ member }) => !member.termination);
  plan?.afterDrains?.(evictions);
  if (!record.rollout && !record.rolledBack && !spec.deleting) awaitMovedWorkloads(context);
  returnReleasedPods(context);
  revokeTokens(context);

  syncNodes(context, plan, nextToLeave(context, requests));

  recordLaunches(context);
  recordRegistered(context);
  record.workloads = (context.accounts.changedText ?? record.workloads) || undefined;
  recordTerminations(context);
  reportIdleWork(context);
  const { actions, kept, timers, events, wakeAt } = context;
  const stuck = context.waits.filter(({ waitKind }) => waitKind === "stuck");
  const others = context.waits.filter(({ waitKind }) => waitKind !== "stuck");
  const waits = [...stuck, ...others].map(({ reason }) => reason);
  return {
    record,
    actions,
    kept,
    timers,
    events,
    waits,
    state: stateOf(context),
    ...progressOf(context, sizes),
    usable: countOf(context.members, isUsable),
    presentSince: context.presentSince(),
    wakeAt,
  };
}
