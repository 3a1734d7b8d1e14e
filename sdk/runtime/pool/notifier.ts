/** Posts a pool's news beside the work, in order. How far it has come is stored later, so a post may be repeated. */
import { retryDelay } from "../../engine/effects.js";
import type { PoolSecret } from "../../spec/stored.js";
import type { Session } from "../session.js";
import type { HistoryEntry } from "../status/history.js";
import { timeOf } from "../status/messages.js";

const isNews = ({ event }: HistoryEntry) => event !== "command" && event !== "forced";

export class Notifier {
  /** The id of the last entry that needs no more posting. */
  through = 0;
  /** Why the last post has failed. */
  trouble?: string;
  private posting?: Promise<void>;
  private failures = 0;
  private retryAt = 0;

  constructor(
    private readonly session: Session,
    private readonly pool: string,
    private readonly onChange: () => void,
  ) {}

  /** Starts on the entries after `stored`. Gives the time at which to call again. */
  poll(target: PoolSecret["notify"], history: readonly HistoryEntry[] = [], stored = 0): number {
    this.through = Math.max(this.through, stored);
    if (this.posting) return Infinity;
    const news = history.filter((entry) => entry.id > this.through && isNews(entry));
    if (!target || !news.length) return Infinity;
    if (this.session.clock.now() < this.retryAt) return this.retryAt;
    this.posting = this.post(target, news).finally(() => {
      this.posting = undefined;
      this.onChange();
    });
    return Infinity;
  }

  /** For a runner that is about to leave: one more try at whatever is left. */
  async flush(...args: Parameters<Notifier["poll"]>) {
    await this.posting;
    this.retryAt = 0;
    this.poll(...args);
    await this.posting;
  }

  private async post(target: NonNullable<PoolSecret["notify"]>, news: HistoryEntry[]) {
    const { session, pool } = this;
    for (const { at, text, ...entry } of news) {
      const { passed, detail } = await session.post(target, {
        text: `Pool ${pool}: ${text}.`,
        pool,
        time: timeOf(at),
        ...entry,
      });
      this.trouble = passed ? undefined : detail;
      this.failures = passed ? 0 : this.failures + 1;
      if (!passed) {
        this.retryAt = session.clock.now() + retryDelay(this.failures + 2);
        return;
      }
      this.through = entry.id;
    }
  }
}
