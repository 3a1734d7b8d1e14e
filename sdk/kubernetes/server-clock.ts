import { SECOND } from "../spec/duration.js";

/** A smaller error does no harm, and correcting it would make the clock jitter with every reply. */
const TOLERANCE = 2 * SECOND;

/** The API server's time, which is what stamps deletions and expires join tokens. It is ours until the first reply. */
export class ServerClock {
  private offset = 0;

  now = () => Date.now() + this.offset;

  /** Takes a reply's `Date` header, and this machine's time at the start and at the end of the call. */
  observe(header: string, sentAt: number, receivedAt: number) {
    // The header is rounded down to a second, and was written at some moment during the call.
    const stamp = Date.parse(header);
    const [least, most] = [stamp - receivedAt, stamp + SECOND - sentAt];
    if (this.offset < least - TOLERANCE || this.offset > most + TOLERANCE) this.offset = least + SECOND / 2;
  }
}
