import assert from "node:assert/strict";
import type { ServerResponse } from "node:http";
import type { Pod } from "../../sdk/engine/model/cluster.js";
import { ApiError } from "../../sdk/kubernetes/client.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { evict } from "../../sdk/kubernetes/workloads.js";
import { Unreachable } from "../../sdk/runtime/ports.js";
import { Changes } from "../support/waiting.js";
import { discreetly, fakeServer, SECRET, throttle } from "./fake-server.js";

const POD = { namespace: "shop", name: "web", uid: "1" } as Pod;

describe("the Kubernetes client", () => {
  it("keeps its connections alive", async () => {
    const { client, server } = await fakeServer((response) => response.end("{}"));
    let connections = 0;
    server.on("connection", () => connections++);
    for (let call = 0; call < 20; call++) await client.get("/version");
    // The next call can begin before the last one's socket is free again.
    assert.ok(connections <= 2, `${connections} connections`);
  });

  it("leaves out an error page, and what the server quotes from a Secret", async () => {
    const page = await fakeServer((response) => response.writeHead(502).end(`<p>${SECRET}</p>`));
    await assert.rejects(page.client.get("/version"), discreetly(/502/));
    const status = JSON.stringify({ kind: "Status", reason: "Invalid", message: SECRET });
    const { client } = await fakeServer((response) => response.writeHead(422).end(status));
    await assert.rejects(client.post("/api/v1/namespaces/x/secrets", {}), discreetly(/422 Invalid/));
  });

  it("tells a refusal from silence and from a server that is gone", async () => {
    const { client, stop } = await fakeServer((response, query) => query.has("hang") || response.writeHead(403).end());
    await assert.rejects(client.get("/version"), ApiError);
    await assert.rejects(client.request("GET", "/version", { query: { hang: true }, timeout: 10 }), Unreachable);
    stop();
    await assert.rejects(client.get("/version"), Unreachable);
  });

  it("repeats a read whose connection was cut, but not a write, which may have happened", async () => {
    let calls = 0;
    const { client } = await fakeServer((response) => (calls++ % 2 ? response.end("{}") : response.destroy()));
    await client.get("/version");
    await assert.rejects(client.post("/things", {}), Unreachable);
  });
});

describe("a call that the server asks to have repeated", () => {
  async function counting(handle: (response: ServerResponse, call: number) => void) {
    const changes = new Changes();
    const { client } = await fakeServer((response) => {
      changes.notify();
      handle(response, changes.count);
    });
    return { client, changes, calls: () => changes.count };
  }

  it("is repeated after a 429 or a 5xx, even if it is a write", async () => {
    const codes = [429, 503, 504, 201];
    const { client, calls } = await counting((response) =>
      response.writeHead(codes.shift() ?? 0, { "Retry-After": 0 }).end("{}"),
    );
    await client.post("/things", {});
    assert.equal(calls(), 4);
  });

  it("fails after ten repeats", async () => {
    const { client, calls } = await counting((response) => throttle(response));
    await assert.rejects(client.get("/version"), /429/);
    assert.equal(calls(), 11);
  });

  it("fails at once with another code, with no Retry-After, or with one of an hour", async () => {
    for (const [code, headers] of [
      [403, { "Retry-After": 0 }],
      [429, {}],
      [503, { "Retry-After": 3600 }],
    ] as const) {
      const { client, calls } = await counting((response) => response.writeHead(code, headers).end());
      await assert.rejects(client.get("/version"), ApiError);
      assert.equal(calls(), 1);
    }
  });

  it("stops waiting when the client closes", async () => {
    const { client, changes, calls } = await counting((response, call) =>
      call === 1 ? throttle(response, 60) : response.end("{}"),
    );
    const failed = assert.rejects(client.get("/version"), Unreachable);
    await changes.until(calls);
    await client.get("/version");
    await client.close();
    await failed;
  });

  it("comes straight back if it is an eviction that a budget has refused", async () => {
    const status = { kind: "Status", details: { causes: [{ reason: "DisruptionBudget", message: "not counted" }] } };
    const { client, calls } = await counting((response) =>
      response.writeHead(429, { "Retry-After": 0 }).end(JSON.stringify(status)),
    );
    assert.deepEqual([await evict(client, POD), calls()], [{ kind: "budget", message: "not counted" }, 1]);
  });

  it("is an outage and not a refusal if it is an eviction that was throttled", async () => {
    const { client, calls } = await counting((response) => throttle(response));
    await assert.rejects(evict(client, POD), (error) => error instanceof Unreachable && /busy/.test(error.message));
    assert.equal(calls(), 1);
  });
});

describe("concurrent calls", () => {
  /** Holds every POST until `release`, and never ends a watch. */
  async function slowServer() {
    const changes = new Changes();
    const held: ServerResponse[] = [];
    let released = false;
    const { client } = await fakeServer((response, query, { method }) => {
      if (query.has("watch")) response.flushHeaders();
      else if (method === "POST" && !released) held.push(response);
      else response.end("{}");
      changes.notify();
    });
    function release() {
      released = true;
      for (const response of held) response.end("{}");
    }
    return { client, held, release, changes };
  }

  const hundred = <T>(call: () => Promise<T>) => Promise.all(Array.from({ length: 100 }, call));

  it("are bounded, and neither open watches nor slow calls hold up a lease", async () => {
    const { client, held, release, changes } = await slowServer();
    await hundred(() => client.stream("/things", { query: { watch: true } }));
    const slow = hundred(() => client.post("/things", {}));
    await changes.until(() => held.length >= 32);
    await client.patch(pathOf("leases", POD), {});
    assert.equal(held.length, 32);
    release();
    await slow;
  });

  it("go on while evictions hang", async () => {
    const { client, held, release, changes } = await slowServer();
    const slow = hundred(() => evict(client, POD));
    await changes.until(() => held.length >= 32);
    await client.patch(pathOf("leases", POD), {});
    await client.patch(pathOf("nodes", { name: "a" }), {});
    assert.equal(held.length, 32);
    release();
    await slow;
  });

  it("are not sent once they have waited for longer than their time limit", async () => {
    const { client, held, release, changes } = await slowServer();
    const slow = hundred(() => client.post("/things", {}));
    const late = assert.rejects(client.request("PUT", "/things", { timeout: 1 }), /was not sent/);
    await changes.until(() => held.length >= 32);
    release();
    await Promise.all([slow, late]);
  });
});
