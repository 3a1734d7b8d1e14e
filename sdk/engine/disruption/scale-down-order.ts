/** Who goes first when a pool shrinks. */
import { SECOND } from "../../spec/duration.js";
import { Annotation, TaintKey } from "../../spec/names.js";
import type { PoolMember } from "../model/pool-member.js";

type Candidate = Pick<PoolMember, "name" | "node" | "machine" | "launch">;

const markedAt = ({ node }: Candidate) => node?.taints.find((taint) => taint.key === TaintKey.toBeDeleted)?.value;

const ROWS = [
  ["marked by the autoscaler", (member) => markedAt(member) !== undefined],
  ["marked for removal", ({ node }) => node?.annotations[Annotation.delete] === "true"],
  ["never became a node", ({ node, launch }) => !node || Boolean(launch?.request)],
  ["unreachable", ({ node }) => node?.ready === "Unknown"],
  ["not ready", ({ node }) => node?.ready === "False"],
  ["cordoned", ({ node }) => Boolean(node?.unschedulable)],
  ["healthy", () => true],
] as const satisfies [string, (member: Candidate) => boolean][];

function rank<M extends Candidate>(member: M) {
  const row = ROWS.findIndex(([, holds]) => holds(member));
  const createdAt = member.machine?.createdAt ?? member.launch?.askedAt;
  const joinedAt = member.node?.createdAt ?? createdAt ?? 0;
  const why = ROWS[row]?.[0] ?? "healthy";
  let since = joinedAt;
  if (why === "marked by the autoscaler") since = Number(markedAt(member)) * SECOND || joinedAt;
  if (why === "never became a node") since = createdAt ?? joinedAt;
  return { member, row: row + 1, why, since };
}

/** By row, and within a row the oldest first. */
export const scaleDownOrder = <M extends Candidate>(members: readonly M[]) =>
  members.map(rank).sort((a, b) => a.row - b.row || a.since - b.since || (a.member.name < b.member.name ? -1 : 1));
