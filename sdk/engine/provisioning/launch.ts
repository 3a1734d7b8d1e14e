/** Buys machines: records the intent, asks the cloud, and tries the next rule when it refuses. */
import { HOUR, MINUTE } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import { machinePrefix } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { digest } from "../../spec/revision.js";
import { backoffFor, noteCreated, noteRefusal } from "./unavailable-offerings.js";
import { applyOffering, poolOfferings } from "./offerings.js";
import { registration } from "../nodes/metadata.js";
import { countOf, type PoolMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import type { Backoff, Offering, Launch } from "../model/pool-record.js";
import { abandonScaleUp } from "./desired-size.js";
import type { Failure, Machine } from "../model/cluster.js";

/** After this many unclear answers we stop asking, give the last request time to land, and look for the machine. */
const UNCLEAR_TRIES = 6;
/** A request that a cloud has accepted shows as a machine within seconds. */
const TIME_TO_LAND = MINUTE;
/** The join timeout starts only once the cloud has started the machine. */
const TIME_TO_PROVISION = 5 * MINUTE;

/** Rounds of machines that never joined, after which the pool stops buying for a while. */
const BREAKER = { rounds: 3, rest: HOUR };

/** Undefined until the zone's shapes are known, which only fallback rules need. */
function offeringsIn(context: ReconcileContext, zone: string, template: Template): Offering[] | undefined {
  const { fallback } = context.observed.sealed;
  const shapes = fallback.length ? context.perform(zone, { kind: "listShapes", zone })?.result : [];
  return shapes && poolOfferings({ catalogue: context.catalogue, zone, shapes }, template.nodeConfig, fallback);
}

const backoffOf = ({ record, catalogue }: ReconcileContext, zone: string, template: Template, choice: Offering) =>
  backoffFor(record.backoffs, { catalogue, zone, config: applyOffering(template, choice).nodeConfig });

function firstOpen(context: ReconcileContext, zone: string, template: Template, choices: Offering[]) {
  return choices.find((choice) => context.awaitTime(backoffOf(context, zone, template, choice)?.until ?? 0));
}

/** A refusal that is older than this says nothing of the cloud's stock now. */
const OLD_NEWS = MINUTE;

export const identityOf = ({ id, providerId, nodeName }: Machine): Launch["made"] => ({ id, providerId, nodeName });

/** Until the machine exists, a name of ours would mislead where the cloud chooses its own. */
const expectedName = ({ observed }: ReconcileContext, { name }: Launch) =>
  observed.cloudChoosesNames ? undefined : name;

export const namePrefix = ({ observed }: ReconcileContext) => machinePrefix(observed.pool, observed.ownerId);

function start(context: ReconcileContext, zone: string, revision: string, template: Template, choice: Offering) {
  const { seed } = context.observed;
  // The two counts tell apart the launches of one decision.
  const hex = digest([seed, context.events.length, context.members.length], 40);
  let serial = parseInt(hex.slice(32), 16);
  const nameOf = () => `${namePrefix(context)}${(serial % 36 ** 4).toString(36).padStart(4, "0")}`;
  while (context.members.some(({ name }) => name === nameOf()) || context.view.nodes.get(nameOf())) serial++;

  // Laid out as a version 4 UUID, as drivers are promised.
  const id = hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5");
  const launch: Launch = { name: nameOf(), zone, revision, askedAt: context.now, request: { id, choice } };
  context.members.push({ name: launch.name, zone, revision, launch, initialized: false });
  const { machineType, spot = false } = applyOffering(template, choice).nodeConfig;
  context.emit({
    kind: "launching",
    machine: expectedName(context, launch),
    zone,
    machineType,
    spot,
    rule: choice.rule,
  });
  ask(context, launch, id, applyOffering(template, choice));
}

function ask(context: ReconcileContext, { name, zone, revision }: Launch, requestId: string, template: Template) {
  const { joinTimeout, reclaimAfter } = context.settings.health;
  // A flex-start machine may queue for two hours before it boots.
  const tokenLife = (template.nodeConfig.flexStart ? 2 * HOUR : TIME_TO_PROVISION) + joinTimeout + reclaimAfter;
  const request = {
    name,
    requestId,
    zone,
    revision,
    template,
    tokenLife,
    ...registration(context, revision, template),
  };
  return context.perform(name, { kind: "createMachine", ...request });
}

/** Ends a launch. Its join token stays on record until it is revoked, or a runner's death would leave it working. */
export function endLaunch({ record }: ReconcileContext, member: PoolMember) {
  if (member.launch?.request) (record.tokens ??= []).push(member.name);
  member.launch = undefined;
}

export function recordLaunches({ record, members }: ReconcileContext) {
  record.launches = members.flatMap((member) => member.launch ?? []);
}

export function revokeTokens(context: ReconcileContext) {
  const left = context.record.tokens?.filter((machine) => !context.perform(machine, { kind: "revokeToken", machine }));
  context.record.tokens = left?.length ? left : undefined;
}

/** Starts up to `count` machines, and says why if the zone's machines cannot be had. */
export function launch(context: ReconcileContext, zone: string, revision: string, count: number) {
  const template = context.template(revision);
  const asking = countOf(context.inZone(zone), (member) => member.launch && !member.launch.made);
  if (!template || count + asking <= 0) return;

  const { rounds = 0, at = 0 } = context.record.joinFailures ?? {};
  if (rounds >= BREAKER.rounds && !context.awaitTime(at + BREAKER.rest)) {
    return context.wait({ kind: "breaker", rounds, until: at + BREAKER.rest }, "stuck");
  }
  const choices = offeringsIn(context, zone, template);
  if (!choices) return;
  const choice = firstOpen(context, zone, template, choices);
  const room = LIMITS.launchesAtOnce - countOf(context.members, (member) => member.launch);
  for (let left = Math.min(count, room); choice && left > 0; left--) start(context, zone, revision, template, choice);

  const refusals = choices.map((it) => backoffOf(context, zone, template, it));
  if (refusals.every((it) => !!it)) awaitCapacity(context, zone, Math.max(count, 0) + asking, [...new Set(refusals)]);
}

function awaitCapacity(context: ReconcileContext, zone: string, missing: number, backoffs: Backoff[]) {
  const since = context.startTimer(`capacity ${zone}`);
  const patience = context.settings.capacityTimeout ?? (context.record.rollout ? HOUR : MINUTE);
  const mayPass = backoffs.some(({ failure }) => failure.kind !== "invalid" && failure.kind !== "denied");
  const refusals = backoffs.map(({ rule, machineType, failure }) => ({ rule, machineType, failure }));
  const waitKind = mayPass && !context.awaitTime(since + patience) ? "working" : "stuck";
  context.wait({ kind: "capacity", zone, missing, since, refusals }, waitKind);
}

/** Looks for the machine. True once it is not there, although the last request has had until `landedAt` to take effect. */
function confirmAbsent(context: ReconcileContext, { name, zone }: Launch, landedAt: number): boolean {
  const look = (when: string) => context.perform(`${name} ${when}`, { kind: "findMachine", name, zone });
  const found = look(context.awaitTime(landedAt) ? "finally" : "first");
  return context.now >= landedAt && found !== undefined && !found.result;
}

/**
 * How the request has ended, once it is certain that no machine will come of it. Repeating a request is the quickest
 * way to learn its outcome, but may buy the machine, so one that is no longer wanted is only looked for.
 */
function settle(
  context: ReconcileContext,
  launch: Launch,
  requestId: string,
  template: Template,
  wanted: boolean,
): Failure | "withdrawn" | undefined {
  const outcome = context.trackOutcome("createMachine", launch.name);
  if (outcome?.state === "failed" && outcome.failure) {
    const { failure, tries, at } = outcome;
    if (failure.kind !== "transient" && failure.kind !== "unknown") {
      // The refusal of a repeat says nothing of the first request, which may be an earlier runner's.
      const repeated = tries > 1 || launch.askedAt < context.presentSince();
      const landedAt = failure.kind === "denied" ? at + TIME_TO_LAND : at;
      return !repeated || confirmAbsent(context, launch, landedAt) ? failure : undefined;
    }
    if (tries >= UNCLEAR_TRIES)
      return confirmAbsent(context, launch, at + TIME_TO_LAND) ? { ...failure, scope: "zone" } : undefined;
  }
  if (!wanted && (!outcome || outcome.state === "failed")) {
    return confirmAbsent(context, launch, (outcome?.at ?? context.presentSince()) + TIME_TO_LAND)
      ? "withdrawn"
      : undefined;
  }
  const machine = ask(context, launch, requestId, template)?.result;
  if (machine) launch.made = identityOf(machine);
  return undefined;
}

/** Follows a request until its machine exists. One request only ever moves down the rules. */
export function followRequest(context: ReconcileContext, member: PoolMember, launch: Launch, wanted: boolean) {
  const { record } = context;
  const { zone, revision, request } = launch;
  const template = context.template(revision);
  if (!request || !template) {
    member.launch = undefined;
    return;
  }
  const chosen = applyOffering(template, request.choice);
  const config = chosen.nodeConfig;
  const choices = wanted ? offeringsIn(context, zone, template) : [];

  const failure = member.machine ? undefined : settle(context, launch, request.id, chosen, wanted);
  // A cloud may show a machine while it still looks for capacity, and only its answer says whether it found any.
  const isUndecided = !member.node && context.trackOutcome("createMachine", launch.name)?.state === "running";
  if (member.machine && !isUndecided) launch.made = identityOf(member.machine);
  if (launch.made) return noteCreated(record, launch, { catalogue: context.catalogue, zone, config });
  if (!failure || !choices) {
    return context.wait({
      kind: "joining",
      machine: expectedName(context, launch),
      lack: { kind: "machine" },
      since: launch.askedAt,
    });
  }

  endLaunch(context, member);
  // The cloud answers a repeated request as it did the first time, which for an earlier runner's may be long ago.
  const isOldNews = launch.askedAt < context.presentSince() - OLD_NEWS;
  if (failure !== "withdrawn" && !isOldNews) moveOn(context, member, template, request.choice, choices, failure);
}

/** A machine that goes before it has had a node was a stockout, however long the cloud took to say so. */
export function noteTakenBack(context: ReconcileContext, member: PoolMember, { request, revision }: Launch) {
  const template = context.template(revision);
  if (!request || !template || member.node) return;
  const { flexStart } = applyOffering(template, request.choice).nodeConfig;
  const message = flexStart
    ? "the request left the queue with no machine"
    : "the machine was taken back before it joined";
  moveOn(context, member, template, request.choice, [], { kind: "stockout", scope: "zone", message });
}

function moveOn(
  context: ReconcileContext,
  member: PoolMember,
  template: Template,
  choice: Offering,
  choices: Offering[],
  refusal: Failure,
) {
  const { record } = context;
  const { zone, revision } = member;
  if (record.rollout) record.rollout.refused = true;
  const { rule, rank } = choice;
  const config = applyOffering(template, choice).nodeConfig;
  // What is wrong with one fallback says nothing of the others. A misspelt reservation must not fall back, though.
  const isOwnFault = refusal.kind === "invalid" && rule > 0 && !config.reservationAffinity?.values?.length;
  const failure: Failure = isOwnFault ? { ...refusal, scope: "zone" } : refusal;
  const before = backoffOf(context, zone, template, choice);
  noteRefusal(record, { catalogue: context.catalogue, zone, config, rule, failure }, context.now);
  if (!before) context.emit({ kind: "launchRefused", zone, rule, machineType: config.machineType, failure });

  const below = choices.filter((it) => it.rule > rule || (it.rule === rule && it.rank > rank));
  const next = firstOpen(context, zone, template, below);
  if (next) start(context, zone, revision, template, next);
  else abandonScaleUp(context, member);
}
