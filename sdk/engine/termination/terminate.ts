/** The one way out: the steps that empty a node, then the machine's deletion, and once that is confirmed the Node's. */
import { idOf } from "../model/cluster-view.js";
import type { Evictions } from "./evictions.js";
import { localDataOn } from "./local-data.js";
import type { Wishes } from "../nodes/metadata.js";
import { type Member, nodeOrAbsent } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import { isTerminating, tenantsOf } from "../workloads/pods.js";
import { isFrozen, type Retirement } from "../model/pool-record.js";
import { isBackend, runSteps } from "./steps.js";
import { endTermination } from "./state.js";
import type { Node } from "../model/cluster.js";

/**
 * A machine that has stopped, or whose Node has been deleted, cannot be drained, and its disks are still there. One
 * with local data is kept, and reported.
 */
export function keepForData(pass: Pass, member: Member): boolean {
  const { machine, node } = member;
  const isStopped = machine?.state === "stopped";
  if (!machine || (isStopped ? machine.spot : node !== undefined)) return false;
  if (pass.drain.onTimeout === "force" || pass.spec.deleting === "teardown") return false;
  const holds = localDataOn(pass, nodeOrAbsent(member));
  if (holds.length) pass.wait({ kind: isStopped ? "stopped" : "nodeless", machine: machine.name, holds }, "stuck");
  return holds.length > 0;
}

/** The last backends stay in the load balancers, as some traffic is better than none. */
export function retirementWishes(pass: Pass): Wishes {
  const going = new Set(pass.members.map((member) => member.retirement && member.node));
  const stays = (node: Node) => !going.has(node) && !pass.seen.peers.some((it) => it.retiring.has(node.providerId));
  return { cordon: true, exclude: pass.view.nodes.all().some((node) => isBackend(node) && stays(node)) };
}

function remove(pass: Pass, member: Member, retirement: Retirement) {
  const { machine, node, name } = member;
  if (machine) {
    pass.perform(machine.id, { kind: "deleteMachine", machine });
    return pass.wait({ kind: "deleting", machine: name });
  }
  retirement.gone = true;
  if (node) {
    // The machine is gone, so these cannot be running, and their successors need not wait for the garbage collector.
    const stranded = tenantsOf(pass.view, node).filter(isTerminating);
    for (const pod of stranded) pass.perform(`stranded ${idOf(pod)}`, { kind: "deletePod", pod, gracePeriod: 0 });
    if (!pass.perform(node.uid, { kind: "deleteNode", node })) return;
  }
  endTermination(member);
  pass.tell({ kind: "retired", machine: name, cause: retirement.cause });
}

export function advanceRetirement(pass: Pass, evictions: Evictions, member: Member, retirement: Retirement) {
  const { machine } = member;
  if (retirement.stage !== "deleting" && machine && pass.spec.deleting !== "teardown") {
    if (isFrozen(pass.record) || keepForData(pass, member)) return;
    const node = nodeOrAbsent(member);
    // Pods stay bound to a deleted Node for a minute, and run on meanwhile.
    const canDrain = machine.state !== "stopped" && node && (member.node || tenantsOf(pass.view, node).length > 0);
    if (canDrain && !runSteps({ pass, evictions, member, node, retirement })) return;
    if (retirement.stage === "drain-only" && machine.state !== "stopped") {
      endTermination(member);
      return;
    }
  }
  retirement.stage = "deleting";
  retirement.unproven = undefined;
  remove(pass, member, retirement);
}
