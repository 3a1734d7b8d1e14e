import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { KubeClient } from "../../sdk/kubernetes/client.js";
import { defer } from "../support/cleanup.js";

export const kubeconfigOf = (server: string, user: object = {}, name = "test") =>
  JSON.stringify({
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server } }],
    users: [{ name, user }],
  });

type Handler = (response: ServerResponse, query: URLSearchParams, request: IncomingMessage) => void;

/** A scripted server on loopback, for the replies that a real one cannot be made to give on demand. */
export async function fakeServer(handle: Handler, user?: object) {
  const server = createServer((request, response) =>
    handle(response, new URLSearchParams(request.url?.split("?")[1]), request),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const kubeconfig = kubeconfigOf(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, user);
  const client = new KubeClient({ kubeconfig });
  const stop = () => server.close().closeAllConnections();
  defer(() => client.close().finally(stop));
  return { client, server, stop, kubeconfig };
}
