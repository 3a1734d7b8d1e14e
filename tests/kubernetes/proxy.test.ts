import assert from "node:assert/strict";
import dns from "node:dns";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { isExempt } from "../../sdk/kubernetes/agent.js";
import { defer } from "../support/cleanup.js";
import {
  clientOf,
  discreetly,
  fakeServer,
  kubeconfigOf,
  SECRET,
  SERVER_NAME,
  setEnvironment,
  TRUST,
} from "./fake-server.js";

describe("the way to the API server", () => {
  beforeEach(() => {
    const names = ["https_proxy", "http_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]);
    setEnvironment(Object.fromEntries(names.map((name) => [name, ""])));
    // A connection that goes past the proxy must stay on this machine too.
    const { lookup } = dns;
    Object.assign(dns, {
      lookup: (_: string, ...rest: unknown[]) => Reflect.apply(lookup, dns, ["127.0.0.1", ...rest]),
    });
    defer(() => Object.assign(dns, { lookup }));
  });

  /** An API server, and a proxy that takes every tunnel to it. */
  async function network() {
    const { port } = await fakeServer((response) => response.end("{}"), {});
    const proxy = await fakeServer((response) => response.writeHead(405).end());
    let tunnels = 0;
    proxy.server.on("connect", (_, socket) => {
      tunnels++;
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connect(port, "127.0.0.1"), socket, () => undefined);
    });
    async function isProxied(host: string, cluster = {}) {
      const before = tunnels;
      await clientOf(kubeconfigOf(`https://${host}:${port}`, {}, "test", { ...TRUST, ...cluster })).get("/version");
      return tunnels > before;
    }
    return { proxy: proxy.url, isProxied };
  }

  it("leads through HTTPS_PROXY, in either case and with or without a scheme", async () => {
    const { proxy, isProxied } = await network();
    setEnvironment({ https_proxy: proxy });
    assert.ok(await isProxied(SERVER_NAME));
    setEnvironment({ HTTPS_PROXY: proxy.replace("http://", ""), https_proxy: "http://127.0.0.1:1" });
    assert.ok(await isProxied(SERVER_NAME));
  });

  it("does not lead through HTTP_PROXY to a server with TLS", async () => {
    const { proxy, isProxied } = await network();
    setEnvironment({ HTTP_PROXY: proxy });
    assert.ok(!(await isProxied(SERVER_NAME)));
  });

  it("is direct to loopback, and to a name in NO_PROXY", async () => {
    const { proxy, isProxied } = await network();
    setEnvironment({ HTTPS_PROXY: proxy });
    assert.ok(!(await isProxied("127.0.0.1")));
    for (const NO_PROXY of ["other, .invalid", "other,*"]) {
      setEnvironment({ NO_PROXY });
      assert.ok(!(await isProxied(SERVER_NAME)));
    }
  });

  it("is direct to an address in one of NO_PROXY's ranges", () => {
    const noProxy = "example.com, 192.0.2.0/25,2001:db8::/48,198.51.100.0/99";
    const exempt = ["192.0.2.7", "[2001:db8::7]", "[::1]", "127.1.2.3", "localhost"];
    const hosts = [...exempt, "192.0.2.200", "198.51.100.1", "[2001:db8:1::7]"];
    assert.deepEqual(
      hosts.filter((host) => isExempt(new URL(`https://${host}`), noProxy)),
      exempt,
    );
  });

  it("leads through proxy-url, whatever the environment says", async () => {
    const { proxy, isProxied } = await network();
    setEnvironment({ HTTPS_PROXY: "http://127.0.0.1:1", NO_PROXY: "*" });
    assert.ok(await isProxied("127.0.0.1", { "proxy-url": proxy }));
  });

  it("is reported without the password when the proxy is not a URL", async () => {
    const { isProxied } = await network();
    setEnvironment({ HTTPS_PROXY: `http://me:${SECRET}@127.0.0.1:port` });
    await assert.rejects(isProxied(SERVER_NAME), discreetly(/HTTPS_PROXY must be/));
  });
});
