/** Replaces annotated nodes, one at a time in the whole cluster. */
import { confirmUnattended, findRunner } from "./peer-runners.js";
import type { DisruptionRequest } from "./budget.js";
import { blockersOn } from "../termination/blockers.js";
import { countOf, isActive, type PoolMember, wantsRecycling } from "../model/pool-member.js";
import { holdOn } from "../model/node-commands.js";
import type { ReconcileContext, Peer } from "../context.js";
import { checkRoom, isReserved } from "../rollout/preflight.js";
import { scaleDownOrder } from "./scale-down-order.js";

const sizeOf = ({ record }: ReconcileContext, zone: string) => record.sizes[zone] ?? 0;

/** A zone changes size first, or a recycle would use up a removal that the scale-down order gives to another node. */
function isSteady(context: ReconcileContext, zone: string) {
  const members = context.inZone(zone);
  return members.length === sizeOf(context, zone) && members.every(isActive);
}

/** Its replacement has been asked for and not refused, or it is already on its way out. */
const isCommitted = (context: ReconcileContext, member: PoolMember) =>
  member.termination !== undefined ||
  countOf(context.inZone(member.zone), (it) => !it.termination && (it.machine ?? it.launch)) >
    sizeOf(context, member.zone);

/** The node to recycle next, if it can be emptied without loss. */
function nextInLine(context: ReconcileContext): PoolMember | undefined {
  const steady = new Set(context.zones().filter((zone) => isSteady(context, zone)));
  const asked = scaleDownOrder(
    context.members.filter((member) => steady.has(member.zone) && wantsRecycling(member.node) && !holdOn(member.node)),
  );
  return asked.find(({ member }) => {
    const holds = blockersOn(context, member.node).filter((it) => it.kind !== "closedBudget");
    if (holds.length) context.wait({ kind: "blocked", holds }, "stuck");
    return !holds.length;
  })?.member;
}

/** A pool whose runner has died keeps the turn, as its node may be half drained. Only a person can bring a runner. */
function waitForPeer(context: ReconcileContext, node: string, peer: Peer) {
  const { name: pool, recycling } = peer;
  const abandoned = confirmUnattended(context, peer);
  context.wait({ kind: "turn", node, pool, abandoned }, abandoned || recycling === "heldUp" ? "stuck" : "working");
}

/**
 * A pool records its claim, then lists the pools afresh, and starts only if no other has a claim. Of two pools that
 * claim at once, at least one therefore sees the other. The one whose name sorts later withdraws.
 */
function takeTurn(context: ReconcileContext, member: PoolMember): "waiting" | "claimed" | "started" {
  const { peers, pool } = context.observed;
  const node = member.node?.name ?? member.name;
  const holder = peers.find(({ recycling }) => recycling === "working" || recycling === "heldUp");
  if (holder) {
    waitForPeer(context, node, holder);
    return "waiting";
  }
  // The claim of a pool with no runner does not count, as its next runner lists the pools again before it starts.
  const rivals = peers.filter((peer) => peer.recycling === "claimed" && findRunner(context, peer) !== false);
  if (rivals.some(({ name }) => name < pool)) {
    context.wait({ kind: "turn", node });
    return "waiting";
  }
  // The record is stored before any action starts, so this list follows the claim.
  if (context.perform("turn", { kind: "listPools" }) && !rivals.length) return "started";
  context.wait({ kind: "turn", node });
  return "claimed";
}

export function dropRecycle({ record }: ReconcileContext) {
  record.recycling = undefined;
}

/** A pool keeps the turn from one node to the next, so that it finishes before another pool starts. */
function startNext(context: ReconcileContext): PoolMember | undefined {
  const { record, settings } = context;
  const last = record.recycling;
  const member = nextInLine(context);
  dropRecycle(context);
  if (!member) return undefined;
  const { name, zone } = member;
  const needsReservedPlace = !settings.recycleDeletesFirst && isReserved(context);
  const room = needsReservedPlace ? checkRoom(context, zone, 1, "recycle") : "enough";
  let turn: ReturnType<typeof takeTurn> = "waiting";
  if (last?.started && room !== "short") turn = "started";
  else if (room === "enough") turn = takeTurn(context, member);
  record.recycling = { name, zone, ...(turn !== "waiting" && { [turn]: true }) };
  if (turn !== "started" || room !== "enough") return undefined;
  const holds = last?.started && last.name === name ? [] : blockersOn(context, member.node);
  if (holds.length) context.emit({ kind: "foreseen", holds });
  return member;
}

/** `mayStart` is false while a rollout has the budget. It will replace the node anyway, or end first. */
export function proposeRecycle(
  context: ReconcileContext,
  mayStart: boolean,
): (DisruptionRequest & { zone: string }) | undefined {
  const { record, settings } = context;
  const turn = record.recycling?.started && record.recycling;
  const current = turn && context.members.find((it) => it.name === turn.name && (it.machine ?? it.termination));
  if (!mayStart) {
    if (current?.termination?.cause !== "recycle") dropRecycle(context);
    return undefined;
  }
  const committed = current && isCommitted(context, current) ? current : undefined;
  if (turn && !committed) {
    // The turn lasts until a replacement that never joined is gone, and after deleting first until one has come.
    const members = context.inZone(turn.zone);
    if (members.some((it) => it.termination?.cause === "reclaim")) return undefined;
    if (!current && countOf(members, isActive) < sizeOf(context, turn.zone)) return undefined;
  }
  const member = committed ?? startNext(context);
  if (!member) return undefined;
  const budget = settings.recycleDeletesFirst ? { surge: 0, unavailable: 1 } : { surge: 1, unavailable: 0 };
  return { zone: member.zone, outdated: [member], candidates: [member], cause: "recycle", parallel: 1, ...budget };
}
