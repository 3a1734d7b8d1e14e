/** What people do to a pool: apply it, steer it and delete it. */
import type { Node } from "../../engine/model/cluster.js";
import type { NodeCommand } from "../../engine/model/node-commands.js";
import { refusalOf } from "../../engine/rollout/commands.js";
import { UserError } from "../../spec/errors.js";
import { parse } from "../../spec/parse.js";
import { type PoolInput, poolSchema } from "../../spec/pool.js";
import { Annotation } from "../../spec/names.js";
import type { Cluster } from "../ports.js";
import { LONGEST_REASON, split, type Verb } from "../../spec/stored.js";
import { describe } from "../status/messages.js";
import { runUntilSettled, type DriveOptions, failureOf } from "../run/until-settled.js";
import { adopt, planAdoption } from "./adoption.js";
import { assertOwner, isHeldBy, leftToAnother, type Ownership } from "../store/ownership.js";
import { findPool, lacksSecret, markDeleting, writePool } from "./store.js";
import { assertSkew } from "../store/write-owned.js";
import type { Session } from "../session.js";
import { asPool, type PoolStatus, retryOnConflict } from "./resource.js";

const isInFlight = (status: PoolStatus | undefined) =>
  status !== undefined &&
  (status.record.launches.length > 0 || status.record.retirements.some(({ stage }) => stage === "deleting"));

export async function applyPool(session: Session, input: PoolInput, ownership: Ownership) {
  const { cluster } = session;
  const pool = parse(poolSchema, input, `Pool ${input.name}`);
  assertSkew(session, `Pool ${pool.name}`, pool.version, asPool(session.watch.pools.get(pool.name))?.spec.version);
  await cluster.install();
  const parts = split(input, pool);
  if (pool.adopt) {
    assertOwner("Pool", asPool(await cluster.pools.get(pool.name)), ownership);
    const owner = session.ownerOf(pool.name);
    const machines = await session.machines(pool.cloud, owner);
    const adoptees = await planAdoption(cluster, pool, machines);
    await adopt(cluster, owner, machines, adoptees);
    for (const { revision, template } of adoptees) parts.sealed.templates[revision] = template;
  }
  const spec = { ...parts.spec, appliedBy: await cluster.whoAmI() };
  await writePool(cluster, pool.name, { ...parts, spec }, ownership);
}

/** Hands the machines back once none is coming or going. The lease's holder does it, so that nothing else acts meanwhile. */
export async function abandonPool(session: Session, name: string, owner: Ownership, print: DriveOptions["print"]) {
  const { cluster } = session;
  const before = asPool(await cluster.pools.get(name));
  if (before && isHeldBy(before.spec, owner) && isInFlight(before.status))
    await runUntilSettled(session, name, { print, enough: (status) => !isInFlight(status) });
  const isOurs = await retryOnConflict(async () => {
    const doc = asPool(await cluster.pools.get(name));
    if (!doc || !isHeldBy(doc.spec, owner)) return !doc;
    if (isInFlight(doc.status))
      throw new UserError(
        `Pool ${name} still has machines that are coming or going. \`nodepools status ${name}\` shows them`,
      );
    // A runner records a launch before it acts, so either that write fails or this one does.
    await cluster.pools.replaceSpec(doc, { ...doc.spec, deleting: "abandon" });
    return true;
  });
  if (!isOurs) return print(leftToAnother(name));
  await runUntilSettled(session, name, { print });
  print(`${name}: Its machines have been handed back, and keep running`);
}

export async function deletePool(
  session: Session,
  name: string,
  owner: Ownership,
  teardown: boolean,
  print: DriveOptions["print"],
) {
  const doc = asPool(await session.cluster.pools.get(name));
  if (doc && isHeldBy(doc.spec, owner) && (await lacksSecret(session.cluster, doc))) {
    throw new UserError(`Pool ${name} has lost its Secret, which says where its machines are. \`pulumi up\` writes it`);
  }
  if (!(await markDeleting(session.cluster, name, owner, teardown ? "teardown" : "drain"))) {
    return print(leftToAnother(name));
  }
  const status = await runUntilSettled(session, name, { print });
  if (!status) return;
  // A deletion that was refused before it began must not start by itself later.
  if (status.phase !== "Deleting") await markDeleting(session.cluster, name, owner, undefined);
  throw new UserError(failureOf(name, status));
}

export interface Remarks {
  reason?: string;
  /** For `resume`: go on outside the maintenance windows. */
  now?: boolean;
}

async function authorOf(cluster: Cluster, reason: string | undefined) {
  if ((reason?.length ?? 0) > LONGEST_REASON)
    throw new UserError(`The reason must have at most ${LONGEST_REASON} characters`);
  return { by: await cluster.whoAmI(), reason };
}

/** A forced node is also recycled, so that it goes although no rollout wants it. */
export async function commandNodes(cluster: Cluster, nodes: Node[], verb: NodeCommand["verb"], reason?: string) {
  const command: NodeCommand = { verb, at: Math.round(cluster.now()), ...(await authorOf(cluster, reason)) };
  const annotations = {
    [Annotation.command]: JSON.stringify(command),
    ...(verb !== "hold" && { [Annotation.doNotDisrupt]: null }),
    ...(verb === "force" && { [Annotation.recycle]: "true" }),
  };
  for (const node of nodes) await cluster.patchNode(node, { annotations });
}

/** Returns once another runner has taken the command up. With none present, it does the work itself. */
export async function steerPool(
  session: Session,
  name: string,
  verb: Verb,
  print: DriveOptions["print"],
  { reason, now }: Remarks = {},
) {
  const { cluster } = session;
  const author = await authorOf(cluster, reason);
  const pending = await findPool(cluster, name);
  const isTaken =
    (id = 0) =>
    (status: { record: { command: number } }) =>
      status.record.command >= id;
  // The spec holds one command, so an earlier one must be taken up first.
  if (!pending.status || !isTaken(pending.spec.command?.id)(pending.status)) {
    await runUntilSettled(session, name, { print, enough: isTaken(pending.spec.command?.id) });
  }
  const id = await retryOnConflict(async () => {
    const doc = await findPool(cluster, name);
    const refusal = doc.status && refusalOf(doc.status.record, { verb, now });
    if (refusal) throw new UserError(`${describe(refusal)}.`);
    const command = { id: (doc.spec.command?.id ?? 0) + 1, verb, now, ...author };
    await cluster.pools.replaceSpec(doc, { ...doc.spec, command });
    return command.id;
  });
  const status = await runUntilSettled(session, name, {
    print,
    detach: true,
    enough: (it, following) => following && isTaken(id)(it),
  });
  const { refused } = status?.record ?? {};
  if (refused?.id === id) throw new UserError(`${describe(refused.reason)}.`);
  const asked = verb === "pause" || verb === "cancel" || verb === "rollback" || pending.status?.phase === "RollingBack";
  const failure = status && (status.state === "stuck" || !asked) && failureOf(name, status);
  if (failure) throw new UserError(failure);
  return status;
}
