/** What people do to a pool: write its spec, steer it and delete it. */
import semver from "semver";
import { revisionsIn } from "../engine/record.js";
import { refusalOf } from "../engine/steering.js";
import { homeOf } from "../spec/cloud.js";
import { UserError } from "../spec/errors.js";
import { LIMITS } from "../spec/limits.js";
import { parse } from "../spec/parse.js";
import { type PoolInput, poolSchema } from "../spec/pool.js";
import { canonical } from "../spec/revision.js";
import { type Sealed, split, type StoredSpec, type Verb } from "../spec/stored.js";
import { describe } from "./describe.js";
import { drive, type DriveOptions, failureOf } from "./drive.js";
import type { Cluster, Doc } from "./ports.js";
import type { Session } from "./session.js";
import { asPool, companionOf, type PoolDoc, removePool, untilWritten } from "./stored-pool.js";

/** Kubernetes' skew policy, which is about minor versions. */
export function skewOf(version: string, controlPlane: string): string | undefined {
  const [node, server] = [semver.coerce(version), semver.coerce(controlPlane)];
  if (!node || !server) return undefined;
  const lag = node.major === server.major ? server.minor - node.minor : -1;
  if (lag >= 0 && lag <= LIMITS.versionSkew) return undefined;
  const range = `${server.major}.${server.minor - LIMITS.versionSkew} to ${server.major}.${server.minor}`;
  return `must be ${range} for a control plane at ${controlPlane} (given: "${version}")${lag < 0 ? ": upgrade the control plane first" : ""}`;
}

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

export async function applyPool(session: Session, input: PoolInput, ownership: Ownership) {
  const { cluster } = session;
  const pool = parse(poolSchema, input, `Pool ${input.name}`);
  const skew = skewOf(pool.version, session.clusterVersion);
  if (skew && asPool(session.watch.pools.get(pool.name))?.spec.version !== pool.version) {
    throw new UserError(`Pool ${pool.name}: version ${skew}`);
  }
  await cluster.install();
  await writePool(cluster, pool.name, split(input, pool), ownership);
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

export async function deletePool(
  session: Session,
  name: string,
  owner: Ownership,
  teardown: boolean,
  print: DriveOptions["print"],
) {
  if (!(await markDeleting(session.cluster, name, owner, teardown ? "teardown" : "drain"))) {
    return print(`${name}: Left as it is, since another resource has taken it over`);
  }
  const status = await drive(session, name, { print });
  if (!status) return;
  // A deletion that was refused before it began must not start by itself later.
  if (status.phase !== "Deleting") await markDeleting(session.cluster, name, owner, undefined);
  throw new UserError(failureOf(name, status));
}

/** Returns once another runner has taken the command up. With none present, it does the work itself. */
export async function steerPool(session: Session, name: string, verb: Verb, print: DriveOptions["print"]) {
  const { cluster } = session;
  const pending = await findPool(cluster, name);
  const isTaken =
    (id = 0) =>
    (status: { record: { command: number } }) =>
      status.record.command >= id;
  // The spec holds one command, so an earlier one must be taken up first.
  if (!pending.status || !isTaken(pending.spec.command?.id)(pending.status)) {
    await drive(session, name, { print, enough: isTaken(pending.spec.command?.id) });
  }
  const id = await untilWritten(async () => {
    const doc = await findPool(cluster, name);
    const refusal = doc.status && refusalOf(doc.status.record, verb);
    if (refusal) throw new UserError(`${describe(refusal)}.`);
    const command = { id: (doc.spec.command?.id ?? 0) + 1, verb };
    await cluster.pools.replaceSpec(doc, { ...doc.spec, command });
    return command.id;
  });
  const status = await drive(session, name, {
    print,
    detach: true,
    enough: (it, following) => following && isTaken(id)(it),
  });
  const { refused } = status?.record ?? {};
  if (refused?.id === id) throw new UserError(`${describe(refused.reason)}.`);
  const asked = verb === "pause" || verb === "rollback" || pending.status?.phase === "RollingBack";
  const failure = status && (status.state === "stuck" || !asked) && failureOf(name, status);
  if (failure) throw new UserError(failure);
  return status;
}
