/** Takes back a removal that has not reached the deletion. `marks.ts` then uncordons the node. */
import type { Member } from "./members.js";
import type { Pass } from "./pass.js";
import { resize } from "./sizes.js";

export function spare(pass: Pass, member: Member) {
  if (!member.retirement || member.retirement.stage === "deleting") return;
  if (member.retirement.cause === "unneeded") resize(pass, member, 1);
  member.retirement = undefined;
  pass.tell({ kind: "spared", machine: member.name });
}

export function spareAll(pass: Pass) {
  for (const member of pass.members) if (member.retirement?.cause === "upgrade") spare(pass, member);
}
