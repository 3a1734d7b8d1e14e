/** The HTTP server behind the sandbox's endpoint: tokens, routing, errors and lost replies. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { MINUTE } from "../../spec/duration.js";
import { messageOf, UserError } from "../../spec/errors.js";
import { ApiError, invalid } from "./errors.js";

export interface Call<Params = Record<string, string>> {
  params: Params;
  query: URLSearchParams;
  body: unknown;
}

export interface Route {
  /** As in Google's reference, such as `instances.insert`. */
  name: string;
  pattern: RegExp;
  handle(call: Call): unknown;
}

type ParamsOf<Path> = Path extends `${string}{${infer Name}}${infer Rest}` ? Name | ParamsOf<Rest> : never;

/** `request` is a method and a path with `{names}` in it. */
export function route<Request extends string>(
  name: string,
  request: Request,
  handle: (call: Call<Record<ParamsOf<Request>, string>>) => unknown,
): Route {
  const pattern = new RegExp(`^${request.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`);
  return { name, pattern, handle };
}

function parseBody(body: string): unknown {
  try {
    return body ? JSON.parse(body) : {};
  } catch {
    throw new ApiError(400, "parseError", "Invalid JSON payload received.");
  }
}

function asApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof UserError) return invalid(error.message);
  console.error(error);
  return new ApiError(500, "backendError", messageOf(error));
}

export class CloudServer {
  /** Calls to Compute Engine that each minute allows. */
  callQuota = Infinity;
  /** How many there have been in the current minute. */
  private readonly calls = { minute: 0, count: 0 };
  private readonly routes: Route[] = [];
  private readonly repliesToLose = new Map<string, number>();
  // Clients close idle connections. If the server did, it would now and then race with a request.
  private readonly server = createServer({ keepAliveTimeout: 0 }, (...exchange) => void this.serve(...exchange));

  constructor(private readonly accessToken: string) {}

  add(routes: Route[]) {
    this.routes.push(...routes);
  }

  /** Resolves with the root URL. */
  async listen(address = "127.0.0.1"): Promise<string> {
    await once(this.server.listen(0, address), "listening");
    return `http://${address}:${(this.server.address() as AddressInfo).port}/`;
  }

  close() {
    this.server.close().closeAllConnections();
  }

  loseReplies(count: number, call: string) {
    const calls = this.routes.map(({ name }) => name).filter((name) => name.includes("."));
    if (!calls.includes(call)) throw new UserError(`There is no call "${call}". Choose from ${calls.join(", ")}.`);
    this.repliesToLose.set(call, count);
  }

  private charge() {
    const minute = Math.floor(Date.now() / MINUTE);
    Object.assign(this.calls, { minute, count: minute === this.calls.minute ? this.calls.count + 1 : 1 });
    if (this.calls.count > this.callQuota) throw new ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded");
  }

  private async serve(request: IncomingMessage, response: ServerResponse) {
    let name = "";
    let reply: unknown;
    try {
      if (request.headers.authorization !== `Bearer ${this.accessToken}`) {
        throw new ApiError(401, "authError", "Request had invalid authentication credentials.");
      }
      const { pathname, searchParams: query } = new URL(request.url ?? "/", "http://127.0.0.1");
      const line = `${request.method} ${pathname}`;
      const found = this.routes.find(({ pattern }) => pattern.test(line));
      if (!found) throw new ApiError(501, "notImplemented", `The sandbox does not emulate ${line}.`);
      name = found.name;
      if (pathname.startsWith("/compute/")) this.charge();
      const params = { ...found.pattern.exec(line)?.groups };
      reply = await found.handle({ params, query, body: parseBody(await text(request)) });
    } catch (error) {
      const refusal = asApiError(error);
      response.statusCode = refusal.status;
      reply = refusal.body;
    }

    const toLose = this.repliesToLose.get(name) ?? 0;
    if (toLose > 0) {
      this.repliesToLose.set(name, toLose - 1);
      response.destroy();
    } else {
      response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
    }
  }
}
