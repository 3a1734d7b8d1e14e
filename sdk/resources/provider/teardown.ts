/** Deleting machines, also when their whole cluster has gone. */
import { driversOf, loadMachines } from "../../clouds/index.js";
import { ApiError } from "../../kubernetes/client.js";
import { withCluster, withSession } from "../../runner.js";
import { plural } from "../../runtime/status/messages.js";
import { Unreachable } from "../../runtime/ports.js";
import { ownerOf, type Session } from "../../runtime/session.js";
import { cloudSchema } from "../../spec/cloud.js";
import { messageOf, UserError } from "../../spec/errors.js";
import { assertPinned, isNamedIn, WrongCluster } from "./inputs.js";
import type { Deletable, DeletionTarget } from "./kind.js";
import { print, untilStopped } from "./process.js";

const isSaidToBeGone = (name: string) => isNamedIn("NODEPOOLS_CLUSTER_GONE", name);

export const isNamedForTeardown = (name: string) => isNamedIn("NODEPOOLS_TEARDOWN", name) || isSaidToBeGone(name);

const wantsTeardown = ({ name, teardown }: DeletionTarget) => teardown === true || isNamedForTeardown(name);

const teardownRemedy = (name: string) =>
  `set NODEPOOLS_TEARDOWN=${name} to delete its machines without a drain, if its cluster is gone for good`;

const clauseOf = (error: unknown) => messageOf(error).replace(/\.$/, "");

export function assertDeletable({ title }: Deletable, { name, deletionPolicy }: DeletionTarget) {
  if (deletionPolicy !== "PREVENT") return;
  throw new UserError(
    `${title} ${name} has deletionPolicy "PREVENT". To let it go, first set "DELETE" or "ABANDON" and run \`pulumi up\``,
  );
}

export const driverOf = ({ cloud, clusterId = "" }: DeletionTarget, pool: string) =>
  loadMachines(cloudSchema.parse(cloud), ownerOf(clusterId, pool), driversOf(cloud));

/** Lists lag, so each machine is also asked for by name. */
export async function machinesIn(target: DeletionTarget, pools: string[]) {
  const lists = pools.map(async (pool) => {
    const driver = await driverOf(target, pool);
    const found = await Promise.all((await driver.list()).map((machine) => driver.get(machine)));
    return found.flatMap((machine) => (machine ? { ...machine, delete: () => driver.delete(machine) } : []));
  });
  return (await Promise.all(lists)).flat();
}

/** For machines whose pool has lost its custom resource, and so cannot be drained. */
export async function deleteStrays(
  kind: Deletable,
  { cluster, watch }: Session,
  target: DeletionTarget,
  teardown: boolean,
) {
  const { name } = target;
  const onRecord = new Set((await cluster.pools.list()).map((pool) => pool.name));
  const lost = (await kind.poolsInCloud(target)).pools.filter((pool) => !onRecord.has(pool));
  const strays = await machinesIn(target, lost);
  if (!strays.length) return;
  assertDeletable(kind, target);
  const what = `${plural(strays.length, "machine")} whose pool has lost its custom resource`;
  if (!teardown) {
    throw new UserError(
      `${kind.title} ${name} has ${what}. Set NODEPOOLS_TEARDOWN=${name} to delete its machines without a drain`,
    );
  }
  await Promise.all(
    strays.map(async (machine) => {
      await machine.delete();
      for (const node of [...watch.view.nodes.by("providerId", machine.providerId)]) await cluster.deleteNode(node);
    }),
  );
  print(`${name}: Deleted ${what}`);
}

/** Why the cluster cannot be worked with. Undefined if it can. */
export const troubleWith = ({ title }: Deletable, target: DeletionTarget): Promise<unknown> =>
  withCluster(target, async (cluster) => {
    const { name, clusterId = "" } = target;
    assertPinned(`${title} ${name}`, clusterId, (await cluster.identify()).id, teardownRemedy(name));
  }).catch((error: unknown) => error);

/** A cluster that lives on keeps the custom resource, and a controller there would buy the machines again. */
function assertMayBeGone(what: string, name: string, trouble: unknown) {
  if (trouble instanceof Unreachable || isSaidToBeGone(name)) return;
  if (trouble instanceof ApiError) {
    throw new UserError(
      `${what} cannot be deleted: ${clauseOf(trouble)}. Mend that, ` +
        `or set NODEPOOLS_CLUSTER_GONE=${name} if its cluster is gone for good and something else has answered`,
    );
  }
  // `teardown: true` was set with the right cluster in mind, so it does not excuse a stray or broken kubeconfig.
  if (isNamedForTeardown(name)) return;
  if (trouble instanceof WrongCluster) throw trouble;
  throw new UserError(`${what} cannot be deleted: ${clauseOf(trouble)}. Mend that, or ${teardownRemedy(name)}`);
}

export async function deleteWithoutCluster(kind: Deletable, target: DeletionTarget, trouble: unknown) {
  const { name } = target;
  const what = `${kind.title} ${name}`;
  assertMayBeGone(what, name, trouble);
  const { pools, isComplete } = await kind.poolsInCloud(target);
  const machines = await machinesIn(target, pools);
  // A cluster that does not answer may be running workloads all the same.
  if (!wantsTeardown(target) && (machines.length || !isComplete)) {
    throw new UserError(`${what} cannot be drained: ${clauseOf(trouble)}. Mend that, or ${teardownRemedy(name)}`);
  }
  if (target.deletionPolicy === "ABANDON") {
    await (await driverOf(target, name)).abandon?.();
    return print(`${name}: Its cluster cannot be reached. Handed back ${plural(machines.length, "machine")}`);
  }
  await Promise.all(machines.map((machine) => machine.delete()));
  print(`${name}: Its cluster cannot be reached. Deleted ${plural(machines.length, "machine")}`);
  if (isComplete || isSaidToBeGone(name)) return;
  throw new UserError(
    `${what} may have created pools since its last update, and its driver has no \`ownersWith\` to find them. ` +
      `Delete any machine whose name starts with the class's, and then set NODEPOOLS_CLUSTER_GONE=${name}`,
  );
}

export function deleteInCluster<T>(target: DeletionTarget, work: (session: Session, teardown: boolean) => Promise<T>) {
  const { kubeconfig, context, cloud } = target;
  const runner = { kubeconfig, context, drivers: driversOf(cloud), signal: untilStopped() };
  return withSession("pulumi", runner, (session) => work(session, wantsTeardown(target)));
}
