/** Only a pool's own machines are touched, and only a runner's own marks are undone. */
import { isDeepStrictEqual } from "node:util";
import type { Invariant } from "./model/invariant.js";
import { DELETE, marksOnlyOn, nameOf, RECYCLE } from "./model/objects.js";

/** Requests to a runner, which are its to clear. */
const REQUESTS = [RECYCLE, DELETE].map((key) => `annotation ${key}`);

export const ownership: Invariant = ({ world, history, breach }) => ({
  onStrayAct(act) {
    // An adoption labels its nodes once the cloud has their machines as the pool's, and before the pool is written.
    if (act.kind === "patchNode" && isDeepStrictEqual(act.node.spec, act.after.spec)) {
      const pool = act.after.metadata?.labels?.["nodepools.internal/pool"];
      if (pool && world.machineOf(act.node)?.pool === pool) return;
    }
    const name = "machine" in act ? act.machine.name : nameOf(act.node);
    breach("ownership", `${name} belongs to no pool, and met with ${act.kind}`);
  },
  onAct(act) {
    if (act.kind !== "patchNode") return;
    const { othersMarks } = history.of(act.node);
    if (!othersMarks.size) return;
    for (const mark of marksOnlyOn(act.node, act.after))
      if (othersMarks.has(mark) && !REQUESTS.includes(mark))
        breach("ownership", `someone else's ${mark} was removed from ${nameOf(act.node)}`);
  },
});
