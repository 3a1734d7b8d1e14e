/** A runner acts only under the pool's lease, and the next one keeps the deadlines that it finds. */
import type { Invariant } from "./model/invariant.js";
import type { PoolHistory } from "./model/pool-history.js";

/** Each of these phases is one wait, whose end is fixed when it begins. */
const TIMED_PHASES = ["Soaking", "WaitingToDrain"];

export const killAnywhere: Invariant = ({ breach }) => {
  const deadlines = new Map<PoolHistory, number>();

  return {
    onRequest({ what, pool, holdsLease }) {
      if (!holdsLease) breach("lease", `${what} was sent by a runner that does not hold the lease of ${pool}`);
    },
    onPoolChange(pool, before) {
      const { status, spec } = pool.resource;
      // A person may change the wait, by a command or in the program. Running the same program again does not.
      const wasChanged =
        before?.spec.command?.id !== spec.command?.id ||
        (before?.spec !== spec && JSON.stringify(before?.spec.settings) !== JSON.stringify(spec.settings));
      // A new revision starts a rollout of its own.
      const isAnother = before?.status?.record?.target !== status?.record?.target;
      if (wasChanged || isAnother || before?.status?.phase !== pool.phase || status?.state === "halted")
        deadlines.delete(pool);
      if (wasChanged || !status?.until || !TIMED_PHASES.includes(status.phase)) return;
      const moved = status.until - (deadlines.get(pool) ?? status.until);
      if (moved) breach("deadline", `the end of ${status.phase} in ${pool.name} has moved by ${moved} ms`);
      deadlines.set(pool, status.until);
    },
  };
};
