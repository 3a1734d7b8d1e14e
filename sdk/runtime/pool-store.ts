/** Writes a pool's spec and Secret, for the resource or the compute class that owns it. */
import { revisionsIn } from "../engine/record.js";
import { homeOf } from "../spec/cloud.js";
import { UserError } from "../spec/errors.js";
import { canonical } from "../spec/revision.js";
import type { Sealed, split, StoredSpec } from "../spec/stored.js";
import type { Cluster, Doc } from "./ports.js";
import { asPool, companionOf, type PoolDoc, removePool, untilWritten } from "./stored-pool.js";

export async function findPool(cluster: Cluster, name: string): Promise<PoolDoc> {
  const doc = asPool(await cluster.pools.get(name));
  if (doc) return doc;
  const names = (await cluster.pools.list()).map((it) => it.name);
  throw new UserError(
    `The cluster has no pool ${name}. ${names.length ? `It has: ${names.join(", ")}` : "It has none at all"}`,
  );
}

/** The machines are found through the project, so another would leave them behind, running and unknown. */
export function assertSameHome(what: string, before: Pick<Sealed, "cloud">, after: Pick<Sealed, "cloud">) {
  if (canonical(homeOf(before.cloud)) === canonical(homeOf(after.cloud))) return;
  throw new UserError(
    `${what} cannot move to another cloud or project. Give it another \`name\`, which makes a new one and drains this one`,
  );
}

export async function putSecret(cluster: Cluster, name: string, secret: Doc | undefined, contents: unknown) {
  if (!secret) await cluster.secrets.create(name, contents);
  else if (canonical(secret.spec) !== canonical(contents)) await cluster.secrets.replaceSpec(secret, contents);
}

async function seal(cluster: Cluster, name: string, sealed: Sealed, doc: PoolDoc | undefined) {
  const secret = await cluster.secrets.get(companionOf(name));
  const before = secret?.spec as Sealed | undefined;
  if (before && doc?.status) assertSameHome(`Pool ${name}`, before, sealed);
  // Without a record, nothing says which templates are still needed.
  const needed = doc?.status && revisionsIn(doc.status.record).add(doc.spec.revision);
  const kept = Object.entries(before?.templates ?? {}).filter(([revision]) => needed?.has(revision) ?? true);
  const next = { ...sealed, templates: { ...Object.fromEntries(kept), ...sealed.templates } };
  await putSecret(cluster, companionOf(name), secret, next);
}

export interface Ownership extends Pick<StoredSpec, "owner" | "incarnation"> {
  /** Who the owner was before a rename. */
  formerly?: string;
}

export function assertOwner(what: string, present: string | undefined, { owner, formerly }: Ownership) {
  if (present === undefined || present === owner || present === formerly) return;
  throw new UserError(
    `${what} belongs to ${present}. Choose another \`name\`, or use \`aliases\` if you have renamed that resource`,
  );
}

export async function writePool(cluster: Cluster, name: string, parts: ReturnType<typeof split>, ownership: Ownership) {
  const { owner, incarnation } = ownership;
  await untilWritten(async () => {
    const doc = asPool(await cluster.pools.get(name));
    assertOwner(`Pool ${name}`, doc?.spec.owner, ownership);
    const spec: StoredSpec = {
      ...doc?.spec,
      ...parts.spec,
      owner,
      incarnation,
      attempt: (doc?.spec.attempt ?? 0) + 1,
      deleting: undefined,
    };
    // Creating the resource settles who owns the name. After that, no spec may name a template before it is there.
    if (!doc) await cluster.pools.create(name, spec);
    await seal(cluster, name, parts.sealed, doc);
    if (doc) await cluster.pools.replaceSpec(doc, spec);
  });
}

/** Deletes nothing that has passed to another owner. */
export async function markDeleting(
  cluster: Cluster,
  name: string,
  ownership: Ownership,
  deleting: StoredSpec["deleting"],
) {
  return untilWritten(async () => {
    const doc = asPool(await cluster.pools.get(name));
    if (doc?.spec.owner !== ownership.owner || doc.spec.incarnation !== ownership.incarnation) return false;
    // No runner has ever had the means to create a machine.
    if (!doc.status && !(await cluster.secrets.get(companionOf(name)))) await removePool(cluster, doc);
    else await cluster.pools.replaceSpec(doc, { ...doc.spec, deleting, attempt: (doc.spec.attempt ?? 0) + 1 });
    return true;
  });
}
