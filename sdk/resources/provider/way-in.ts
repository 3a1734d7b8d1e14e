/** What a preview says and refuses before a pool is created beside nodes that are already there, or from them. */
import { driversOf, loadMachines } from "../../clouds/index.js";
import { NO_ABANDON } from "../../runtime/pool/abandon.js";
import { describeAdoption, planAdoption } from "../../runtime/pool/adoption.js";
import { asPool, leaseAndSecretName } from "../../runtime/pool/resource.js";
import type { Cluster } from "../../runtime/ports.js";
import { ownerOf } from "../../runtime/session.js";
import { plural } from "../../runtime/status/messages.js";
import { some } from "../../runtime/status/pod-messages.js";
import { withCluster } from "../../runner.js";
import { checkDrain } from "../../simulator/drain-check.js";
import { UserError } from "../../spec/errors.js";
import { Label } from "../../spec/names.js";
import { type Pool, type PoolInput, poolSchema } from "../../spec/pool.js";
import type { PoolSecret } from "../../spec/stored.js";
import { print } from "./process.js";

async function tellOfNamesake(cluster: Cluster, { name }: Pool) {
  const { length } = (await cluster.nodes()).filter(
    ({ labels }) => labels[Label.gkeNodePool] === name && !labels[Label.pool],
  );
  if (!length) return;
  print(
    `${name}: GKE has a node pool of this name, with ${plural(length, "node")}, and this pool buys its own beside them. ` +
      `To take them over instead, set adopt: { nodeSelector: { "${Label.gkeNodePool}": "${name}" } }`,
  );
}

async function tellOfAdoption(cluster: Cluster, pool: Pool) {
  const owner = ownerOf((await cluster.identify()).id, pool.name);
  const adoptees = await planAdoption(cluster, pool, await loadMachines(pool.cloud, owner, driversOf(pool.cloud)));
  for (const line of describeAdoption(adoptees)) print(`${pool.name}: ${line}`);
  if (!adoptees.length) return;
  const { view } = await cluster.watch(() => {});
  const { findings } = checkDrain(
    view,
    adoptees.map(({ node }) => node),
    pool.drain,
  );
  for (const { subjects, problem, remedy } of findings.filter(({ severity }) => severity === "blocker"))
    print(`${pool.name}: Would block a rollout: ${some(subjects)}: ${problem} (${remedy})`);
}

/** Gives the faults of an input that only the cluster or the driver can show. */
export async function checkWayIn(input: PoolInput, isNew: boolean): Promise<string[]> {
  const pool = poolSchema.parse(input);
  const { cloud, name, adopt, deletionPolicy } = pool;
  const needsAbandon = deletionPolicy === "ABANDON" && cloud.kind === "module";
  if (needsAbandon && !(await loadMachines(cloud, ownerOf("", name), driversOf(cloud))).abandon)
    return [`deletionPolicy ${NO_ABANDON}`];
  if (!isNew) return [];
  return withCluster(pool, (cluster) => (adopt ? tellOfAdoption(cluster, pool) : tellOfNamesake(cluster, pool))).then(
    () => [],
    (error: unknown) => {
      if (error instanceof UserError && error.message.startsWith("adopt ")) return [error.message];
      throw error;
    },
  );
}

async function followsCluster(cluster: Cluster, name: string) {
  const doc = asPool(await cluster.pools.get(name));
  const sealed = (await cluster.secrets.get(leaseAndSecretName(name)))?.spec as PoolSecret | undefined;
  return !doc || !sealed || sealed.templates[doc.spec.revision]?.networkConfig?.enablePrivateNodes === "cluster";
}

/**
 * On GKE, a new pool's nodes are private if its cluster's are. Release 0.1 always made them private, and such a pool
 * must keep both that and its revision. So the default is written into the inputs of those pools that start with it.
 */
export async function withDefaults(input: PoolInput, before: PoolInput | undefined): Promise<PoolInput> {
  const { cloud, networkConfig, name } = input;
  if (cloud.kind !== "gke" || typeof networkConfig === "string" || networkConfig?.enablePrivateNodes !== undefined)
    return input;
  const follows = before
    ? before.networkConfig?.enablePrivateNodes === "cluster"
    : await withCluster(input, (cluster) => followsCluster(cluster, name)).catch(() => true);
  return follows ? { ...input, networkConfig: { ...networkConfig, enablePrivateNodes: "cluster" } } : input;
}
