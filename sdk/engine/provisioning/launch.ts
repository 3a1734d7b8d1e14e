/** The way in, up to the existence of a machine: record the intent, ask, and walk down the rules when refused. */
import { HOUR, MINUTE } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import { machinePrefix } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { digest } from "../../spec/revision.js";
import { backoffFor, noteCreated, noteRefusal } from "./unavailable-offerings.js";
import { applyChoice, poolChoices } from "./offerings.js";
import { registration } from "../nodes/metadata.js";
import { countOf, type Member } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import type { Backoff, Choice, Launch } from "../model/pool-record.js";
import { giveUp } from "./desired-size.js";
import type { Failure } from "../model/cluster.js";

/** After this many unclear answers we stop asking, give the last request time to land, and look for the machine. */
const UNCLEAR_TRIES = 6;
/** A request that a cloud has accepted shows as a machine within seconds. */
const TIME_TO_LAND = MINUTE;
/** The join timeout starts only once the cloud has started the machine. */
const TIME_TO_PROVISION = 5 * MINUTE;

/** Rounds of machines that never joined, after which the pool stops buying for a while. */
const BREAKER = { rounds: 3, rest: HOUR };

/** Undefined until the zone's shapes are known, which only fallback rules need. */
function choicesIn(pass: Pass, zone: string, template: Template): Choice[] | undefined {
  const { fallback } = pass.seen.sealed;
  const shapes = fallback.length ? pass.perform(zone, { kind: "listShapes", zone })?.result : [];
  return shapes && poolChoices({ catalogue: pass.catalogue, zone, shapes }, template.nodeConfig, fallback);
}

const backoffOf = ({ record, catalogue }: Pass, zone: string, template: Template, choice: Choice) =>
  backoffFor(record.backoffs, { catalogue, zone, config: applyChoice(template, choice).nodeConfig });

function firstOpen(pass: Pass, zone: string, template: Template, choices: Choice[]) {
  return choices.find((choice) => pass.reached(backoffOf(pass, zone, template, choice)?.until ?? 0));
}

export const namePrefix = ({ seen }: Pass) => machinePrefix(seen.pool, seen.ownerId);

function start(pass: Pass, zone: string, revision: string, template: Template, choice: Choice) {
  const { seed } = pass.seen;
  // The two counts tell apart the launches of one decision.
  const hex = digest([seed, pass.events.length, pass.members.length], 40);
  let serial = parseInt(hex.slice(32), 16);
  const nameOf = () => `${namePrefix(pass)}${(serial % 36 ** 4).toString(36).padStart(4, "0")}`;
  while (pass.members.some(({ name }) => name === nameOf()) || pass.view.nodes.get(nameOf())) serial++;

  // Laid out as a version 4 UUID, as drivers are promised.
  const id = hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5");
  const launch: Launch = { name: nameOf(), zone, revision, askedAt: pass.now, request: { id, choice } };
  pass.members.push({ name: launch.name, zone, revision, launch, admitted: false });
  const { machineType, spot = false } = applyChoice(template, choice).nodeConfig;
  pass.tell({ kind: "launching", machine: launch.name, zone, machineType, spot, rule: choice.rule });
  ask(pass, launch, id, applyChoice(template, choice));
}

function ask(pass: Pass, { name, zone, revision }: Launch, requestId: string, template: Template) {
  const { joinTimeout, reclaimAfter } = pass.settings.health;
  // A flex-start machine may queue for two hours before it boots.
  const tokenLife = (template.nodeConfig.flexStart ? 2 * HOUR : TIME_TO_PROVISION) + joinTimeout + reclaimAfter;
  const request = { name, requestId, zone, revision, template, tokenLife, ...registration(pass, revision, template) };
  return pass.perform(name, { kind: "createMachine", ...request });
}

/** Ends a launch. Its join token stays on record until it is revoked, or a runner's death would leave it working. */
export function endLaunch({ record }: Pass, member: Member) {
  if (member.launch?.request) (record.tokens ??= []).push(member.name);
  member.launch = undefined;
}

export function recordLaunches({ record, members }: Pass) {
  record.launches = members.flatMap((member) => member.launch ?? []);
}

export function revokeTokens(pass: Pass) {
  const left = pass.record.tokens?.filter((machine) => !pass.perform(machine, { kind: "revokeToken", machine }));
  pass.record.tokens = left?.length ? left : undefined;
}

/** Starts up to `count` machines, and says why if the zone's machines cannot be had. */
export function launch(pass: Pass, zone: string, revision: string, count: number) {
  const template = pass.template(revision);
  const asking = countOf(pass.inZone(zone), (member) => member.launch && !member.launch.made);
  if (!template || count + asking <= 0) return;

  const { rounds = 0, at = 0 } = pass.record.joinFailures ?? {};
  if (rounds >= BREAKER.rounds && !pass.reached(at + BREAKER.rest)) {
    return pass.wait({ kind: "breaker", rounds, until: at + BREAKER.rest }, "stuck");
  }
  const choices = choicesIn(pass, zone, template);
  if (!choices) return;
  const choice = firstOpen(pass, zone, template, choices);
  const room = LIMITS.launchesAtOnce - countOf(pass.members, (member) => member.launch);
  for (let left = Math.min(count, room); choice && left > 0; left--) start(pass, zone, revision, template, choice);

  const refusals = choices.map((it) => backoffOf(pass, zone, template, it));
  if (refusals.every((it) => !!it)) awaitCapacity(pass, zone, Math.max(count, 0) + asking, [...new Set(refusals)]);
}

function awaitCapacity(pass: Pass, zone: string, missing: number, backoffs: Backoff[]) {
  const since = pass.since(`capacity ${zone}`);
  const patience = pass.settings.capacityTimeout ?? (pass.record.rollout ? HOUR : MINUTE);
  const mayPass = backoffs.some(({ failure }) => failure.kind !== "invalid" && failure.kind !== "denied");
  const refusals = backoffs.map(({ rule, machineType, failure }) => ({ rule, machineType, failure }));
  const urgency = mayPass && !pass.reached(since + patience) ? "working" : "stuck";
  pass.wait({ kind: "capacity", zone, missing, since, refusals }, urgency);
}

/** Looks for the machine. True once it is not there, although the last request has had until `landedAt` to take effect. */
function confirmAbsent(pass: Pass, { name, zone }: Launch, landedAt: number): boolean {
  const look = (when: string) => pass.perform(`${name} ${when}`, { kind: "findMachine", name, zone });
  const found = look(pass.reached(landedAt) ? "finally" : "first");
  return pass.now >= landedAt && found !== undefined && !found.result;
}

/**
 * How the request has ended, once it is certain that no machine will come of it. Repeating a request is the quickest
 * way to learn its outcome, but may buy the machine, so one that is no longer wanted is only looked for.
 */
function settle(
  pass: Pass,
  launch: Launch,
  requestId: string,
  template: Template,
  wanted: boolean,
): Failure | "withdrawn" | undefined {
  const outcome = pass.outcome("createMachine", launch.name);
  if (outcome?.state === "failed" && outcome.failure) {
    const { failure, tries, at } = outcome;
    if (failure.kind !== "transient" && failure.kind !== "unknown") {
      // The refusal of a repeat says nothing of the first request, which may be an earlier runner's.
      const repeated = tries > 1 || launch.askedAt < pass.presentSince();
      const landedAt = failure.kind === "denied" ? at + TIME_TO_LAND : at;
      return !repeated || confirmAbsent(pass, launch, landedAt) ? failure : undefined;
    }
    if (tries >= UNCLEAR_TRIES)
      return confirmAbsent(pass, launch, at + TIME_TO_LAND) ? { ...failure, scope: "zone" } : undefined;
  }
  if (!wanted && (!outcome || outcome.state === "failed")) {
    return confirmAbsent(pass, launch, (outcome?.at ?? pass.presentSince()) + TIME_TO_LAND) ? "withdrawn" : undefined;
  }
  const machine = ask(pass, launch, requestId, template)?.result;
  if (machine) launch.made = { id: machine.id, providerId: machine.providerId };
  return undefined;
}

/** Follows a request until its machine exists. One request only ever moves down the rules. */
export function followRequest(pass: Pass, member: Member, launch: Launch, wanted: boolean) {
  const { record } = pass;
  const { zone, revision, request } = launch;
  const template = pass.template(revision);
  if (!request || !template) {
    member.launch = undefined;
    return;
  }
  const chosen = applyChoice(template, request.choice);
  const config = chosen.nodeConfig;
  const choices = wanted ? choicesIn(pass, zone, template) : [];

  const failure = member.machine ? undefined : settle(pass, launch, request.id, chosen, wanted);
  if (member.machine) launch.made = { id: member.machine.id, providerId: member.machine.providerId };
  if (launch.made) return noteCreated(record, launch, { catalogue: pass.catalogue, zone, config });
  if (!failure || !choices) {
    return pass.wait({ kind: "joining", machine: launch.name, lack: { kind: "machine" }, since: launch.askedAt });
  }

  endLaunch(pass, member);
  if (failure !== "withdrawn") moveOn(pass, member, template, request.choice, choices, failure);
}

/** A flex-start request that leaves the queue with no machine was a stockout, however long the cloud took to say so. */
export function leaveQueue(pass: Pass, member: Member, { request, revision, runningAt }: Launch) {
  const template = pass.template(revision);
  if (!request || !template || runningAt !== undefined || member.node) return;
  if (!applyChoice(template, request.choice).nodeConfig.flexStart) return;
  const failure = { kind: "stockout", scope: "zone", message: "the request left the queue with no machine" } as const;
  moveOn(pass, member, template, request.choice, [], failure);
}

function moveOn(pass: Pass, member: Member, template: Template, choice: Choice, choices: Choice[], failure: Failure) {
  const { record } = pass;
  const { zone, revision } = member;
  if (record.rollout) record.rollout.refused = true;
  const { rule, rank } = choice;
  const config = applyChoice(template, choice).nodeConfig;
  const before = backoffOf(pass, zone, template, choice);
  noteRefusal(record, { catalogue: pass.catalogue, zone, config, rule, failure }, pass.now);
  if (!before) pass.tell({ kind: "launchRefused", zone, rule, machineType: config.machineType, failure });

  const below = choices.filter((it) => it.rule > rule || (it.rule === rule && it.rank > rank));
  const next = firstOpen(pass, zone, template, below);
  if (next) start(pass, zone, revision, template, next);
  else giveUp(pass, member);
}
