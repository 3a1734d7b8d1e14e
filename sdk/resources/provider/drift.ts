/** How the cluster can differ from what Pulumi's state says, although the inputs are as before. */
import { isStartupTaint, managedMetadataOf } from "../../engine/nodes/metadata.js";
import { isInitialized } from "../../engine/model/pool-member.js";
import type { Node } from "../../engine/model/cluster.js";
import { poolSecretFault } from "../../runtime/pool/store.js";
import type { Cluster } from "../../runtime/ports.js";
import { ownerOf } from "../../runtime/session.js";
import { type PoolDoc, specOf } from "../../runtime/pool/resource.js";
import { some } from "../../runtime/status/pod-messages.js";
import { Label } from "../../spec/names.js";
import { taintId } from "../../spec/node-config.js";
import { differingFields } from "../../spec/revision.js";

/** What all our custom resources can show of a hand edit, or of a run that was cut short. */
export function leftovers(
  doc: { spec: { incarnation?: string; deleting?: unknown } } | undefined,
  wanted: object,
  incarnation?: string,
) {
  if (!doc) return "Its custom resource has gone. An update writes it again, and takes the machines back";
  if (doc.spec.incarnation !== incarnation || doc.spec.deleting)
    return toRepair("A replacement or a deletion of it did not finish");
  const fields = differingFields(doc.spec, { ...doc.spec, ...wanted }, "spec");
  if (!fields.length) return undefined;
  return toRepair(
    `Its custom resource differs from the program in ${some(fields)}, after a hand edit or an update that did not finish`,
  );
}

function missingMarks(pool: PoolDoc, nodes: Node[]): string | undefined {
  const { settings } = specOf(pool);
  const labels = Object.entries({
    ...settings.labels,
    [Label.pool]: pool.name,
    [Label.recyclingPool]: pool.name,
    [Label.revision]: pool.status?.record.target,
  });
  const taints = settings.taints.filter((taint) => !isStartupTaint(taint));
  for (const node of nodes) {
    const label = labels.find(([key, value]) => node.labels[key] !== value);
    if (label) return `Node ${node.name} lacks the label ${label[0]}, or has another value for it`;
    const taint = taints.find(
      (it) => !node.taints.some((has) => taintId(has) === taintId(it) && has.value === it.value),
    );
    if (taint) return `Node ${node.name} lacks the taint ${taintId(taint)}, or has another value for it`;
  }
  return undefined;
}

/** What someone has removed from these pools' Secrets and nodes. */
export async function tampering(cluster: Cluster, pools: PoolDoc[], clusterId = ""): Promise<string | undefined> {
  const nodes = pools.length ? await cluster.nodes() : [];
  for (const pool of pools.filter(({ spec }) => !spec.deleting)) {
    const { id } = ownerOf(clusterId, pool.name);
    // The pool's label may be what was edited.
    const own = nodes.filter((node) => isInitialized(node) && managedMetadataOf(node).owner === id);
    const isSettled = pool.status?.state === "settled";
    const fault = (await poolSecretFault(cluster, pool)) ?? (isSettled ? missingMarks(pool, own) : undefined);
    if (fault) return toRepair(fault);
  }
  return undefined;
}

export const toRepair = (fault: string) => `${fault}. An update puts that right`;
