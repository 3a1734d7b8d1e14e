import type { ClusterEvent } from "../runtime/ports.js";
import { GROUP } from "../spec/names.js";
import type { KubeClient } from "./client.js";
import { CUSTOM_KINDS, OWN_VERSION, pathOf } from "./kinds.js";

/** The limit of the events.k8s.io API. */
const LONGEST_MESSAGE = 1024;

export async function emit(client: KubeClient, { about, reason, message, warning }: ClusterEvent) {
  const ours = Object.values(CUSTOM_KINDS).some(({ kind }) => kind === about.kind);
  const now = new Date(client.now()).toISOString();
  // kubectl looks for the events of cluster-scoped objects in `default`.
  await client.post(pathOf("events", { namespace: about.namespace ?? "default" }), {
    metadata: { generateName: `${about.name.slice(0, 50).replace(/\W+$/, "")}-` },
    involvedObject: { ...about, apiVersion: ours ? `${GROUP}/${OWN_VERSION}` : "v1" },
    reason,
    message: message.slice(0, LONGEST_MESSAGE),
    type: warning ? "Warning" : "Normal",
    source: { component: "nodepools" },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  });
}
