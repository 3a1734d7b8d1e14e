/** The API server's audit log, which says who asked for what. */
import { open } from "node:fs/promises";
import type { ApiRequest } from "../api.js";

/** The sandbox's own clients are in this group, and would otherwise fill the log with heartbeats. */
export const UNAUDITED_GROUP = "sandbox:system";

export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    { level: "None", userGroups: [UNAUDITED_GROUP] },
    { level: "None", users: ["system:apiserver"] },
    { level: "Metadata" },
  ],
};

interface AuditEvent {
  auditID: string;
  verb: string;
  requestURI: string;
  requestReceivedTimestamp: string;
  user: { username?: string };
  objectRef?: { resource: string; subresource?: string };
  responseStatus?: { code: number };
}

export async function readAuditLog(path: string, user?: string): Promise<ApiRequest[]> {
  // A watch is logged when it starts and again when it ends.
  const requests = new Map<string, ApiRequest>();
  for await (const line of (await open(path)).readLines()) {
    const event = parseLine(line);
    if (!event || (user !== undefined && event.user.username !== user)) continue;
    const { resource = event.requestURI, subresource } = event.objectRef ?? {};
    requests.set(event.auditID, {
      user: event.user.username ?? "",
      verb: event.verb,
      resource: subresource ? `${resource}/${subresource}` : resource,
      code: event.responseStatus?.code ?? 0,
      at: Date.parse(event.requestReceivedTimestamp),
    });
  }
  return [...requests.values()];
}

/** Undefined for a line that is still being written. */
function parseLine(line: string): AuditEvent | undefined {
  try {
    return JSON.parse(line) as AuditEvent;
  } catch {
    return undefined;
  }
}
