/** Replaces annotated nodes, one at a time in the whole cluster. */
import { SECOND } from "../spec/duration.js";
import { Annotation } from "../spec/names.js";
import type { Proposal } from "./arbiter.js";
import { blockersOn } from "./blockers.js";
import { isStanding, type Member } from "./members.js";
import type { Pass } from "./pass.js";
import { scaleDownOrder } from "./scale-down.js";
import type { Node } from "./world.js";

export const wantsRecycling = (node: Node | undefined) => node?.annotations[Annotation.recycle] === "true";

/** The node to recycle next, if it can be emptied without loss. */
function nextInLine(pass: Pass): Member | undefined {
  const asked = scaleDownOrder(pass.members.filter((member) => isStanding(member) && wantsRecycling(member.node)));
  return asked.find(({ member }) => {
    const holds = blockersOn(pass.view, pass.settings.drain, member.node).filter((it) => it.kind !== "closedBudget");
    if (holds.length) pass.wait({ kind: "blocked", holds }, "stuck");
    return !holds.length;
  })?.member;
}

/** A pool keeps its turn for as long as its record names a node, so it finishes before another pool starts. */
function hasTurn(pass: Pass, member: Member): boolean {
  if (!pass.seen.othersRecycling) {
    const last = pass.outcome("claimTurn", member.name);
    const refused = last?.state === "done" && !last.result;
    if (pass.perform(member.name, { kind: "claimTurn" }, refused ? SECOND : Infinity)?.result) return true;
  }
  pass.wait({ kind: "turn", node: member.node?.name ?? member.name });
  return false;
}

/** `mayStart` is false while a rollout has the budget. It will replace the node anyway, or end first. */
export function proposeRecycle(pass: Pass, mayStart: boolean): (Proposal & { zone: string }) | undefined {
  const { record, settings } = pass;
  let member = pass.members.find((it) => it.name === record.recycling?.name && (it.machine ?? it.retirement));
  // Deleting first, the recycle is over only when the replacement has come.
  if (!member && record.recycling?.started && pass.members.some((it) => it.launch)) return undefined;
  if (!mayStart) {
    if (member?.retirement?.cause !== "recycle") record.recycling = undefined;
    return undefined;
  }
  if (!member || !record.recycling?.started) {
    member = nextInLine(pass);
    record.recycling = member && { name: member.name };
    if (!member || !hasTurn(pass, member)) return undefined;
    record.recycling = { name: member.name, started: true };
    const holds = blockersOn(pass.view, settings.drain, member.node);
    if (holds.length) pass.tell({ kind: "foreseen", holds });
  }
  const first = Number(settings.recycleDeletesFirst);
  return {
    zone: member.zone,
    old: [member],
    going: [member],
    cause: "recycle",
    surge: 1 - first,
    unavailable: first,
    parallel: 1,
  };
}
