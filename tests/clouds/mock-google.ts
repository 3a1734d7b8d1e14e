import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { GceMachines } from "../../sdk/clouds/gce/machines.js";
import { defer } from "../support/cleanup.js";
import { OWNER } from "../support/machines.js";

export const ACCESS_TOKEN = "a-static-access-token";

/** A body for a 200, a status with a body, or a dropped connection. */
export type Reply = object | [status: number, body: object] | "drop";

export const httpError = (status: number, reason: string, message = reason, more = {}): Reply => [
  status,
  { error: { code: status, message, errors: [{ reason, message }], ...more } },
];

export const failedOperation = (status: number, code: string, message = code): Reply => ({
  status: "DONE",
  httpErrorStatusCode: status,
  error: { errors: [{ code, message }] },
});

/** The real driver, with no pauses, against a loopback server that gives these replies in turn and repeats the last. */
export async function scriptedGoogle(...replies: Reply[]) {
  const requests: { method?: string; url: URL; authorization?: string }[] = [];
  const server = createServer(async (request, response) => {
    await text(request);
    const reply = replies[Math.min(requests.length, replies.length - 1)];
    const { method, url = "", headers } = request;
    requests.push({ method, url: new URL(url, "http://127.0.0.1"), authorization: headers.authorization });
    if (reply === "drop") return void response.destroy();
    const [status, body] = Array.isArray(reply) ? reply : [200, reply];
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const cloud = { kind: "gce", project: "mock-project", endpoint, accessToken: ACCESS_TOKEN } as const;
  return { machines: new GceMachines(cloud, OWNER, async () => {}), requests, cloud };
}
