/** Opens connections to the API server, directly or through the proxy that kubectl would use. */
import { BlockList, isIP } from "node:net";
import { Agent, type Dispatcher, EnvHttpProxyAgent, Pool } from "undici";
import { SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import type { Credential } from "./credentials.js";
import type { ClusterEntry } from "./kubeconfig-entries.js";

const CONNECT_TIMEOUT = 10 * SECOND;
/** Well under the 90 s after which the API server closes an idle connection. */
const KEEP_ALIVE = 30 * SECOND;

const LOOPBACK = ["127.0.0.0/8", "::1/128"];

/** Go prefers the upper-case name, and skips an empty value. */
const variable = (name: string) => process.env[name] || process.env[name.toLowerCase()] || "";

/** What Go exempts from a proxy and undici does not: loopback, and a `*` or a CIDR range among NO_PROXY's entries. */
export function isExempt({ hostname }: URL, noProxy: string): boolean {
  const host = hostname.replace(/^\[|\]$/g, "");
  const entries = noProxy.split(",").map((entry) => entry.trim());
  if (host === "localhost" || entries.includes("*")) return true;
  if (!isIP(host)) return false;

  const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");
  const exempt = new BlockList();
  for (const entry of [...LOOPBACK, ...entries]) {
    const [address = "", bits] = entry.split("/");
    if (!isIP(address)) continue;
    const width = isIP(address) === 6 ? 128 : 32;
    if (bits === undefined) exempt.addAddress(address, familyOf(address));
    else if (/^\d+$/.test(bits) && Number(bits) <= width) exempt.addSubnet(address, Number(bits), familyOf(address));
  }
  return exempt.check(host, familyOf(host));
}

/** The error leaves the value out, as it may hold a password. */
function proxyUrlOf(value: string, source: string): string {
  // undici always lets a SOCKS proxy resolve names, which is what the `h` asks for.
  const url = (value.includes("://") ? value : `http://${value}`).replace(/^socks5h:/, "socks5:");
  if (/^(https?|socks5):/i.test(url) && URL.canParse(url)) return url;
  throw new UserError(`${source} must be the http, https or socks5 URL of a proxy.`);
}

function proxyOf(cluster: ClusterEntry): { url: string; noProxy: string } | undefined {
  if (cluster["proxy-url"]) return { url: proxyUrlOf(cluster["proxy-url"], "The kubeconfig's proxy-url"), noProxy: "" };
  const server = new URL(cluster.server);
  const name = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const noProxy = variable("NO_PROXY");
  return variable(name) && !isExempt(server, noProxy) ? { url: proxyUrlOf(variable(name), name), noProxy } : undefined;
}

export function agentOf(cluster: ClusterEntry, tls: Credential["tls"]): Dispatcher {
  const connect = {
    ...tls,
    servername: cluster["tls-server-name"],
    rejectUnauthorized: !cluster["insecure-skip-tls-verify"],
    timeout: CONNECT_TIMEOUT,
  };
  // Over HTTP/2 every watch and request would share one connection, and all would hang if that one fell silent.
  const options = { connect, keepAliveTimeout: KEEP_ALIVE, allowH2: false };
  const proxy = proxyOf(cluster);
  if (!proxy) return new Agent(options);
  return new EnvHttpProxyAgent({
    httpProxy: proxy.url,
    httpsProxy: proxy.url,
    noProxy: proxy.noProxy,
    ...options,
    // Otherwise a proxy that never opens the tunnel is waited for for five minutes.
    clientFactory: (origin, given) => new Pool(origin, { ...given, headersTimeout: CONNECT_TIMEOUT }),
  });
}
