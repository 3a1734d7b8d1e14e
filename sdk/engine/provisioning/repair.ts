/** Looks after every machine that is not an active node: those that are coming, failing to come, or lost. */
import { checkInitialized, finishLaunch } from "./initialization.js";
import { discard } from "../disruption/budget.js";
import { noteJoinFailure } from "./unavailable-offerings.js";
import { followRequest, identityOf, namePrefix, noteTakenBack } from "./launch.js";
import { managedMetadataOf, placeOf } from "../nodes/metadata.js";
import { isProvisioned, type ProvisionedMember, type PoolMember, shownNameOf } from "../model/pool-member.js";
import { outageIn } from "../disruption/zone-outage.js";
import type { ReconcileContext } from "../context.js";
import type { Launch } from "../model/pool-record.js";
import { keepForData } from "../termination/terminate.js";
import { failGate, launchRevision } from "../rollout/state.js";

/**
 * Nodes whose machines have gone without our doing. Anyone who can edit a node can forge its marks but not its name,
 * so marks alone are believed only of a node that no kubelet keeps Ready.
 */
function findLost(context: ReconcileContext) {
  const known = new Set(context.members.map((member) => member.node));
  for (const node of context.view.nodes.by("pool", context.observed.pool)) {
    if (known.has(node)) continue;
    const place = placeOf(node, context.observed, context.zones());
    if (!place) continue;
    const { name, zone } = place;
    const isByMarks = !node.name.startsWith(namePrefix(context));
    if (isByMarks && (managedMetadataOf(node).owner !== context.observed.ownerId || node.ready === "True")) continue;
    // A cloud controller may give a node its provider ID only some time after it has registered.
    const mayOwnIt = (it: PoolMember) => (it.launch && !it.launch.made) || (it.machine && !node.providerId);
    if (context.members.some((it) => it.name === name && mayOwnIt(it))) continue;
    const found = context.perform(`lost ${node.uid}`, { kind: "findMachine", name, zone });
    if (!found || (found.result && (found.result.providerId === node.providerId || isByMarks))) continue;
    const member: PoolMember = { name, zone, revision: "", node, initialized: false };
    context.members.push(member);
    discard(context, member, "lost");
  }
}

function awaitNode(context: ReconcileContext, member: ProvisionedMember, launch: Launch, isSuperseded: boolean) {
  const { record, settings } = context;
  if (member.machine.state === "running") launch.runningAt ??= context.now;
  const lack = checkInitialized(context, member, launch, { isToStay: !isSuperseded && !context.spec.deleting });
  // A hook has a time limit of its own, and its failure says nothing against the machine.
  if (!lack || lack.kind === "hook") return;
  // A healthy node joins the pool all the same, and is then replaced within the budget.
  if (isSuperseded && !member.stabilizing) return discard(context, member, "reclaim");

  const deadline = launch.runningAt === undefined ? undefined : launch.runningAt + settings.health.joinTimeout;
  const wait = { kind: "joining", machine: shownNameOf(member), lack, since: launch.askedAt, deadline } as const;
  if (deadline === undefined) return context.wait(wait);
  // A healthy node gets one whole stable period in this runner's sight, and no more, since it may flap for ever.
  const due =
    lack.kind === "stable" ? Math.max(deadline, context.presentSince()) + settings.health.stableFor : deadline;
  if (!context.awaitTime(due)) return context.wait(wait);
  const outage = outageIn(context, member.zone);
  if (outage) return context.wait(outage, "stuck");

  if (record.rollout && record.phase !== "RollingBack" && launch.request && !context.isOutdated(member)) {
    failGate(context, { kind: "join", machine: shownNameOf(member), after: settings.health.joinTimeout, lack });
  } else if (!context.awaitTime(deadline + settings.health.reclaimAfter)) {
    return context.wait({ ...wait, replacedAt: deadline + settings.health.reclaimAfter }, "stuck");
  }
  noteJoinFailure(record, launch, context.now);
  discard(context, member, "reclaim");
}

/** A machine that is not initialized and has no launch was found rather than asked for, and must prove itself too. */
function trackFoundMachine(context: ReconcileContext, member: ProvisionedMember) {
  const { name, zone, revision, machine } = member;
  const isOfAnotherMachine = member.launch?.made !== undefined && member.launch.made.id !== machine.id;
  if (!member.initialized && (!member.launch || isOfAnotherMachine))
    member.launch = { name, zone, revision, askedAt: context.now };
  if (member.launch && !member.launch.request) member.launch.made = identityOf(machine);
}

function follow(context: ReconcileContext, member: PoolMember) {
  const { zone, revision, machine } = member;
  const isWanted =
    !context.spec.deleting && (revision === context.record.target || revision === launchRevision(context));
  if (isProvisioned(member)) trackFoundMachine(context, member);
  if (member.launch && !member.launch.made)
    followRequest(context, member, member.launch, isWanted && context.settings.nodeLocations.includes(zone));

  const { launch } = member;
  const isLost = machine ? machine.state === "stopped" : launch?.made !== undefined;
  const queueTimeout = machine?.state === "queued" ? context.spec.origin?.queueTimeout : undefined;
  if (isLost || (launch && queueTimeout && context.awaitTime(launch.askedAt + queueTimeout))) {
    discard(context, member, "lost");
    if (launch) noteTakenBack(context, member, launch);
  } else if (launch && member.initialized && isProvisioned(member)) {
    finishLaunch(context, member);
  } else if (launch && isProvisioned(member)) {
    awaitNode(context, member, launch, launch.request !== undefined && !isWanted && !context.spec.deleting);
  }
}

export function trackMachines(context: ReconcileContext) {
  for (const member of [...context.members])
    if (!member.termination && !keepForData(context, member)) follow(context, member);
  findLost(context);
}
