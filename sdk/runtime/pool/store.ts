/** Writes a pool's spec and Secret, for the resource or the compute class that owns it. */
import { revisionsIn } from "../../engine/model/pool-record.js";
import { homeOf } from "../../spec/cloud.js";
import { UserError } from "../../spec/errors.js";
import { NAMESPACE } from "../../spec/names.js";
import { digest, isSameData } from "../../spec/revision.js";
import type { PoolSecret, split, StoredSpec } from "../../spec/stored.js";
import { writeOwned } from "../store/write-owned.js";
import { isHeldBy, type Ownership } from "../store/ownership.js";
import type { Cluster, Doc } from "../ports.js";
import { asPool, leaseAndSecretName, type PoolDoc, removePool, retryOnConflict } from "./resource.js";

export async function findPool(cluster: Cluster, name: string): Promise<PoolDoc> {
  const doc = asPool(await cluster.pools.get(name));
  if (doc) return doc;
  const names = (await cluster.pools.list()).map((it) => it.name);
  throw new UserError(
    `The cluster has no pool ${name}. ${names.length ? `It has: ${names.join(", ")}` : "It has none at all"}`,
  );
}

/** The machines are found through the project, so another would leave them behind, running and unknown. */
export function assertSameHome(what: string, before: Pick<PoolSecret, "cloud">, after: Pick<PoolSecret, "cloud">) {
  if (isSameData(homeOf(before.cloud), homeOf(after.cloud))) return;
  throw new UserError(
    `${what} cannot move to another cloud or project. Give it another \`name\`, which makes a new one and drains this one`,
  );
}

export async function putSecret(cluster: Cluster, name: string, secret: Doc | undefined, contents: unknown) {
  if (!secret) await cluster.secrets.create(name, contents);
  else if (!isSameData(secret.spec, contents)) await cluster.secrets.replaceSpec(secret, contents);
}

async function seal(cluster: Cluster, name: string, sealed: PoolSecret, doc: PoolDoc | undefined) {
  const secret = await cluster.secrets.get(leaseAndSecretName(name));
  const before = secret?.spec as PoolSecret | undefined;
  if (before && doc?.status) assertSameHome(`Pool ${name}`, before, sealed);
  // Without a record, nothing says which templates are still needed.
  const needed = doc?.status && revisionsIn(doc.status.record).add(doc.spec.revision);
  const kept = Object.entries(before?.templates ?? {}).filter(([revision]) => needed?.has(revision) ?? true);
  const next = { ...sealed, templates: { ...Object.fromEntries(kept), ...sealed.templates } };
  await putSecret(cluster, leaseAndSecretName(name), secret, next);
}

/** Why runners cannot work from this Secret, if they cannot. `written` picks what its digest was taken of. */
export async function secretFault<Contents>(
  cluster: Cluster,
  name: string,
  sealed: string,
  written: (contents: Contents) => unknown = (contents) => contents,
) {
  const secret = await cluster.secrets.get(name);
  if (secret && digest(written(secret.spec as Contents), 12) === sealed) return undefined;
  return `Secret ${NAMESPACE}/${name} ${secret ? "does not hold the current settings" : "is missing"}`;
}

export const poolSecretFault = (cluster: Cluster, { name, spec }: PoolDoc) =>
  secretFault<Partial<PoolSecret>>(cluster, leaseAndSecretName(name), spec.sealed, (contents) => ({
    ...contents,
    templates: { [spec.revision]: contents.templates?.[spec.revision] },
  }));

/** Whether a deletion would wait for a Secret that nobody writes. One that has emptied the pool removes it itself. */
export async function lacksSecret(cluster: Cluster, { name, spec, status }: PoolDoc) {
  if (!status || spec.deleting === "abandon" || (spec.deleting && status.phase === "Deleting" && !status.done))
    return false;
  const sealed = (await cluster.secrets.get(leaseAndSecretName(name)))?.spec as Partial<PoolSecret> | undefined;
  return !sealed?.templates?.[spec.revision];
}

export const writePool = (cluster: Cluster, name: string, parts: ReturnType<typeof split>, ownership: Ownership) =>
  writeOwned<PoolDoc>({
    title: "Pool",
    docs: cluster.pools,
    name,
    ownership,
    parse: asPool,
    specFor(found) {
      // Some of its machines may be gone from its list already, and it would buy others in their place.
      if (found?.spec.deleting === "abandon")
        throw new UserError(`Pool ${name} is being abandoned. Finish that first, with \`nodepools run --once\``);
      return { ...found?.spec, ...parts.spec, deleting: undefined };
    },
    writeSecret: (found) => seal(cluster, name, parts.sealed, found),
  });

/** Deletes nothing that has passed to another owner. */
export async function markDeleting(
  cluster: Cluster,
  name: string,
  ownership: Ownership,
  deleting: StoredSpec["deleting"],
) {
  return retryOnConflict(async () => {
    const doc = asPool(await cluster.pools.get(name));
    if (!doc || !isHeldBy(doc.spec, ownership)) return false;
    if (doc.spec.deleting === "abandon") return true;
    // No runner has ever had the means to create a machine.
    if (!doc.status && !(await cluster.secrets.get(leaseAndSecretName(name)))) await removePool(cluster, doc);
    else await cluster.pools.replaceSpec(doc, { ...doc.spec, deleting, attempt: (doc.spec.attempt ?? 0) + 1 });
    return true;
  });
}
