import { countOf, type Member } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import type { Wait } from "../model/reasons.js";

/** A running machine whose node has fallen silent, or has disappeared from our view. */
const isUnreachable = ({ machine, node, launch }: Member) =>
  machine?.state === "running" && (node ? node.ready === "Unknown" : !launch?.request);

/**
 * When half of a zone or of the pool is unreachable, the fault is more likely the network's than the machines', and
 * removing them would turn a partition into a loss. Taking a zone out of `nodeLocations` ends its protection.
 */
export function outageIn(pass: Pass, zone: string): Wait | undefined {
  if (pass.spec.deleting || !pass.settings.nodeLocations.includes(zone)) return undefined;
  for (const group of [pass.inZone(zone), pass.members]) {
    const members = group.filter((member) => !member.retirement && !member.launch?.request);
    const unreachable = countOf(members, isUnreachable);
    if (unreachable >= 2 && unreachable * 2 >= members.length) {
      return { kind: "frozen", zone, unreachable, of: members.length };
    }
  }
  return undefined;
}
