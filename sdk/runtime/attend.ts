import { SECOND } from "../spec/duration.js";
import { messageOf, UserError } from "../spec/errors.js";
import { Claim } from "./lease.js";
import { type Listener, PoolLoop } from "./loop.js";
import type { Session } from "./session.js";
import { asPool, companionOf, isCurrent } from "./stored-pool.js";

const ASK_EVERY = 2 * SECOND;
const FAILED_ASKS = 300;

export interface Attendant extends Listener {
  /** Another runner holds the lease, and we only watch. */
  onFollow?(holder: string): void;
}

/** Drives the pool, or follows whoever does and takes over if they go, until the attendant has seen enough. */
export async function attend(
  session: Session,
  pool: string,
  attendant: Attendant,
): Promise<"ended" | "gone" | "aborted"> {
  const { clock, watch, signal } = session;
  const { bell, dispose } = session.listen();
  const claim = new Claim(session, companionOf(pool));
  let [askAt, failures] = [0, 0];
  const tolerate = (error: unknown) => {
    if (++failures === FAILED_ASKS || (!watch.blindness() && failures > 10)) {
      throw new UserError(`Cannot take the lease of pool ${pool}: ${messageOf(error)}`);
    }
    if (failures > 2) attendant.onTrouble?.(messageOf(error));
    return undefined;
  };
  try {
    while (!signal.aborted) {
      if (!watch.pools.has(pool) && !watch.blindness()) return "gone";
      if (clock.now() >= askAt) {
        const acquired = await claim.acquire(bell.ring).catch(tolerate);
        askAt = clock.now() + ASK_EVERY;
        if (acquired !== undefined) failures = 0;
        if (acquired === false && claim.holder) attendant.onFollow?.(claim.holder);
        if (acquired) {
          let end;
          try {
            end = await new PoolLoop(session, pool, claim, bell, attendant).run();
          } finally {
            await claim.release(end === "gone");
          }
          if (end !== "lost") return end;
          continue;
        }
      }
      const doc = asPool(watch.pools.get(pool));
      if (doc?.status && isCurrent(doc) && !failures && attendant.onStatus(doc.status)) return "ended";
      await bell.until(Math.min(askAt, attendant.wakeAt?.() ?? Infinity));
    }
    return "aborted";
  } finally {
    dispose();
  }
}
