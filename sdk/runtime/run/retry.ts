import { retryDelay } from "../../engine/effects.js";
import { MINUTE, SECOND } from "../../spec/duration.js";
import { messageOf, UserError } from "../../spec/errors.js";
import type { Observer } from "../leader/election.js";
import { MachineError } from "../ports.js";
import type { Session } from "../session.js";

/** How long a loop puts up with a cluster or a cloud that it cannot read or write. */
const RETRY_FOR = 10 * MINUTE;
/** Trouble that is briefer than this is not worth a line. */
const TELL_AFTER = 5 * SECOND;

/** Keeps a loop going through write conflicts and outages, and ends it where trying again cannot help. */
export class Retrier {
  private trouble?: { since: number; tries: number };

  constructor(
    private readonly session: Session,
    private readonly subject: string,
    private readonly observer: Observer,
  ) {}

  /** Gives what the step gives, or else the time of the next try. */
  async retryTransient<T>(step: () => Promise<T>): Promise<T | number> {
    const { clock } = this.session;
    try {
      const result = await step();
      // A step that only prepares the next one proves nothing.
      if (typeof result !== "number" || result > clock.now()) this.trouble = undefined;
      return result;
    } catch (error) {
      const now = clock.now();
      const { since = now, tries = 0 } = this.trouble ?? {};
      this.trouble = { since, tries: tries + 1 };
      if (error instanceof UserError || error instanceof TypeError) throw error;
      const refused = error instanceof MachineError && ["denied", "invalid"].includes(error.failure.kind);
      if (refused || now - since > RETRY_FOR) throw new UserError(`${this.subject} cannot go on: ${messageOf(error)}`);
      if (now - since >= TELL_AFTER) this.observer.onTrouble?.(messageOf(error));
      return now + Math.min(retryDelay(tries + 1), 5 * SECOND);
    }
  }
}
