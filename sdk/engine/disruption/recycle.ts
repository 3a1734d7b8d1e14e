/** Replaces annotated nodes, one at a time in the whole cluster. */
import { SECOND } from "../../spec/duration.js";
import { Annotation } from "../../spec/names.js";
import type { Proposal } from "./budget.js";
import { blockersOn } from "../termination/blockers.js";
import { countOf, isStanding, type Member } from "../model/pool-member.js";
import type { Pass, Peer } from "../context.js";
import { checkRoom, isReserved } from "../rollout/preflight.js";
import { scaleDownOrder } from "./scale-down-order.js";
import type { Node } from "../model/cluster.js";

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

const findRunner = (pass: Pass, { name: pool }: Peer) =>
  pass.latest(pool, { kind: "findRunner", pool }, FIND_RUNNER_EVERY);

/** A pool whose runner has died keeps the turn, as its node may be half drained. Only a person can bring a runner. */
function waitForPeer(pass: Pass, node: string, peer: Peer) {
  const { name: pool, recycling } = peer;
  const abandoned = findRunner(pass, peer) === false && pass.lasted(`abandoned turn ${pool}`, RUNNER_RETURNS_WITHIN);
  pass.wait({ kind: "turn", node, pool, abandoned }, abandoned || recycling === "heldUp" ? "stuck" : "working");
}

/**
 * A pool records its claim, then lists the pools afresh, and starts only if no other has a claim. Of two pools that
 * claim at once, at least one therefore sees the other. The one whose name sorts later withdraws.
 */
function takeTurn(pass: Pass, member: Member): "waiting" | "claimed" | "started" {
  const { peers, pool } = pass.seen;
  const node = member.node?.name ?? member.name;
  const holder = peers.find(({ recycling }) => recycling === "working" || recycling === "heldUp");
  if (holder) {
    waitForPeer(pass, node, holder);
    return "waiting";
  }
  // The claim of a pool with no runner does not count, as its next runner lists the pools again before it starts.
  const rivals = peers.filter((peer) => peer.recycling === "claimed" && findRunner(pass, peer) !== false);
  if (rivals.some(({ name }) => name < pool)) {
    pass.wait({ kind: "turn", node });
    return "waiting";
  }
  // The record is stored before any action starts, so this list follows the claim.
  if (pass.perform("turn", { kind: "listPools" }) && !rivals.length) return "started";
  pass.wait({ kind: "turn", node });
  return "claimed";
}

export function dropRecycle({ record }: Pass) {
  record.recycling = undefined;
}

/** A pool keeps the turn from one node to the next, so that it finishes before another pool starts. */
function startNext(pass: Pass): Member | undefined {
  const { record, settings } = pass;
  const last = record.recycling;
  const member = nextInLine(pass);
  dropRecycle(pass);
  if (!member) return undefined;
  const { name, zone } = member;
  const needsReservedPlace = !settings.recycleDeletesFirst && isReserved(pass);
  const room = needsReservedPlace ? checkRoom(pass, zone, 1, "recycle") : "enough";
  let turn: ReturnType<typeof takeTurn> = "waiting";
  if (last?.started && room !== "short") turn = "started";
  else if (room === "enough") turn = takeTurn(pass, member);
  record.recycling = { name, zone, ...(turn !== "waiting" && { [turn]: true }) };
  if (turn !== "started" || room !== "enough") return undefined;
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
    if (current?.retirement?.cause !== "recycle") dropRecycle(pass);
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
  const budget = settings.recycleDeletesFirst ? { surge: 0, unavailable: 1 } : { surge: 1, unavailable: 0 };
  return { zone: member.zone, old: [member], going: [member], cause: "recycle", parallel: 1, ...budget };
}
