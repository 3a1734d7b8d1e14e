import type { Peer } from "../../engine/context.js";
import { memoized } from "../../engine/model/memo.js";
import { parseLedger } from "../../engine/workloads/ledger.js";
import { predecessorsOf } from "../../spec/order.js";
import type { PoolDoc } from "./resource.js";

function standingOf({ spec, status }: PoolDoc): Peer["standing"] {
  if (status?.record.rolledBack?.revision === spec.revision) return "rolledBack";
  return status?.phase === "Ready" && status.record.target === spec.revision ? "ready" : "rolling";
}

/** A pool as the other pools see it. */
export const peerOf = memoized((doc: PoolDoc): Peer => {
  const { name, spec, status } = doc;
  const { retirements = [], recycling } = status?.record ?? {};
  const withTurn = status?.state === "working" ? "working" : "heldUp";
  return {
    name,
    deleting: spec.deleting !== undefined && spec.deleting !== "abandon",
    retiring: new Set(retirements.map(({ providerId }) => providerId)),
    unneeded: retirements.flatMap(({ cause, providerId }) => (cause === "unneeded" ? providerId : [])),
    recycling: recycling?.started ? withTurn : recycling?.claimed && "claimed",
    ledger: parseLedger(status?.record?.workloads),
    standing: standingOf(doc),
    restsUntil: status?.until,
    predecessors: predecessorsOf({ ...spec.settings }),
  };
});
