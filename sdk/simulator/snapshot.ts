/** Reads what a forecast needs from a real cluster, and writes nothing. */
import { findPool } from "../runtime/pool-store.js";
import type { Cluster } from "../runtime/ports.js";
import { companionOf } from "../runtime/stored-pool.js";
import type { Snapshot } from "./forecast.js";
import { UserError } from "../spec/errors.js";
import type { Sealed } from "../spec/stored.js";

export async function snapshotOf(cluster: Cluster, pool: string): Promise<Snapshot> {
  const [doc, secret, { id: clusterId, version: clusterVersion }, watch] = await Promise.all([
    findPool(cluster, pool),
    cluster.secrets.get(companionOf(pool)),
    cluster.identify(),
    cluster.watch(() => {}),
  ]);
  watch.close();
  if (!secret) throw new UserError(`Secret ${companionOf(pool)} is missing, and \`pulumi up\` writes it`);
  return { view: watch.view, doc, sealed: secret.spec as Sealed, clusterId, clusterVersion, now: Date.now() };
}
