import { runWithLeaderElection } from "../leader/election.js";
import { type Listener, PoolController } from "./controller.js";
import type { Session } from "../session.js";
import { asPool, leaseAndSecretName, isCurrent } from "./resource.js";

/** Drives the pool, or follows whoever does, until the listener has seen enough. */
export function leadOrFollow(session: Session, pool: string, listener: Listener) {
  const { pools } = session.watch;
  return runWithLeaderElection(
    session,
    leaseAndSecretName(pool),
    {
      exists: () => pools.has(pool),
      lead: (lock, wakeup) => new PoolController(session, pool, lock, wakeup, listener).run(),
      status: () => pools.get(pool)?.status,
      follow() {
        const doc = asPool(pools.get(pool));
        return doc?.status !== undefined && isCurrent(doc) && listener.onStatus(doc.status);
      },
    },
    listener,
  );
}
