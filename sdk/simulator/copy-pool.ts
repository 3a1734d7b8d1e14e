/** Puts a real pool into the simulator, for a forecast. */
import type { Machine, Node } from "../engine/model/cluster.js";
import { managedMetadataOf } from "../engine/nodes/metadata.js";
import { leaseAndSecretName, type PoolDoc } from "../runtime/pool/resource.js";
import type { Cluster } from "../runtime/ports.js";
import { openSession } from "../runtime/session.js";
import { DAY } from "../spec/duration.js";
import { LIMITS } from "../spec/limits.js";
import { Annotation, Label } from "../spec/names.js";
import type { PoolSecret, StoredSpec } from "../spec/stored.js";
import type { Connection } from "./connection.js";

/** A node says all that a forecast needs of its machine, so no cloud is asked. */
export function machineOf(node: Node, { templates }: PoolSecret): Machine | [] {
  const { machine: name, zone } = managedMetadataOf(node);
  const { labels, providerId, createdAt } = node;
  const [id, revision = ""] = [node.annotations[Annotation.admitted], labels[Label.revision]];
  if (!name || !zone || !id || !providerId) return [];
  const { flexStart, maxRunDuration: life = flexStart ? LIMITS.longestWait : undefined } =
    templates[revision]?.nodeConfig ?? {};
  const [machineType = "", spot] = [labels[Label.machineType], labels[Label.spot] === "true"];
  return {
    name,
    id,
    zone,
    providerId,
    revision,
    machineType,
    spot,
    state: "running",
    createdAt,
    expiresAt: life && createdAt + life,
  };
}

/** A forecast takes it that the pools which come first are Ready. */
export const withoutOrder = <Spec extends Pick<StoredSpec, "settings">>(spec: Spec): Spec => ({
  ...spec,
  settings: { ...spec.settings, after: undefined, dependsOnPools: undefined },
});

export async function copyPool(cluster: Cluster, { name, spec, status }: PoolDoc, sealed: PoolSecret) {
  const copy = await cluster.pools.create(name, withoutOrder(spec));
  // Machines that are still on their way are not in the copy, and are asked for again.
  const record = status && { ...status.record, launches: [] };
  if (status) await cluster.pools.replaceStatus(copy, { ...status, observedGeneration: 0, timeline: [], record });
  await cluster.secrets.create(leaseAndSecretName(name), sealed);
}

/** `failingChecks` go on failing, with these answers. */
export function openForecastSession(
  { cluster, clock, machines }: Connection,
  { failingChecks, pace }: { failingChecks?: ReadonlyMap<string, string>; pace?: number } = {},
) {
  let serial = 0;
  return openSession("forecast", {
    cluster: { ...cluster, emit: async () => {} },
    clock,
    machines: (_, owner) => machines(owner),
    // A forecast takes it that every hook passes at once.
    post: async () => ({ passed: true, detail: "" }),
    probe: async (check) => ({ passed: !failingChecks?.has(check), detail: failingChecks?.get(check) ?? "" }),
    unique: () => String(serial++),
    leaseDuration: 300 * DAY,
    resync: DAY,
    pace,
  });
}
