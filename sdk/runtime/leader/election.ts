import { SECOND } from "../../spec/duration.js";
import { messageOf, UserError } from "../../spec/errors.js";
import { canonical } from "../../spec/revision.js";
import { Claim } from "./lease.js";
import type { Bell, Session } from "../session.js";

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
  tireless?: boolean;
  exists(): boolean;
  lead(claim: Claim, bell: Bell): Promise<"ended" | "gone" | "lost">;
  /** What the holder writes. A change shows that it is alive sooner than its next renewal does. */
  status?(): unknown;
  /** Whether what another holder has done is enough. */
  follow(): boolean;
}

/** Leads under the lease, or follows whoever does and takes over if they go. */
export async function contend(
  session: Session,
  lease: string,
  role: Role,
  observer: Observer,
): Promise<"ended" | "gone" | "aborted"> {
  const { clock, watch, signal } = session;
  const { bell, dispose } = session.listen();
  const claim = new Claim(session, lease);
  const statusOf = () => canonical(role.status?.() ?? null);
  const statusAtFirst = statusOf();
  let [askAt, failures] = [0, 0];
  const tolerate = (error: unknown) => {
    const why = watch.blindness() ? "unreachable" : "refused";
    failures = role.tireless && why === "unreachable" ? Math.min(failures + 1, TELL_FROM) : failures + 1;
    if (failures > FAILED_ASKS[why]) {
      throw new UserError(`Cannot take lease ${lease}: ${messageOf(error)}`);
    }
    if (failures >= TELL_FROM) observer.onTrouble?.(messageOf(error));
    return undefined;
  };
  try {
    while (!signal.aborted) {
      if (!role.exists() && !watch.blindness()) return "gone";
      if (clock.now() >= askAt) {
        const acquired = await claim.acquire(bell.ring).catch(tolerate);
        askAt = clock.now() + ASK_EVERY;
        if (acquired !== undefined) failures = 0;
        if (acquired === false && claim.holder) observer.onFollow?.(claim.holder);
        if (acquired) {
          let end;
          try {
            end = await role.lead(claim, bell);
          } finally {
            await claim.release(end === "gone");
          }
          if (end !== "lost") return end;
          continue;
        }
      }
      if (!failures && (claim.seenRenewed || statusOf() !== statusAtFirst) && role.follow()) return "ended";
      await bell.until(Math.min(askAt, observer.wakeAt?.() ?? Infinity));
    }
    return "aborted";
  } finally {
    dispose();
  }
}
