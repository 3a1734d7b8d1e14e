/** Looks after every machine that is not a standing node: those that are coming, failing to come, or lost. */
import { admit, finishLaunch } from "./initialization.js";
import { discard } from "../disruption/budget.js";
import { noteJoinFailure } from "./unavailable-offerings.js";
import { followRequest, namePrefix, leaveQueue } from "./launch.js";
import { marksOn, placeOf } from "../nodes/metadata.js";
import { isMade, type Made, type Member } from "../model/pool-member.js";
import { outageIn } from "../disruption/zone-outage.js";
import type { Pass } from "../context.js";
import type { Launch } from "../model/pool-record.js";
import { keepForData } from "../termination/terminate.js";
import { failGate, launchRevision } from "../rollout/state.js";

/**
 * Nodes whose machines have gone without our doing. Anyone who can edit a node can forge its marks but not its name,
 * so marks alone are believed only of a node that no kubelet keeps Ready.
 */
function findLost(pass: Pass) {
  const known = new Set(pass.members.map((member) => member.node));
  for (const node of pass.view.nodes.by("pool", pass.seen.pool)) {
    if (known.has(node)) continue;
    const place = placeOf(node, namePrefix(pass), pass.zones());
    if (!place) continue;
    const { name, zone } = place;
    if (name !== node.name && (marksOn(node).owner !== pass.seen.ownerId || node.ready === "True")) continue;
    // A cloud controller may give a node its provider ID only some time after it has registered.
    const mayOwnIt = (it: Member) => (it.launch && !it.launch.made) || (it.machine && !node.providerId);
    if (pass.members.some((it) => it.name === name && mayOwnIt(it))) continue;
    const found = pass.perform(`lost ${node.uid}`, { kind: "findMachine", name, zone });
    if (!found || (found.result && (found.result.providerId === node.providerId || name !== node.name))) continue;
    const member: Member = { name, zone, revision: "", node, admitted: false };
    pass.members.push(member);
    discard(pass, member, "lost");
  }
}

function awaitNode(pass: Pass, member: Made, launch: Launch, isSuperseded: boolean) {
  const { record, settings } = pass;
  if (member.machine.state === "running") launch.runningAt ??= pass.now;
  const lack = admit(pass, member, launch);
  if (!lack) return;
  // A healthy node joins the pool all the same, and is then replaced within the budget.
  if (isSuperseded && !member.stabilizing) return discard(pass, member, "reclaim");

  const deadline = launch.runningAt === undefined ? undefined : launch.runningAt + settings.health.joinTimeout;
  const wait = { kind: "joining", machine: member.name, lack, since: launch.askedAt, deadline } as const;
  if (deadline === undefined) return pass.wait(wait);
  // A healthy node gets one whole stable period in this runner's sight, and no more, since it may flap for ever.
  const due = lack.kind === "stable" ? Math.max(deadline, pass.presentSince()) + settings.health.stableFor : deadline;
  if (!pass.reached(due)) return pass.wait(wait);
  const outage = outageIn(pass, member.zone);
  if (outage) return pass.wait(outage, "stuck");

  if (record.rollout && record.phase !== "RollingBack" && launch.request && !pass.isOutdated(member)) {
    failGate(pass, { kind: "join", machine: member.name, after: settings.health.joinTimeout, lack });
  } else if (!pass.reached(deadline + settings.health.reclaimAfter)) {
    return pass.wait({ ...wait, replacedAt: deadline + settings.health.reclaimAfter }, "stuck");
  }
  noteJoinFailure(record, launch, pass.now);
  discard(pass, member, "reclaim");
}

/** A machine that is not admitted and has no launch was found rather than asked for, and must prove itself too. */
function trackFoundMachine(pass: Pass, member: Made) {
  const { name, zone, revision, machine } = member;
  const isOfAnotherMachine = member.launch?.made !== undefined && member.launch.made.id !== machine.id;
  if (!member.admitted && (!member.launch || isOfAnotherMachine))
    member.launch = { name, zone, revision, askedAt: pass.now };
  if (member.launch && !member.launch.request) member.launch.made = { id: machine.id, providerId: machine.providerId };
}

function follow(pass: Pass, member: Member) {
  const { zone, revision, machine } = member;
  const isWanted = !pass.spec.deleting && (revision === pass.record.target || revision === launchRevision(pass));
  if (isMade(member)) trackFoundMachine(pass, member);
  if (member.launch && !member.launch.made)
    followRequest(pass, member, member.launch, isWanted && pass.settings.nodeLocations.includes(zone));

  const { launch } = member;
  const isLost = machine ? machine.state === "stopped" : launch?.made !== undefined;
  if (isLost) {
    discard(pass, member, "lost");
    if (launch) leaveQueue(pass, member, launch);
  } else if (launch && member.admitted && isMade(member)) {
    finishLaunch(pass, member);
  } else if (launch && isMade(member)) {
    awaitNode(pass, member, launch, launch.request !== undefined && !isWanted && !pass.spec.deleting);
  }
}

export function intake(pass: Pass) {
  for (const member of [...pass.members]) if (!member.retirement && !keepForData(pass, member)) follow(pass, member);
  findLost(pass);
}
