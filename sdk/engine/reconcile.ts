/** One decision for one pool. It is pure: the same observation always gives the same decision. */
import { MINUTE } from "../spec/duration.js";
import type { Account } from "./workloads/accounts.js";
import type { Action } from "./model/actions.js";
import type { Urgency } from "./effects.js";
import { arbitrate, type Proposal, standStill } from "./disruption/budget.js";
import { takeDemand } from "./provisioning/scale-requests.js";
import { Evictions } from "./termination/evictions.js";
import { intake } from "./provisioning/repair.js";
import { recordLaunches, revokeTokens } from "./provisioning/launch.js";
import { mark, recordRegistered } from "./nodes/metadata.js";
import { countOf, isStanding, isUsable } from "./model/pool-member.js";
import { type Observation, Pass } from "./context.js";
import { checkDeletion } from "./rollout/preflight.js";
import type { Happening, Wait } from "./model/reasons.js";
import { isFrozen, type PoolRecord } from "./model/pool-record.js";
import { dropRecycle, proposeRecycle, wantsRecycling } from "./disruption/recycle.js";
import { advanceRetirement, retirementWishes } from "./termination/terminate.js";
import { followSpec, planRollout } from "./rollout/rollout.js";
import { awaitRecovery, movedAndShort } from "./workloads/shortfalls.js";
import { restoreReplicas } from "./termination/single-replica.js";
import { recordSizes, type Sizes, wantedSizes } from "./provisioning/desired-size.js";
import { startDeletion } from "./rollout/state.js";
import { extendDeadlines, recordTerminations } from "./termination/state.js";
import { obey } from "./rollout/commands.js";
import { outdatedIn, type Plan } from "./rollout/strategies/strategy.js";

/** `halted` is a pause, or the rest after a rollback. */
export type State = Urgency | "halted" | "settled";

export interface Decision {
  /** Must be stored before any of the actions starts. */
  record: PoolRecord;
  actions: ReadonlyMap<string, Action>;
  /** What the runner should remember for the next decision. */
  kept: ReadonlySet<string>;
  timers: ReadonlyMap<string, number>;
  events: Happening[];
  waits: Wait[];
  state: State;
  /** Machines replaced in a rollout, machines left in a deletion, and otherwise nodes that the pool has of those that it should. */
  done: number;
  total: number;
  usable: number;
  wakeAt: number;
}

/** These only ask, and go on for as long as the pool waits. */
const INQUIRIES: Action["kind"][] = ["probe", "findRefusal", "findRunner"];

const LONGEST_IDLE = 10 * MINUTE;

function planDeletion(pass: Pass): Plan | undefined {
  const { record } = pass;
  if (record.phase !== "Deleting") {
    if (!checkDeletion(pass)) return undefined;
    dropRecycle(pass);
    startDeletion(pass);
  }
  // Pods must not move from one doomed node to the next.
  return { propose: () => standStill(), wishes: () => ({ cordon: true }) };
}

/** A machine that never joined is replaced while it is still being deleted, as far as `maxSurge` allows. */
function upkeep(pass: Pass, zone: string): Proposal {
  const reclaimed = countOf(pass.inZone(zone), (it) => it.retirement?.cause === "reclaim");
  return { ...standStill(), surge: Math.min(reclaimed, pass.settings.upgradeSettings.maxSurge) };
}

const isAtRest = ({ rollout, retirements }: PoolRecord) => !rollout?.begun && !retirements.length;

/** A recycle or a shrink has not ended either until its pods are back, but for those that `force` has stranded. */
function awaitMovedWorkloads(pass: Pass) {
  const isStranded = ({ hasBacklog }: Account) => hasBacklog && pass.drain.onTimeout === "force";
  const shortfalls = movedAndShort(pass).filter(({ account }) => !isStranded(account));
  awaitRecovery(pass, shortfalls);
}

function isActing(pass: Pass): boolean {
  const running = [...pass.outcomes().values()].flatMap((it) => (it.state === "running" ? it.action : []));
  return pass.unfinished || [...pass.actions.values(), ...running].some(({ kind }) => !INQUIRIES.includes(kind));
}

function stateOf(pass: Pass): State {
  const { record } = pass;
  const has = (urgency: Urgency) => pass.waits.some((wait) => wait.urgency === urgency);
  if (has("working") || isActing(pass)) return "working";
  if (has("stuck")) return "stuck";
  const retiring = record.retirements.some(({ stage }) => stage === "deleting" || !isFrozen(record));
  if (record.launches.length || retiring || pass.queued) return "working";
  if (record.halt || record.phase === "RolledBack") return "halted";
  if (has("resting")) return record.rolledBack ? "halted" : "resting";
  return record.rollout || (record.target !== pass.spec.revision && !pass.spec.deleting) ? "working" : "settled";
}

/** Unfinished work must wait for something that it can name. If it ever does not, it asks rather than hang. */
function reportIdleWork(pass: Pass) {
  const isIdle = !pass.waits.length && !isActing(pass) && stateOf(pass) === "working";
  if (isIdle && pass.lasted("idle", LONGEST_IDLE)) pass.wait({ kind: "idle", phase: pass.record.phase }, "stuck");
}

function progressOf(pass: Pass, sizes: Sizes) {
  const { rollout } = pass.record;
  if (pass.spec.deleting) return { done: countOf(pass.members, (it) => it.machine), total: 0 };
  if (!rollout)
    return { done: countOf(pass.members, isStanding), total: Object.values(sizes).reduce((a, b) => a + b, 0) };
  return { done: Math.max(0, rollout.total - outdatedIn(pass).length), total: rollout.total };
}

export function decide(seen: Observation): Decision {
  const pass = new Pass(seen);
  const { record, spec } = pass;
  const evictions = new Evictions(pass);
  pass.accounts.settle({ workEnded: isAtRest(record) });
  if (!spec.deleting) {
    obey(pass);
    followSpec(pass);
  }
  intake(pass);
  if (!spec.deleting) takeDemand(pass);

  let sizes = wantedSizes(pass);
  const plan = spec.deleting ? planDeletion(pass) : planRollout(pass);
  // A rollout that has just begun may measure the zones anew.
  if (plan) sizes = wantedSizes(pass);
  extendDeadlines(pass);
  if (plan || !spec.deleting) {
    recordSizes(pass, sizes);
    const recycle = proposeRecycle(pass, !plan || record.phase === "Converging");
    arbitrate(pass, sizes, (zone) => (recycle?.zone === zone ? recycle : (plan?.propose(zone) ?? upkeep(pass, zone))));
  }

  // The oldest drain has the first claim on a budget, so that nodes finish one by one rather than all at the end.
  const retiring = pass.members.flatMap((member) =>
    member.retirement ? { member, retirement: member.retirement } : [],
  );
  retiring.sort((a, b) => a.retirement.startedAt - b.retirement.startedAt);
  for (const { member, retirement } of retiring) advanceRetirement(pass, evictions, member, retirement);
  // The next decision may have a use for the place that has come free.
  pass.queued ||= retiring.some(({ member }) => !member.retirement);
  plan?.afterDrains?.(evictions);
  if (!record.rollout && !record.rolledBack && !spec.deleting) awaitMovedWorkloads(pass);
  restoreReplicas(pass);
  revokeTokens(pass);

  const leaving = retiring.length ? retirementWishes(pass) : {};
  for (const member of pass.members) {
    const shun = record.recycling?.started && wantsRecycling(member.node);
    mark(pass, member, { shun, ...plan?.wishes(member), ...(member.retirement && leaving) });
  }

  recordLaunches(pass);
  recordRegistered(pass);
  record.workloads = (pass.accounts.changedText ?? record.workloads) || undefined;
  recordTerminations(pass);
  reportIdleWork(pass);
  const { actions, kept, timers, events, wakeAt } = pass;
  const stuck = pass.waits.filter(({ urgency }) => urgency === "stuck");
  const others = pass.waits.filter(({ urgency }) => urgency !== "stuck");
  const waits = [...stuck, ...others].map(({ reason }) => reason);
  return {
    record,
    actions,
    kept,
    timers,
    events,
    waits,
    state: stateOf(pass),
    ...progressOf(pass, sizes),
    usable: countOf(pass.members, isUsable),
    wakeAt,
  };
}
