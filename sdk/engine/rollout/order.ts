/** Keeps a rollout from starting before those of the pools that it comes after. */
import { SECOND } from "../../spec/duration.js";
import { cycleThrough, predecessorsOf } from "../../spec/order.js";
import type { ReconcileContext } from "../context.js";
import { confirmUnattended } from "../disruption/peer-runners.js";

/** Pulumi may update two pools at once, and each takes about this long to show in the cluster. */
const UPDATES_SEEN_WITHIN = 5 * SECOND;

function awaitPool(context: ReconcileContext, pool: string): boolean {
  const peer = context.observed.peers.find(({ name }) => name === pool);
  // One that is only in `dependsOn` may be of another cluster.
  if (peer ? peer.standing === "ready" : !context.settings.after?.includes(pool)) return true;
  if (!peer || peer.standing === "rolledBack") {
    context.wait({ kind: "after", pool, why: peer ? "rolledBack" : "missing" }, "stuck");
  } else if (context.awaitTime(peer.restsUntil ?? 0) && confirmUnattended(context, peer)) {
    context.wait({ kind: "after", pool, why: "unattended" }, "stuck");
  } else context.wait({ kind: "after", pool, why: "rolling", until: peer.restsUntil }, "resting");
  return false;
}

/** True once every pool that this one comes after is Ready. */
export function awaitPredecessors(context: ReconcileContext): boolean {
  const { pool, peers } = context.observed;
  const own = predecessorsOf(context.settings);
  if (!own.length) return true;
  if (!context.awaitDuration("order", UPDATES_SEEN_WITHIN)) {
    context.unfinished = true;
    return false;
  }
  const pools = cycleThrough(pool, (name) =>
    name === pool ? own : (peers.find((it) => it.name === name)?.predecessors ?? []),
  );
  if (pools) context.wait({ kind: "cycle", pools }, "stuck");
  return !pools && own.map((name) => awaitPool(context, name)).every(Boolean);
}
