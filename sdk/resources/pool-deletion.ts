/** Deleting a pool, also when its record or its whole cluster has gone. */
import { loadMachines } from "../clouds/index.js";
import { withCluster, withSession } from "../runner.js";
import { plural } from "../runtime/describe.js";
import { deletePool, type Ownership, writePool } from "../runtime/operations.js";
import { ownerOf } from "../runtime/session.js";
import { messageOf, UserError } from "../spec/errors.js";
import { parse } from "../spec/parse.js";
import { type PoolInput, poolSchema } from "../spec/pool.js";
import { split } from "../spec/stored.js";
import { assertPinned, print, whileEngineLives, WrongCluster } from "./hook-support.js";

/** `destroy` does not run the program, so the environment is the only way to ask for this at that moment. */
export const isNamedForTeardown = (name: string) =>
  (process.env.NODEPOOLS_TEARDOWN ?? "").split(/[\s,]+/).includes(name);

const isTeardown = ({ name, teardown }: { name: string; teardown?: boolean }) =>
  teardown === true || isNamedForTeardown(name);

export async function destroyPool(
  input: PoolInput,
  { clusterId = "", owner, incarnation }: Ownership & { clusterId?: string },
) {
  const { name, kubeconfig, context } = input;
  const pool = parse(poolSchema, input, `Pool ${name}`);
  const machines = await loadMachines(pool.cloud, ownerOf(clusterId, name));
  const remedy = `set NODEPOOLS_TEARDOWN=${name} to delete its machines without a drain, if its cluster is gone for good`;
  const trouble = await withCluster(input, async (cluster) =>
    assertPinned(`Pool ${name}`, clusterId, (await cluster.identify()).id, remedy),
  ).catch((error: unknown) => {
    // `teardown: true` was set with the right cluster in mind, so it does not excuse a stray kubeconfig.
    if (error instanceof WrongCluster && !isNamedForTeardown(name)) throw error;
    return messageOf(error);
  });

  if (trouble === undefined) {
    return withSession("pulumi", { kubeconfig, context, signal: whileEngineLives() }, async (session) => {
      if (!session.watch.pools.has(name))
        await writePool(session.cluster, name, split(input, pool), { owner, incarnation });
      await deletePool(session, name, { owner, incarnation }, isTeardown(input), print);
    });
  }
  // A cluster that does not answer may be running workloads all the same.
  const left = await machines.list();
  if (left.length && !isTeardown(input)) {
    throw new UserError(`Pool ${name} cannot be drained: ${trouble.replace(/\.$/, "")}. Mend that, or ${remedy}`);
  }
  await Promise.all(left.map((machine) => machines.delete(machine)));
  print(`${name}: Its cluster cannot be reached. Deleted ${plural(left.length, "machine")}`);
}
