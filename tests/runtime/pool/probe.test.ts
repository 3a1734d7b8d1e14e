import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { probe } from "../../../sdk/runtime/pool/probe.js";

describe("a health check", () => {
  let server: Server;
  let url: string;
  let requests: IncomingMessage[];
  let respond: RequestListener;

  beforeEach(async () => {
    requests = [];
    server = createServer((request, response) => {
      requests.push(request);
      respond(request, response);
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  });

  afterEach(() => server.close().closeAllConnections());

  const answer = (status: number, body = "") => {
    respond = (_, response) => response.writeHead(status, { location: "/login" }).end(body);
  };
  const result = (value: unknown) => JSON.stringify({ data: { result: value } });
  const vector = (...values: string[]) => result(values.map((value) => ({ metric: {}, value: [0, value] })));

  for (const [status, passed] of [
    [200, true],
    [204, true],
    [302, false],
    [503, false],
  ] as const) {
    it(`${passed ? "passes" : "fails"} on HTTP ${status}, after one request with its headers`, async () => {
      answer(status);
      const http = { url: `${url}/healthz`, headers: { authorization: "Bearer hunter2" } };
      assert.deepEqual(await probe("http", { http }), { passed, detail: `it answers ${status}` });
      assert.deepEqual(
        requests.map((it) => [it.url, it.headers.authorization]),
        [["/healthz", "Bearer hunter2"]],
      );
    });
  }

  it("fails without naming its URL when the connection breaks", async () => {
    respond = (request) => request.socket.destroy();
    const { passed, detail } = await probe("http", { http: { url: `${url}/hunter2` } });
    assert.equal(passed, false);
    assert.match(detail, /^no usable answer \(\w+\)$/);
  });

  it("sends a URL's user and password as basic authentication", async () => {
    answer(200);
    const { passed } = await probe("http", { http: { url: url.replace("//", "//ops:p%40ss@") } });
    assert.deepEqual([passed, requests[0]?.headers.authorization], [true, `Basic ${btoa("ops:p@ss")}`]);
  });

  for (const path of ["/prom", "/prom/", "/prom/api/v1/query"]) {
    it(`finds the query API of a Prometheus at ${path}`, async () => {
      answer(200, vector("0"));
      await probe("prometheus", { prometheus: { url: url + path, query: "a+b", max: 1 } });
      assert.equal(requests[0]?.url, "/prom/api/v1/query?query=a%2Bb");
    });
  }

  for (const [what, body, detail] of [
    ["samples on its bounds", vector("0", "1"), ""],
    ["a scalar within its bounds", result([0, "0.5"]), ""],
    ["one sample too high", vector("0", "1.5"), "the query gives 1.5, outside 0 to 1"],
    ["a sample too low", vector("-Inf"), "the query gives -Infinity, outside 0 to 1"],
    ["a sample that is no number", vector("NaN"), "the query gives NaN, outside 0 to 1"],
    ["no samples", vector(), "the query has no result"],
    ["a range", result([{ values: [[0, "0"]] }]), "the answer is not a Prometheus vector or scalar"],
    ["a web page", "<html>", "no usable answer (SyntaxError)"],
  ] as const) {
    it(`${detail ? "fails" : "passes"} when Prometheus gives ${what}`, async () => {
      answer(200, body);
      const prometheus = { url, query: "errors", min: 0, max: 1 };
      assert.deepEqual(await probe("prometheus", { prometheus }), { passed: !detail, detail });
    });
  }
});
