/** Removes a machine: runs the steps that empty its node, deletes the machine, and then deletes the Node. */
import { idOf } from "../model/cluster-view.js";
import type { Evictions } from "./evictions.js";
import { localDataOn } from "./local-data.js";
import { type PoolMember, nodeOrAbsent, shownNameOf } from "../model/pool-member.js";
import { isForced } from "../model/node-commands.js";
import type { ReconcileContext } from "../context.js";
import { isTerminating, workloadPodsOn } from "../workloads/pods.js";
import { isFrozen, type Termination } from "../model/pool-record.js";
import { runSteps } from "./steps.js";
import { endTermination } from "./state.js";

/**
 * A machine that has stopped, or whose Node has been deleted, cannot be drained, and its disks are still there. One
 * with local data is kept, and reported.
 */
export function keepForData(context: ReconcileContext, member: PoolMember): boolean {
  const { machine, node } = member;
  const isStopped = machine?.state === "stopped";
  if (!machine || (isStopped ? machine.spot : node !== undefined)) return false;
  if (context.drain.onTimeout === "force" || context.spec.deleting === "teardown" || isForced(node)) return false;
  const holds = localDataOn(context, nodeOrAbsent(member));
  if (holds.length)
    context.wait({ kind: isStopped ? "stopped" : "nodeless", machine: shownNameOf(member), holds }, "stuck");
  return holds.length > 0;
}

function remove(context: ReconcileContext, member: PoolMember, termination: Termination) {
  const { machine, node } = member;
  const name = shownNameOf(member);
  if (machine) {
    context.perform(machine.id, { kind: "deleteMachine", machine });
    return context.wait({ kind: "deleting", machine: name });
  }
  termination.gone = true;
  if (node) {
    // The machine is gone, so these cannot be running, and their successors need not wait for the garbage collector.
    // That includes a pod whose containers have exited, which its kubelet had yet to remove.
    const stranded = context.view.pods.by("node", node.name).filter(isTerminating);
    for (const pod of stranded) context.perform(`stranded ${idOf(pod)}`, { kind: "deletePod", pod, gracePeriod: 0 });
    if (!context.perform(node.uid, { kind: "deleteNode", node })) return;
  }
  endTermination(member);
  context.emit({ kind: "retired", machine: name, cause: termination.cause });
}

export function advanceTermination(
  context: ReconcileContext,
  evictions: Evictions,
  member: PoolMember,
  termination: Termination,
) {
  const { machine } = member;
  if (termination.stage !== "deleting" && machine && context.spec.deleting !== "teardown") {
    if (isFrozen(context.record) || keepForData(context, member)) return;
    const node = nodeOrAbsent(member);
    // Pods stay bound to a deleted Node for a minute, and run on meanwhile.
    const canDrain =
      machine.state !== "stopped" && node && (member.node || workloadPodsOn(context.view, node).length > 0);
    if (canDrain && !runSteps({ context, evictions, member, node, termination })) return;
    if (termination.stage === "drain-only" && machine.state !== "stopped") {
      endTermination(member);
      return;
    }
  }
  termination.stage = "deleting";
  termination.unproven = undefined;
  remove(context, member, termination);
}
