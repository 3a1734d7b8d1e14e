/** Replaces annotated nodes, one at a time in the whole cluster. */
import { MINUTE, SECOND } from "../spec/duration.js";
import { Annotation } from "../spec/names.js";
import type { Proposal } from "./arbiter.js";
import { blockersOn } from "./blockers.js";
import { countOf, isStanding, type Member } from "./members.js";
import type { Pass, Peer } from "./pass.js";
import { hasRoom, isReserved } from "./preflight.js";
import { scaleDownOrder } from "./scale-down.js";
import type { Node } from "./world.js";

/** How long a pool that has claimed the turn has to record that it has started. */
export const TURN_CLAIM = MINUTE;

const FIND_RUNNER_EVERY = 10 * SECOND;
/** Time enough for a standby controller, or for the same `pulumi up`, to take the other pool's lease. */
const RUNNER_RETURNS_WITHIN = 30 * SECOND;

export const wantsRecycling = (node: Node | undefined) => node?.annotations[Annotation.recycle] === "true";

const sizeOf = ({ record }: Pass, zone: string) => record.sizes[zone] ?? 0;

/** A zone changes size first, or a recycle would use up a removal that the scale-down order gives to another node. */
function isSteady(pass: Pass, zone: string) {
  const members = pass.inZone(zone);
  return members.length === sizeOf(pass, zone) && members.every(isStanding);
}

/** Its replacement has been asked for and not refused, or it is already on its way out. */
const isCommitted = (pass: Pass, member: Member) =>
  member.retirement !== undefined ||
  countOf(pass.inZone(member.zone), (it) => !it.retirement && (it.machine ?? it.launch)) > sizeOf(pass, member.zone);

/** The node to recycle next, if it can be emptied without loss. */
function nextInLine(pass: Pass): Member | undefined {
  const steady = new Set(pass.zones().filter((zone) => isSteady(pass, zone)));
  const asked = scaleDownOrder(pass.members.filter((member) => steady.has(member.zone) && wantsRecycling(member.node)));
  return asked.find(({ member }) => {
    const holds = blockersOn(pass, member.node).filter((it) => it.kind !== "closedBudget");
    if (holds.length) pass.wait({ kind: "blocked", holds }, "stuck");
    return !holds.length;
  })?.member;
}

/** A pool whose runner has died keeps the turn, as its node may be half drained. Only a person can bring a runner. */
function awaitTurn(pass: Pass, node: string, { name: pool, recycling }: Peer) {
  const attended = pass.latest(pool, { kind: "findRunner", pool }, FIND_RUNNER_EVERY);
  const abandoned = attended === false && pass.lasted(`abandoned turn ${pool}`, RUNNER_RETURNS_WITHIN);
  pass.wait({ kind: "turn", node, pool, abandoned }, abandoned || recycling === "heldUp" ? "stuck" : "working");
}

function takeTurn(pass: Pass, member: Member): boolean {
  const node = member.node?.name ?? member.name;
  const holder = pass.seen.peers.find((peer) => peer.recycling);
  if (holder) {
    awaitTurn(pass, node, holder);
    return false;
  }
  const last = pass.outcome("claimTurn", member.name);
  const life = last?.state === "done" && !last.result ? SECOND : TURN_CLAIM / 2;
  const claim = pass.perform(member.name, { kind: "claimTurn" }, life);
  if (claim?.result && pass.now < claim.at + life) return true;
  pass.wait({ kind: "turn", node });
  return false;
}

/** A pool keeps the turn from one node to the next, so that it finishes before another pool starts. */
function startNext(pass: Pass): Member | undefined {
  const { record, settings } = pass;
  const last = record.recycling;
  const member = nextInLine(pass);
  if (!member) return (record.recycling = undefined);
  const { name, zone } = member;
  const room = settings.recycleDeletesFirst || !isReserved(pass) || hasRoom(pass, zone, 1, "recycle");
  const started = last?.started ? room !== false : room && takeTurn(pass, member);
  record.recycling = { name, zone, started: started || undefined };
  if (!started || !room) return undefined;
  const holds = last?.started && last.name === name ? [] : blockersOn(pass, member.node);
  if (holds.length) pass.tell({ kind: "foreseen", holds });
  return member;
}

/** `mayStart` is false while a rollout has the budget. It will replace the node anyway, or end first. */
export function proposeRecycle(pass: Pass, mayStart: boolean): (Proposal & { zone: string }) | undefined {
  const { record, settings } = pass;
  const turn = record.recycling?.started && record.recycling;
  const current = turn && pass.members.find((it) => it.name === turn.name && (it.machine ?? it.retirement));
  if (!mayStart) {
    if (current?.retirement?.cause !== "recycle") record.recycling = undefined;
    return undefined;
  }
  const committed = current && isCommitted(pass, current) ? current : undefined;
  if (turn && !committed) {
    // The turn lasts until a replacement that never joined is gone, and after deleting first until one has come.
    const members = pass.inZone(turn.zone);
    if (members.some((it) => it.retirement?.cause === "reclaim")) return undefined;
    if (!current && countOf(members, isStanding) < sizeOf(pass, turn.zone)) return undefined;
  }
  const member = committed ?? startNext(pass);
  if (!member) return undefined;
  const first = Number(settings.recycleDeletesFirst);
  const { zone } = member;
  return { zone, old: [member], going: [member], cause: "recycle", surge: 1 - first, unavailable: first, parallel: 1 };
}
