/** Deleting machines, also when their whole cluster has gone. */
import { driversOf, loadMachines } from "../clouds/index.js";
import type { Source } from "../kubernetes/index.js";
import { withCluster, withSession } from "../runner.js";
import { plural } from "../runtime/describe.js";
import { ownerOf, type Session } from "../runtime/session.js";
import { cloudSchema } from "../spec/cloud.js";
import { messageOf, UserError } from "../spec/errors.js";
import { assertPinned, print, whileEngineLives, WrongCluster } from "./hook-support.js";

/** `destroy` does not run the program, so the environment is the only way to ask for this at that moment. */
export const isNamedForTeardown = (name: string) =>
  (process.env.NODEPOOLS_TEARDOWN ?? "").split(/[\s,]+/).includes(name);

interface Doomed extends Source {
  name: string;
  cloud: unknown;
  teardown?: boolean;
  clusterId?: string;
}

/** `inCluster` does the work while the cluster answers. Otherwise, `pools` are looked for in the cloud. */
export async function destroy(
  title: string,
  doomed: Doomed,
  pools: string[],
  inCluster: (session: Session, teardown: boolean) => Promise<void>,
) {
  const { name, kubeconfig, context, clusterId = "" } = doomed;
  const cloud = cloudSchema.parse(doomed.cloud);
  const modules = driversOf(cloud);
  const teardown = doomed.teardown === true || isNamedForTeardown(name);
  const remedy = `set NODEPOOLS_TEARDOWN=${name} to delete its machines without a drain, if its cluster is gone for good`;
  const trouble = await withCluster(doomed, async (cluster) =>
    assertPinned(`${title} ${name}`, clusterId, (await cluster.identify()).id, remedy),
  ).catch((error: unknown) => {
    // `teardown: true` was set with the right cluster in mind, so it does not excuse a stray kubeconfig.
    if (error instanceof WrongCluster && !isNamedForTeardown(name)) throw error;
    return messageOf(error);
  });
  if (trouble === undefined) {
    return withSession("pulumi", { kubeconfig, context, drivers: modules, signal: whileEngineLives() }, (session) =>
      inCluster(session, teardown),
    );
  }

  const drivers = await Promise.all(pools.map((pool) => loadMachines(cloud, ownerOf(clusterId, pool), modules)));
  const lists = await Promise.all(
    drivers.map(async (driver) => (await driver.list()).map((machine) => () => driver.delete(machine))),
  );
  const deletions = lists.flat();
  // A cluster that does not answer may be running workloads all the same. A class may have more pools than we know of.
  if (!teardown && (deletions.length || title !== "Pool")) {
    throw new UserError(`${title} ${name} cannot be drained: ${trouble.replace(/\.$/, "")}. Mend that, or ${remedy}`);
  }
  await Promise.all(deletions.map((remove) => remove()));
  print(`${name}: Its cluster cannot be reached. Deleted ${plural(deletions.length, "machine")}`);
  if (title !== "Pool")
    print(
      `${name}: A pool that the class created after its last update is not known here. Look for machines whose label nodepools-pool starts with its name`,
    );
}
