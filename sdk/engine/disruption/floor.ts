/** The fewest usable nodes that a zone must keep. */
import { marksOn } from "../nodes/metadata.js";
import { isStanding, isUsable, type Member } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import type { Cause } from "../model/pool-record.js";

/** The floor limits only what we take away, so a node that is out of service through no doing of ours counts too. */
export function countsTowardFloor(pass: Pass, member: Member, cause: Cause): boolean {
  const { node } = member;
  if (isUsable(member)) return true;
  if (!node || !isStanding(member)) return false;
  if (node.ready !== "True") return cause === "rollback" && !pass.isOutdated(member);
  return node.unschedulable && !marksOn(node).cordon;
}

export function awaitFloor(pass: Pass, zone: string, usable: number, floor: number) {
  const deadline = pass.since(`floor ${zone}`) + pass.settings.health.joinTimeout;
  pass.wait({ kind: "floor", zone, usable, floor, deadline }, pass.reached(deadline) ? "stuck" : "working");
}
