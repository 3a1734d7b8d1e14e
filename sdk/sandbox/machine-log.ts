/** The cloud's log, with each entry's place among the cluster's changes. */
import type { KubeClient, KubeObject } from "../kubernetes/client.js";
import type { MachineEvent } from "./api.js";
import type { MachineStore } from "./google/machine-store.js";

/** Gives the function that reads the log. */
export function logMachines(store: MachineStore, client: KubeClient) {
  const entries: Promise<MachineEvent>[] = [];
  store.on("recorded", (event) => {
    // Any list carries etcd's present revision.
    const entry = client.get<KubeObject>("/api/v1/namespaces", { limit: "1" }).then(
      ({ metadata }) => ({ ...event, resourceVersion: Number(metadata?.resourceVersion) }),
      () => event,
    );
    entries.push(entry);
  });
  return () => Promise.all(entries);
}
