/** Retries, paging and waiting, for any of Google's APIs. */
import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, SECOND } from "../../spec/duration.js";
import { fromThrown, GoogleError, refusal } from "./errors.js";

/** Rides out a blip. Longer trouble is the engine's to wait for, where people can see it. */
export const ATTEMPTS = 4;
const FIRST_PAUSE = SECOND / 4;
const LONGEST_PAUSE = 5 * SECOND;
/** After this an operation's outcome counts as unknown, and the engine asks again. */
const LONGEST_OPERATION = 10 * MINUTE;

/** Waits before the attempt with this number, which is 1 for the first repeat. */
export type Backoff = (attempt: number, after?: GoogleError) => Promise<unknown>;

export function pauseBefore(attempt: number, after?: GoogleError, now = Date.now()) {
  if (after?.isRateLimit) return MINUTE - (now % MINUTE) + Math.random() * LONGEST_PAUSE;
  return Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (attempt - 1)) * (0.5 + Math.random() / 2);
}

const jittered: Backoff = (attempt, after) => sleep(pauseBefore(attempt, after));

/** The call may yet take effect, or succeed if it is repeated. */
export const isUnsettled = ({ failure }: GoogleError) => failure.kind === "transient" || failure.kind === "unknown";

/** For `catch`: turns one HTTP status into undefined. */
export const ignoring = (status: number) => (error: unknown) => {
  if (error instanceof GoogleError && error.status === status) return undefined;
  throw error;
};

type Request<T> = () => Promise<{ data: T }>;

export class Calls {
  constructor(readonly backoff = jittered) {}

  /** A read leaves no outcome to be unknown. */
  read = <T>(request: Request<T>) => this.send(request, "transient");

  /** The request must be safe to repeat, as one with a request id is. */
  write = <T>(request: Request<T>) => this.send(request, "unknown");

  async pages<Page extends { nextPageToken?: string | null }>(
    request: (pageToken?: string) => Promise<{ data: Page }>,
  ) {
    const pages: Page[] = [];
    let token: string | undefined;
    do {
      const page = await this.read(() => request(token));
      pages.push(page);
      token = page.nextPageToken ?? undefined;
    } while (token);
    return pages;
  }

  /**
   * Looks until `look` gives an answer. The work goes on whether or not we can see it, so any failure to look,
   * even a refusal, leaves its outcome unknown.
   */
  async follow<T>(look: () => Promise<T | undefined>): Promise<T> {
    const deadline = Date.now() + LONGEST_OPERATION;
    for (let attempt = 1; Date.now() < deadline; attempt++) {
      const answer = await look().catch((error: unknown) => {
        throw refusal("unknown", `lost track of an operation: ${fromThrown(error).message}`, "zone");
      });
      if (answer !== undefined) return answer;
      await this.backoff(attempt);
    }
    throw refusal("unknown", "an operation is still running", "zone");
  }

  private async send<T>(request: Request<T>, silence: "transient" | "unknown"): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return (await request()).data;
      } catch (thrown) {
        const error = fromThrown(thrown);
        const { kind, scope, message } = error.failure;
        if (isUnsettled(error) && attempt < ATTEMPTS) await this.backoff(attempt, error);
        // Losing our rights says nothing of what an earlier attempt did.
        else if (kind === "unknown" || (kind === "denied" && attempt > 1)) throw refusal(silence, message, scope);
        else throw error;
      }
    }
  }
}
