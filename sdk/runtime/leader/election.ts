import { SECOND } from "../../spec/duration.js";
import { messageOf, UserError } from "../../spec/errors.js";
import { canonical } from "../../spec/revision.js";
import { LeaseLock } from "./lease.js";
import type { WakeSignal, Session } from "../session.js";

const ASK_EVERY = 2 * SECOND;
/** A refusal that lasts is a matter of rights. An API server that is away gets ten minutes. */
const FAILED_ASKS = { refused: 10, unreachable: 300 };
/** Fewer failed asks in a row are not worth a line. */
const TELL_FROM = 3;

export interface Observer {
  /** Another runner holds the lease, and we only watch. */
  onFollow?(holder: string): void;
  /** Nothing can be decided for now. The runner keeps trying. */
  onTrouble?(message: string): void;
  /** A time at which to look again, although nothing has changed. */
  wakeAt?(): number;
}

export interface Role {
  /** Waits out an API server that is away for any length of time. */
  retryForever?: boolean;
  exists(): boolean;
  lead(lock: LeaseLock, wakeup: WakeSignal): Promise<"ended" | "gone" | "lost">;
  /** What the holder writes. A change shows that it is alive sooner than its next renewal does. */
  status?(): unknown;
  /** Whether what another holder has done is enough. */
  follow(): boolean;
}

/** Leads under the lease, or follows whoever does and takes over if they go. */
export async function runWithLeaderElection(
  session: Session,
  lease: string,
  role: Role,
  observer: Observer,
): Promise<"ended" | "gone" | "aborted"> {
  const { clock, watch, signal } = session;
  const { wakeup, dispose } = session.listen();
  const lock = new LeaseLock(session, lease);
  const statusOf = () => canonical(role.status?.() ?? null);
  const statusAtFirst = statusOf();
  let [askAt, failures] = [0, 0];
  const tolerate = (error: unknown) => {
    const why = watch.syncError() ? "unreachable" : "refused";
    failures = role.retryForever && why === "unreachable" ? Math.min(failures + 1, TELL_FROM) : failures + 1;
    if (failures > FAILED_ASKS[why]) {
      throw new UserError(`Cannot take lease ${lease}: ${messageOf(error)}`);
    }
    if (failures >= TELL_FROM) observer.onTrouble?.(messageOf(error));
    return undefined;
  };
  try {
    while (!signal.aborted) {
      if (!role.exists() && !watch.syncError()) return "gone";
      if (clock.now() >= askAt) {
        const acquired = await lock.acquire(wakeup.notify).catch(tolerate);
        askAt = clock.now() + ASK_EVERY;
        if (acquired !== undefined) failures = 0;
        if (acquired === false && lock.holder) observer.onFollow?.(lock.holder);
        if (acquired) {
          let end;
          try {
            end = await role.lead(lock, wakeup);
          } finally {
            await lock.release(end === "gone");
          }
          if (end !== "lost") return end;
          continue;
        }
      }
      if (!failures && (lock.seenRenewed || statusOf() !== statusAtFirst) && role.follow()) return "ended";
      await wakeup.until(Math.min(askAt, observer.wakeAt?.() ?? Infinity));
    }
    return "aborted";
  } finally {
    dispose();
  }
}
