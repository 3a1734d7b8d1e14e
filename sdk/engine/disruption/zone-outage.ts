import { countOf, type PoolMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import type { Wait } from "../model/reasons.js";

/** A running machine whose node has fallen silent, or has disappeared from our view. */
const isUnreachable = ({ machine, node, launch }: PoolMember) =>
  machine?.state === "running" && (node ? node.ready === "Unknown" : !launch?.request);

/**
 * When half of a zone or of the pool is unreachable, the fault is more likely the network's than the machines', and
 * removing them would turn a partition into a loss. Taking a zone out of `nodeLocations` ends its protection.
 */
export function outageIn(context: ReconcileContext, zone: string): Wait | undefined {
  if (context.spec.deleting || !context.settings.nodeLocations.includes(zone)) return undefined;
  for (const group of [context.inZone(zone), context.members]) {
    const members = group.filter((member) => !member.termination && !member.launch?.request);
    const unreachable = countOf(members, isUnreachable);
    if (unreachable >= 2 && unreachable * 2 >= members.length) {
      return { kind: "frozen", zone, unreachable, of: members.length };
    }
  }
  return undefined;
}
