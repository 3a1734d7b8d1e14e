import { contend } from "../leader/election.js";
import { type Listener, PoolLoop } from "./controller.js";
import type { Session } from "../session.js";
import { asPool, companionOf, isCurrent } from "./resource.js";

/** Drives the pool, or follows whoever does, until the listener has seen enough. */
export function attend(session: Session, pool: string, listener: Listener) {
  const { pools } = session.watch;
  return contend(
    session,
    companionOf(pool),
    {
      exists: () => pools.has(pool),
      lead: (claim, bell) => new PoolLoop(session, pool, claim, bell, listener).run(),
      status: () => pools.get(pool)?.status,
      follow() {
        const doc = asPool(pools.get(pool));
        return doc?.status !== undefined && isCurrent(doc) && listener.onStatus(doc.status);
      },
    },
    listener,
  );
}
