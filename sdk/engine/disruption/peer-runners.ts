/** Whether another pool, which this one waits for, has a runner. */
import { SECOND } from "../../spec/duration.js";
import type { Peer, ReconcileContext } from "../context.js";

const FIND_RUNNER_EVERY = 10 * SECOND;
/** Time enough for a standby controller, or for the same `pulumi up`, to take the other pool's lease. */
const RUNNER_RETURNS_WITHIN = 30 * SECOND;

export const findRunner = (context: ReconcileContext, { name: pool }: Peer) =>
  context.latest(pool, { kind: "findRunner", pool }, FIND_RUNNER_EVERY);

export const confirmUnattended = (context: ReconcileContext, peer: Peer) =>
  findRunner(context, peer) === false && context.awaitDuration(`unattended ${peer.name}`, RUNNER_RETURNS_WITHIN);
