import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import type { Dispatcher } from "undici";
import { Unreachable } from "../runtime/ports.js";
import { MINUTE, SECOND } from "../spec/duration.js";
import { agentOf } from "./agent.js";
import { type Credential, Credentials } from "./credentials.js";
import { type Access, loadAccess, type Source } from "./kubeconfig.js";
import { ServerClock } from "./server-clock.js";

/** The API server gives an admission webhook 30 s at most, so a longer silence is not a slow answer. */
const REQUEST_TIMEOUT = 35 * SECOND;
/** For each lane. Every call in flight takes a connection, and a large pool would otherwise open one for each node. */
const CONCURRENT_CALLS = 32;
/** As in client-go. */
const MOST_REPEATS = 10;
/** Priority and fairness asks for 32 s at most, so this allows a few of its longest waits. */
const PATIENCE = 2 * MINUTE;
/** As in kubectl. Bounds the memory that a list takes before it is converted. */
const PAGE_SIZE = 500;

export interface KubeObject {
  kind?: string;
  metadata?: { name?: string; namespace?: string; uid?: string; resourceVersion?: string };
}

export interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[];
}

export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: { kind?: string; causes?: { reason?: string; message?: string; field?: string }[] };
}

/** The API server answered, and refused. */
export class ApiError extends Error {
  constructor(
    readonly code: number,
    readonly status: Status,
    call: string,
    /** How long the server has asked us to wait before we repeat the call. */
    readonly retryAfter?: number,
  ) {
    super(`${call}: ${code} ${status.message ?? status.reason ?? "with no explanation"}`);
  }
}

export const refusedWith = (error: unknown, ...codes: number[]): error is ApiError =>
  error instanceof ApiError && codes.includes(error.code);

/** For `catch`: turns these refusals into undefined. */
export const ignoring =
  (...codes: number[]) =>
  (error: unknown): undefined => {
    if (!refusedWith(error, ...codes)) throw error;
  };

export type Query = Record<string, string | number | boolean | undefined>;

export interface RequestOptions {
  query?: Query;
  body?: unknown;
  /** Default: JSON, and for PATCH a merge patch. */
  contentType?: string;
  /** The longest silence before the request fails as `Unreachable`. */
  timeout?: number;
  /** The longest that it waits in all, when the server asks to have it repeated later. */
  patience?: number;
  signal?: AbortSignal;
}

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

function parseStatus(text: string): Status {
  try {
    const reply = JSON.parse(text) as Status & { kind?: string };
    return reply.kind === "Status" ? reply : {};
  } catch {
    // Not the API server's own answer. A proxy's error page can echo the request's headers.
    return {};
  }
}

function refusalOf({ statusCode, headers }: Dispatcher.ResponseData, text: string, call: string) {
  let status = parseStatus(text);
  if (statusCode === 401) status.message = "the kubeconfig's credential is not valid, or has expired";
  // These messages quote the values that were sent.
  if (/\/secrets\b/.test(call) && [400, 422].includes(statusCode)) status = { reason: status.reason };
  const seconds = String(headers["retry-after"]);
  if (!(statusCode === 429 || statusCode >= 500) || !/^\d+$/.test(seconds))
    return new ApiError(statusCode, status, call);
  status.message ??= "the API server is busy";
  return new ApiError(statusCode, status, call, Number(seconds) * SECOND);
}

/** Calls queue in separate lanes, so that slow ones hold up no lease, and evictions in a webhook hold up nothing. */
function laneOf(path: string) {
  if (path.startsWith("/apis/coordination.k8s.io/")) return "leases";
  return /\/pods\/[^/]+\/eviction$/.test(path) ? "evictions" : "others";
}

const isFromBudget = ({ status }: ApiError) => status.details?.causes?.some((it) => it.reason === "DisruptionBudget");

/** The server, or something on the way, can close an idle connection just as it is used again. */
const wasCut = ({ code }: NodeJS.ErrnoException) => code === "ECONNRESET" || code === "UND_ERR_SOCKET";

/** JSON over kept-alive connections to one API server. A call throws `ApiError` or `Unreachable`. */
export class KubeClient {
  /** With no credentials in it, so that errors can name it. */
  readonly origin: string;
  private readonly prefix: string;
  private readonly cluster: Access["cluster"];
  private readonly credentials: Credentials;
  private readonly agents: { tls: Credential["tls"]; agent: Dispatcher }[] = [];
  private readonly lanes = {
    leases: pLimit(CONCURRENT_CALLS),
    evictions: pLimit(CONCURRENT_CALLS),
    others: pLimit(CONCURRENT_CALLS),
  };
  private readonly clock = new ServerClock();
  private readonly closing = new AbortController();

  constructor(source: Source = {}) {
    const access = loadAccess(source);
    const url = new URL(access.cluster.server);
    this.origin = url.origin;
    this.prefix = url.pathname.replace(/\/+$/, "");
    this.cluster = access.cluster;
    this.credentials = new Credentials(access, this.closing.signal);
  }

  /** The API server's time, as far as its replies have shown it. */
  now = this.clock.now;

  get = <T>(path: string, query?: Query) => this.request<T>("GET", path, { query });
  /** Undefined where there is no such object. */
  find = <T>(path: string) => this.get<T>(path).catch(ignoring(404));
  post = <T>(path: string, body: unknown) => this.request<T>("POST", path, { body });
  put = <T>(path: string, body: unknown) => this.request<T>("PUT", path, { body });
  /** A JSON merge patch. */
  patch = <T>(path: string, body: unknown) => this.request<T>("PATCH", path, { body });
  /** The body is a `DeleteOptions`. */
  delete = <T>(path: string, body?: unknown) => this.request<T>("DELETE", path, { body });

  /** Server-side apply, which takes over any field that another manager has set. */
  apply = <T>(path: string, body: unknown, query?: Query) =>
    this.request<T>("PATCH", path, {
      body,
      contentType: "application/apply-patch+yaml",
      query: { fieldManager: "nodepools", force: true, ...query },
    });

  request<T>(method: Method, path: string, options: RequestOptions = {}): Promise<T> {
    const { timeout = REQUEST_TIMEOUT } = options;
    return this.repeating(path, options, () => {
      const queuedAt = performance.now();
      return this.lanes[laneOf(path)](async () => {
        // What the caller decided that long ago may no longer be right.
        if (performance.now() - queuedAt > timeout) {
          throw new Unreachable(`${method} ${path} was not sent, as ${this.origin} is slow to answer earlier calls.`);
        }
        const body = await this.send(method, path, options);
        return (await body.json().catch(this.unreachable)) as T;
      });
    });
  }

  /** The pages of one consistent list. */
  async *pages<T>(path: string, { query, signal }: RequestOptions = {}): AsyncGenerator<Page<T>> {
    let next: string | undefined;
    do {
      const page = await this.request<Page<T>>("GET", path, {
        query: { limit: PAGE_SIZE, ...query, continue: next },
        signal,
      });
      yield page;
      next = page.metadata.continue;
    } while (next);
  }

  async list<T>(path: string, query?: Query): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages<T>(path, { query })) items.push(...page.items);
    return items;
  }

  /**
   * Resolves once the server has accepted the request, to the JSON values that it then sends, one to a line. It takes
   * no place in a lane.
   */
  async stream<T>(path: string, options: RequestOptions): Promise<AsyncIterable<T>> {
    return this.values<T>(await this.repeating(path, options, () => this.send("GET", path, options)));
  }

  /** Fails the requests in flight, and any later one. */
  async close() {
    this.closing.abort();
    await Promise.all(this.agents.splice(0).map(({ agent }) => agent.destroy()));
  }

  private async *values<T>(chunks: AsyncIterable<Buffer>): AsyncGenerator<T> {
    const decoder = new TextDecoder();
    let rest = "";
    try {
      for await (const chunk of chunks) {
        const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines) if (line) yield JSON.parse(line);
      }
    } catch (error) {
      this.unreachable(error);
    }
  }

  /** Repeats a call for as long as the server answers with Retry-After, within limits. */
  private async repeating<T>(path: string, options: RequestOptions, call: () => Promise<T>): Promise<T> {
    let { patience = PATIENCE } = options;
    for (let repeats = 0; ; repeats++) {
      try {
        return await call();
      } catch (error) {
        if (!(error instanceof ApiError) || error.retryAfter === undefined) throw error;
        // A later eviction must be decided anew. Only a budget's answer is a verdict on the pod.
        if (laneOf(path) === "evictions") throw isFromBudget(error) ? error : new Unreachable(error.message);
        patience -= error.retryAfter;
        if (repeats === MOST_REPEATS || patience < 0) throw error;
        const signal = AbortSignal.any([this.closing.signal, options.signal ?? []].flat());
        // The jitter keeps calls that were refused together from coming back together.
        await sleep(error.retryAfter * (1 + Math.random() / 4), undefined, { signal }).catch(this.unreachable);
      }
    }
  }

  private async send(method: Method, path: string, options: RequestOptions) {
    this.assertOpen();
    const held = this.credentials.current();
    let reply = await this.dispatch(method, path, options, held);
    if (reply.statusCode === 401) {
      this.credentials.discard(held);
      await reply.body.dump();
      reply = await this.dispatch(method, path, options, this.credentials.current());
    }
    if (reply.statusCode < 300) return reply.body;
    throw refusalOf(reply, await reply.body.text().catch(this.unreachable), `${method} ${path}`);
  }

  private async dispatch(method: Method, path: string, options: RequestOptions, credential: Promise<Credential>) {
    const { headers, tls } = await credential.finally(this.assertOpen);
    const { query = {}, body, timeout = REQUEST_TIMEOUT, signal } = options;
    const contentType = options.contentType ?? `application/${method === "PATCH" ? "merge-patch+json" : "json"}`;
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
    const agent = this.agentFor(tls);
    const attempt = () =>
      agent.request({
        origin: this.origin,
        path: `${this.prefix}${path}${search.size ? `?${search.toString()}` : ""}`,
        method,
        headers: { ...headers, Accept: "application/json", "Content-Type": contentType, "User-Agent": "nodepools" },
        body: body === undefined ? undefined : JSON.stringify(body),
        headersTimeout: Math.min(timeout, REQUEST_TIMEOUT),
        bodyTimeout: timeout,
        signal,
      });
    const sentAt = Date.now();
    const reply = await attempt()
      .catch((error: Error) => (method === "GET" && wasCut(error) ? attempt() : Promise.reject(error)))
      .catch(this.unreachable);
    // An error page can come from a proxy, with the proxy's time.
    if (reply.statusCode < 300) this.clock.observe(String(reply.headers.date), sentAt, Date.now());
    return reply;
  }

  /** A new certificate needs new connections. The agent before it is kept until its watches have ended. */
  private agentFor(tls: Credential["tls"]): Dispatcher {
    const last = this.agents.at(-1);
    if (last && isDeepStrictEqual(last.tls, tls)) return last.agent;
    const agent = agentOf(this.cluster, tls);
    this.agents.push({ tls, agent });
    if (this.agents.length > 2) void this.agents.shift()?.agent.destroy();
    return agent;
  }

  private assertOpen = () => {
    if (this.closing.signal.aborted) throw new Unreachable(`The connection to ${this.origin} has been closed.`);
  };

  /** Gives only the error's code, since the messages of parsers and of TLS can quote what they were given. */
  private unreachable = (error: unknown): never => {
    const { code, name } = error as NodeJS.ErrnoException;
    throw new Unreachable(
      `No answer from the API server at ${this.origin} (${typeof code === "string" ? code : name}).`,
    );
  };
}
