/** The fewest usable nodes that a zone must keep. */
import { managedMetadataOf } from "../nodes/metadata.js";
import { isActive, isUsable, type PoolMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import type { Cause } from "../model/pool-record.js";

/** The floor limits only what we take away, so a node that is out of service through no doing of ours counts too. */
export function countsTowardFloor(context: ReconcileContext, member: PoolMember, cause: Cause): boolean {
  const { node } = member;
  if (isUsable(member)) return true;
  if (!node || !isActive(member)) return false;
  if (node.ready !== "True") return cause === "rollback" && !context.isOutdated(member);
  return node.unschedulable && !managedMetadataOf(node).cordon;
}

export function awaitFloor(context: ReconcileContext, zone: string, usable: number, floor: number) {
  const deadline = context.startTimer(`floor ${zone}`) + context.settings.health.joinTimeout;
  context.wait({ kind: "floor", zone, usable, floor, deadline }, context.awaitTime(deadline) ? "stuck" : "working");
}
