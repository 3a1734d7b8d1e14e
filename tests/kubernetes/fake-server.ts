import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { inspect } from "node:util";
import { generate } from "selfsigned";
import { KubeClient } from "../../sdk/kubernetes/client.js";
import { defer } from "../support/cleanup.js";
import { temporaryFolder } from "../support/pulumi.js";

export const SECRET = "hunter2-secret";
/** A name in the scripted server's certificate. It never resolves. */
export const SERVER_NAME = "cluster.invalid";

export const TLS = await generate([{ name: "commonName", value: SERVER_NAME }], {
  keyType: "ec",
  algorithm: "sha256",
  extensions: [
    {
      name: "subjectAltName",
      altNames: [
        { type: 2, value: SERVER_NAME },
        { type: 7, ip: "127.0.0.1" },
      ],
    },
  ],
});
export const TRUST = { "certificate-authority-data": btoa(TLS.cert) };

export const kubeconfigOf = (server: string, user: object = {}, name = "test", cluster: object = {}) =>
  JSON.stringify({
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server, ...cluster } }],
    users: [{ name, user }],
  });

export function clientOf(kubeconfig: string) {
  const client = new KubeClient({ kubeconfig });
  defer(() => client.close());
  return client;
}

type Handler = (response: ServerResponse, query: URLSearchParams, request: IncomingMessage) => void;

/**
 * A scripted server on loopback, for the replies that a real one cannot be made to give on demand. With a user it
 * speaks TLS, since credentials are sent over nothing else.
 */
export async function fakeServer(handle: Handler, user?: object, cluster?: object) {
  const listener = (request: IncomingMessage, response: ServerResponse) =>
    handle(response, new URLSearchParams(request.url?.split("?")[1]), request);
  const server = user ? createTlsServer({ cert: TLS.cert, key: TLS.private }, listener) : createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  defer(stop);
  const { port } = server.address() as AddressInfo;
  const url = `${user ? "https" : "http"}://127.0.0.1:${port}`;
  const kubeconfig = kubeconfigOf(url, user, "test", { ...(user && TRUST), ...cluster });
  return { client: clientOf(kubeconfig), server, stop, kubeconfig, url, port };
}

/** Answers as priority and fairness does. */
export const throttle = (response: ServerResponse, seconds = 0) =>
  response.writeHead(429, { "Retry-After": seconds }).end("Too many requests, please try again later.\n");

export function fileWith(contents: string | Buffer) {
  const file = join(temporaryFolder(), "file");
  writeFileSync(file, contents);
  return file;
}

/** Until the test ends. */
export function setEnvironment(variables: Record<string, string>) {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    defer(() => (before === undefined ? delete process.env[name] : (process.env[name] = before)));
    process.env[name] = value;
  }
}

/** For `assert.rejects`: the error matches, and no part of it holds `SECRET`. */
export const discreetly = (pattern: RegExp) => (error: unknown) => {
  assert.match(String(error), pattern);
  return !inspect(error, { depth: 9 }).includes(SECRET);
};
