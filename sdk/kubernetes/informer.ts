import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../spec/duration.js";
import { messageOf } from "../spec/errors.js";
import { ApiError, type KubeClient, type KubeObject, type Query, refusedWith, type Status } from "./client.js";
import { InformerCache, type Sink } from "./replica.js";

/** Short, because a connection that has died silently is noticed only when the watch fails to end on time. */
const WATCH_LIFE = 45 * SECOND;
/** The copy falls behind while a watch is put off, so a longer delay than this is reported as blindness. */
const WATCH_PATIENCE = 5 * SECOND;
const FIRST_RETRY = 100;
const LONGEST_RETRY = 5 * SECOND;

export interface InformOptions<Raw, T> extends Sink<Raw, T> {
  /** Of a collection, such as `/api/v1/pods`. */
  path: string;
  /** `labelSelector`, `fieldSelector`, or `limit` for the size of a page. */
  query?: Query;
  /** Called with the reason when the copy stops being current, and with undefined once it is again. */
  onSyncChange?(reason: string | undefined): void;
  /** How long the server is asked to keep each watch open. Silence for a third longer counts as a lost connection. */
  watchLife?: number;
  /** A kind that is not installed counts as empty, until it is. */
  optional?: boolean;
  /** Aborting it does what `close` does, even before the first list is complete. */
  signal?: AbortSignal;
}

export interface Informer<Raw extends KubeObject, T> extends Pick<
  InformerCache<Raw, T>,
  "get" | "all" | "absorb" | "forget"
> {
  blindness(): string | undefined;
  close(): void;
}

type WatchEvent<Raw> = { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: Raw };
type WatchError = { type: "ERROR"; object: Status };

/**
 * Keeps a converted copy of a collection. It resolves once the copy is complete and watched, and rejects if that first
 * attempt fails. From then on it recovers from anything, until it is closed.
 */
export async function inform<Raw extends KubeObject, T>(
  client: KubeClient,
  options: InformOptions<Raw, T>,
): Promise<Informer<Raw, T>> {
  const { path, query, watchLife = WATCH_LIFE } = options;
  const replica = new InformerCache(options);
  const closing = new AbortController();
  const signal = options.signal ? AbortSignal.any([closing.signal, options.signal]) : closing.signal;
  let blindness: string | undefined;

  function report(reason: string | undefined) {
    if (reason === blindness || signal.aborted) return;
    blindness = reason;
    options.onSyncChange?.(reason);
  }

  const watch = () =>
    client.stream<WatchEvent<Raw> | WatchError>(path, {
      query: {
        ...query,
        limit: undefined,
        watch: true,
        allowWatchBookmarks: true,
        resourceVersion: replica.cursor,
        timeoutSeconds: Math.ceil(watchLife / SECOND),
      },
      timeout: (watchLife * 4) / 3,
      patience: WATCH_PATIENCE,
      signal,
    });

  // Resuming a broken watch would be cheaper than a list, but nothing tells when it has caught up.
  async function listAndWatch() {
    try {
      await replica.replace(client.pages<Raw>(path, { query, signal }));
      return await watch();
    } catch (error) {
      if (!options.optional || !refusedWith(error, 404)) throw error;
      await replica.replace([]);
      return undefined;
    }
  }

  async function run(first: Awaited<ReturnType<typeof listAndWatch>>) {
    let open = async () => first;
    let delay = 0;
    while (!signal.aborted) {
      let openedAt = Infinity;
      try {
        const events = await open();
        openedAt = performance.now();
        report(undefined);
        for await (const event of events ?? []) {
          if (signal.aborted) return;
          if (event.type === "ERROR") throw new ApiError(event.object.code ?? 500, event.object, `WATCH ${path}`);
          replica.follow(event.type, event.object);
        }
        open = events ? watch : listAndWatch;
        if (events && delay > FIRST_RETRY && performance.now() - openedAt < SECOND)
          throw new Error(`WATCH ${path} keeps ending`);
      } catch (error) {
        report(messageOf(error));
        open = listAndWatch;
      }
      const lasted = performance.now() - openedAt >= SECOND;
      delay = lasted ? 0 : Math.min(Math.max(delay * 2, FIRST_RETRY), LONGEST_RETRY);
      if (delay) await sleep(delay * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => undefined);
    }
  }

  void run(await listAndWatch());
  return {
    get: replica.get,
    all: replica.all,
    absorb: (raw) => replica.absorb(raw),
    forget: (object) => replica.forget(object),
    blindness: () => blindness,
    close: () => closing.abort(),
  };
}
