/** Writes a pool's spec and Secret, for the resource or the compute class that owns it. */
import { revisionsIn } from "../engine/record.js";
import { homeOf } from "../spec/cloud.js";
import { UserError } from "../spec/errors.js";
import { NAMESPACE } from "../spec/names.js";
import { canonical, digest } from "../spec/revision.js";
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

/** Whose a pool or a class is, as its custom resource says. */
export type Holder = Pick<StoredSpec, "owner" | "incarnation">;

export interface Ownership extends Holder {
  /** The owner that Pulumi's state has, which differs after a rename. Absent when the resource is being created. */
  formerly?: string;
  /** The claim that Pulumi's state has. */
  formerClaim?: string;
  /** The user has asked to take it from whoever has it. */
  takesOver?: boolean;
}

/** The owner of what has left a Pulumi state without being deleted. Any resource may take it. */
export const ABANDONED = "no resource";

/**
 * `claim` is the same for a resource and its replacement, and `id` is not. They share one field, because runners of
 * release 0.1 refuse a spec with a field that they do not know. That release wrote only the id.
 */
export const incarnationOf = (id: string, claim?: string) => (claim ? `${id}/${claim}` : id);

export function identityOf({ incarnation }: Pick<Holder, "incarnation">): { id?: string; claim?: string } {
  const [id, claim] = incarnation?.split("/") ?? [];
  return { id, claim };
}

/** An update that was killed may have written another URN or claim than the state has, but never another id. */
export function isHeldBy(spec: Holder, holder: Holder) {
  const { id } = identityOf(holder);
  return identityOf(spec).id === id && (id !== undefined || spec.owner === holder.owner);
}

export function assertOwner(title: string, doc: Doc<Holder, { phase: string }> | undefined, ownership: Ownership) {
  if (!doc || doc.spec.owner === ABANDONED || ownership.takesOver || isHeldBy(doc.spec, ownership)) return;
  const { claim } = identityOf(doc.spec);
  if (claim && [identityOf(ownership).claim, ownership.formerClaim].includes(claim)) return;

  const belongs = `${title} ${doc.name} belongs to ${doc.spec.owner}`;
  const takeOver = `set NODEPOOLS_TAKE_OVER=${doc.name} to take it, with its machines`;
  if (doc.spec.owner !== ownership.owner && doc.spec.owner !== ownership.formerly) {
    throw new UserError(
      `${belongs}. Choose another \`name\`, use \`aliases\` if you have renamed that resource, or ${takeOver}`,
    );
  }
  // With no claim to tell by, the URN is enough for a resource that is in the state, or whose creation was cut short.
  const isHalfMade = !doc.status || doc.status.phase === "Creating";
  if (!claim && (ownership.formerly !== undefined || isHalfMade)) return;
  throw new UserError(
    `${belongs} of another Pulumi state, such as one in another backend. Choose another \`name\`, or ${takeOver}. ` +
      "If it is in this state and you asked to replace it, run `pulumi up` without `--replace` first",
  );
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
  secretFault<Partial<Sealed>>(cluster, companionOf(name), spec.sealed, (contents) => ({
    ...contents,
    templates: { [spec.revision]: contents.templates?.[spec.revision] },
  }));

/** Whether a deletion would wait for a Secret that nobody writes. One that has emptied the pool removes it itself. */
export async function lacksSecret(cluster: Cluster, { name, spec, status }: PoolDoc) {
  if (!status || (spec.deleting && status.phase === "Deleting" && !status.done)) return false;
  const sealed = (await cluster.secrets.get(companionOf(name)))?.spec as Partial<Sealed> | undefined;
  return !sealed?.templates?.[spec.revision];
}

export async function writePool(cluster: Cluster, name: string, parts: ReturnType<typeof split>, ownership: Ownership) {
  const { owner, incarnation } = ownership;
  await untilWritten(async () => {
    const doc = asPool(await cluster.pools.get(name));
    assertOwner("Pool", doc, ownership);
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
    if (!doc || !isHeldBy(doc.spec, ownership)) return false;
    // No runner has ever had the means to create a machine.
    if (!doc.status && !(await cluster.secrets.get(companionOf(name)))) await removePool(cluster, doc);
    else await cluster.pools.replaceSpec(doc, { ...doc.spec, deleting, attempt: (doc.spec.attempt ?? 0) + 1 });
    return true;
  });
}
