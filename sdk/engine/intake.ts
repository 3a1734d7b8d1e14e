/** Looks after every machine that is not a standing node: those that are coming, failing to come, or lost. */
import { admit, finishLaunch } from "./admission.js";
import { discard } from "./arbiter.js";
import { followRequest, namePrefix, leaveQueue } from "./launch.js";
import { marksOn, placeOf } from "./marks.js";
import { isMade, type Made, type Member } from "./members.js";
import { outageIn } from "./outage.js";
import type { Pass } from "./pass.js";
import type { Launch } from "./record.js";
import { keepForData } from "./retire.js";
import { failGate, launchRevision } from "./steering.js";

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
  const { rounds = 0, at = -Infinity } = record.joinFailures ?? {};
  if (launch.askedAt >= at) record.joinFailures = { rounds: rounds + 1, at: pass.now };
  discard(pass, member, "reclaim");
}

export function intake(pass: Pass) {
  const isWanted = ({ revision }: Member) =>
    !pass.spec.deleting && (revision === pass.record.target || revision === launchRevision(pass));
  for (const member of [...pass.members]) {
    const { name, zone, revision, machine } = member;
    if (member.retirement || keepForData(pass, member)) continue;
    if (machine && !member.admitted && (member.launch?.made?.id ?? machine.id) !== machine.id)
      member.launch = undefined;
    if (machine && !member.admitted) member.launch ??= { name, zone, revision, askedAt: pass.now };
    if (machine && member.launch && !member.launch.request) {
      member.launch.made = { id: machine.id, providerId: machine.providerId };
    }
    if (member.launch && !member.launch.made) {
      followRequest(pass, member, member.launch, isWanted(member) && pass.settings.nodeLocations.includes(zone));
    }

    const { launch } = member;
    if (machine ? machine.state === "stopped" : launch?.made) {
      discard(pass, member, "lost");
      if (launch) leaveQueue(pass, member, launch);
    } else if (!launch || !isMade(member)) continue;
    else if (member.admitted) finishLaunch(pass, member);
    else awaitNode(pass, member, launch, Boolean(launch.request) && !isWanted(member) && !pass.spec.deleting);
  }
  findLost(pass);
}
