import { isDeepStrictEqual } from "node:util";
import { Agent, type Dispatcher, ProxyAgent } from "undici";
import { Unreachable } from "../runtime/ports.js";
import { SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { type Credential, Credentials } from "./credentials.js";
import { type Access, loadAccess, type Source } from "./kubeconfig.js";

/** The API server gives an admission webhook 30 s at most, so a longer silence is not a slow answer. */
const REQUEST_TIMEOUT = 35 * SECOND;
const CONNECT_TIMEOUT = 10 * SECOND;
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
  signal?: AbortSignal;
}

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

function parseStatus(text: string): Status {
  try {
    const reply = JSON.parse(text);
    return reply.kind === "Status" ? reply : {};
  } catch {
    // Not the API server's own answer. A proxy's error page can echo the request's headers.
    return {};
  }
}

/** JSON over kept-alive connections to one API server. A call throws `ApiError` or `Unreachable`. */
export class KubeClient {
  /** With no credentials in it, so that errors can name it. */
  readonly origin: string;
  private readonly prefix: string;
  private readonly cluster: Access["cluster"];
  private readonly credentials: Credentials;
  private readonly agents: { tls: Credential["tls"]; agent: Dispatcher }[] = [];
  private closed = false;

  constructor(source: Source = {}) {
    const access = loadAccess(source);
    const { server } = access.cluster;
    const url = URL.parse(server.includes("://") ? server : `https://${server}`);
    if (!url) throw new UserError(`The server of the kubeconfig's cluster "${access.cluster.name}" is not a URL.`);
    this.origin = url.origin;
    this.prefix = url.pathname.replace(/\/$/, "");
    this.cluster = access.cluster;
    this.credentials = new Credentials(access);
  }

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

  async request<T>(method: Method, path: string, options: RequestOptions = {}): Promise<T> {
    const body = await this.send(method, path, options);
    return (await body.json().catch(this.unreachable)) as T;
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

  /** Resolves once the server has accepted the request, to the JSON values that it then sends, one to a line. */
  async stream<T>(path: string, options: RequestOptions): Promise<AsyncIterable<T>> {
    return this.values<T>(await this.send("GET", path, options));
  }

  /** Fails the requests in flight, and any later one. */
  async close() {
    this.closed = true;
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

  private async send(method: Method, path: string, options: RequestOptions) {
    const held = this.credentials.current();
    const credential = await held;
    let reply = await this.dispatch(method, path, options, credential);
    if (reply.statusCode === 401) {
      this.credentials.discard(held);
      await reply.body.dump();
      reply = await this.dispatch(method, path, options, await this.credentials.current());
    }
    if (reply.statusCode < 300) return reply.body;

    const status = parseStatus(await reply.body.text().catch(this.unreachable));
    if (reply.statusCode === 401) status.message = "the kubeconfig's credential is not valid, or has expired";
    // These messages quote the values that were sent.
    if (/\/secrets\b/.test(path) && [400, 422].includes(reply.statusCode)) {
      throw new ApiError(reply.statusCode, { reason: status.reason }, `${method} ${path}`);
    }
    throw new ApiError(reply.statusCode, status, `${method} ${path}`);
  }

  private async dispatch(method: Method, path: string, options: RequestOptions, { headers, tls }: Credential) {
    if (this.closed) throw new Unreachable(`The connection to ${this.origin} has been closed.`);
    const { query = {}, body, timeout = REQUEST_TIMEOUT, signal } = options;
    const contentType = options.contentType ?? `application/${method === "PATCH" ? "merge-patch+json" : "json"}`;
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
    return this.agentFor(tls)
      .request({
        origin: this.origin,
        path: `${this.prefix}${path}${search.size ? `?${search}` : ""}`,
        method,
        headers: { ...headers, Accept: "application/json", "Content-Type": contentType, "User-Agent": "nodepools" },
        body: body === undefined ? undefined : JSON.stringify(body),
        headersTimeout: Math.min(timeout, REQUEST_TIMEOUT),
        bodyTimeout: timeout,
        signal,
      })
      .catch(this.unreachable);
  }

  /** A new certificate needs new connections. The agent before it is kept until its watches have ended. */
  private agentFor(tls: Credential["tls"]): Dispatcher {
    const last = this.agents.at(-1);
    if (last && isDeepStrictEqual(last.tls, tls)) return last.agent;
    const { skipTLSVerify, tlsServerName: servername, proxyUrl } = this.cluster;
    const connect = { ...tls, servername, rejectUnauthorized: !skipTLSVerify, timeout: CONNECT_TIMEOUT };
    const keepAliveTimeout = 30 * SECOND;
    const agent = proxyUrl
      ? new ProxyAgent({ uri: proxyUrl, requestTls: connect, keepAliveTimeout })
      : new Agent({ connect, keepAliveTimeout });
    this.agents.push({ tls, agent });
    if (this.agents.length > 2) void this.agents.shift()?.agent.destroy();
    return agent;
  }

  /** Gives only the error's code, since the messages of parsers and of TLS can quote what they were given. */
  private unreachable = (error: unknown): never => {
    const { code, name } = error as NodeJS.ErrnoException;
    throw new Unreachable(
      `No answer from the API server at ${this.origin} (${typeof code === "string" ? code : name}).`,
    );
  };
}
