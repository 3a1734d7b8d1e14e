/** What people do to a compute class: write it, see it served, and delete it. */
import { poolTemplateOf } from "../../engine/autoscaler/tiers.js";
import {
  type ClassInput,
  classSchema,
  type ClassSecret,
  passedOnBy,
  type StoredClass,
} from "../../spec/compute-class.js";
import { UserError } from "../../spec/errors.js";
import { parse } from "../../spec/parse.js";
import { digest } from "../../spec/revision.js";
import { FORMAT, pack } from "../../spec/stored.js";
import { failureOf } from "../run/until-settled.js";
import { deletePool } from "../pool/operations.js";
import { isHeldBy, leftToAnother, type Ownership } from "../store/ownership.js";
import { assertSameHome, lacksSecret, putSecret, writePool } from "../pool/store.js";
import { type Cluster, readCatalogue } from "../ports.js";
import { assertSkew, writeOwned } from "../store/write-owned.js";
import type { Session } from "../session.js";
import { beyondDriver } from "./driver-limits.js";
import { asClass, classLeaseAndSecretName, classOwner, poolsIn } from "./resource.js";
import { asPools, retryOnConflict } from "../pool/resource.js";
import { printing, runManager } from "../run/manager.js";

/** The default of `whenUnsatisfiable` is not the same everywhere, so the stored spec always says it. */
export function splitClass(input: ClassInput) {
  const parsed = parse(classSchema, input, `Compute class ${input.name}`);
  const { cloud, nodeConfig, networkConfig, hooks, notify, version, whenUnsatisfiable } = parsed;
  const sealed: ClassSecret = { cloud, nodeConfig, networkConfig, hooks, notify };
  const unstored = new Set(["name", "kubeconfig", "context", "version", "teardown", ...Object.keys(sealed)]);
  const given = Object.fromEntries(Object.entries(input).filter(([field]) => !unstored.has(field)));
  const settings = { ...given, whenUnsatisfiable } as StoredClass["settings"];
  return {
    spec: { format: FORMAT, sealed: digest(sealed, 12), settings, ...(version && { version }) } as const,
    sealed,
  };
}

export async function applyClass(session: Session, input: ClassInput, ownership: Ownership) {
  const { cluster, clusterVersion } = session;
  const { name } = input;
  const { spec: wanted, sealed } = splitClass(input);
  assertSkew(session, `Compute class ${name}`, wanted.version, asClass(session.watch.classes.get(name))?.spec.version);
  const parsed = parse(classSchema, input, `Compute class ${name}`);
  const problems = await beyondDriver(parsed, async () => session.machines(parsed.cloud, session.ownerOf(name)));
  if (problems.length)
    throw new UserError(`Compute class ${name}: ${problems.map((it) => `${it.field} ${it.message}`).join("; ")}`);
  await cluster.install();
  await writeOwned({
    title: "Compute class",
    docs: cluster.classes,
    name,
    ownership,
    parse: asClass,
    // A version that was not given is fixed once, so that upgrading the control plane rolls nothing.
    specFor: (found) => ({ version: found?.spec.version ?? clusterVersion.replace(/\+.*/, ""), ...wanted }),
    async writeSecret(found) {
      const secret = await cluster.secrets.get(classLeaseAndSecretName(name));
      if (found && secret) assertSameHome(`Compute class ${name}`, secret.spec as ClassSecret, sealed);
      await putSecret(cluster, classLeaseAndSecretName(name), secret, sealed);
    },
  });
}

/** Works until the class has done what it can for now. Pods that no rule can serve are reported, and are no failure. */
export async function serveClass(session: Session, name: string, print: (line: string) => void) {
  const failures: string[] = [];
  await runManager(
    session,
    printing(session, print, (message) => failures.push(message)),
    { once: true, group: { name } },
  );
  if (session.signal.aborted) failures.push(`Stopped work on compute class ${name}. The next runner continues it`);
  const status = asClass(session.watch.classes.get(name))?.status;
  if (status?.phase === "Stuck") failures.push(`Compute class ${name} is stuck. ${status.message}`);
  else for (const note of status?.notes ?? []) print(`${name}: ${note}`);
  for (const pool of poolsIn(session.watch, name)) {
    const failure = pool.spec.origin && pool.status && failureOf(pool.name, pool.status);
    if (failure) failures.push(failure);
  }
  if (failures.length) throw new UserError(failures.join("\n"));
}

export const poolsCreatedBy = async (cluster: Cluster, name: string) =>
  asPools(await cluster.pools.list()).filter((pool) => pool.spec.owner === classOwner(name));

/** Writes again the Secrets that the class's pools have lost. No autoscaler does that for a class that is being deleted. */
export async function resealPools(session: Session, input: ClassInput) {
  const { cluster } = session;
  const { name } = input;
  const settings = parse(classSchema, input, `Compute class ${name}`);
  const { cloud, nodeConfig = {}, networkConfig } = settings;
  for (const pool of await poolsCreatedBy(cluster, name)) {
    const { origin, version } = pool.spec;
    if (!origin || !(await lacksSecret(cluster, pool))) continue;
    const machines = await session.machines(cloud, session.ownerOf(pool.name));
    const catalogue = await readCatalogue(machines, pool.spec.settings.nodeLocations);
    const kind = poolTemplateOf({ name, settings, catalogue, base: { version, nodeConfig, networkConfig } }, origin);
    if (!kind) continue;
    const parts = pack(kind.template, pool.spec.settings, passedOnBy(settings));
    await writePool(cluster, pool.name, parts, pool.spec);
  }
}

/** Deletes the pools that the class has created. Those that only carry its label stay. */
export async function deleteClass(
  session: Session,
  name: string,
  ownership: Ownership,
  teardown: boolean,
  print: (line: string) => void,
) {
  const { cluster } = session;
  const setDeleting = (deleting: true | undefined) =>
    retryOnConflict(async () => {
      const doc = asClass(await cluster.classes.get(name));
      if (doc && !isHeldBy(doc.spec, ownership)) return "foreign";
      return doc && cluster.classes.replaceSpec(doc, { ...doc.spec, deleting });
    });
  const doc = await setDeleting(true);
  if (doc === "foreign") return print(leftToAnother(name));

  const owner = classOwner(name);
  for (let pools; (pools = await poolsCreatedBy(cluster, name)).length;) {
    const results = await Promise.allSettled(
      pools.map((pool) => deletePool(session, pool.name, { owner }, teardown, print)),
    );
    const refusal = results.find((result) => result.status === "rejected");
    if (refusal) {
      await setDeleting(undefined);
      throw refusal.reason;
    }
  }
  const secret = await cluster.secrets.get(classLeaseAndSecretName(name));
  if (doc) await cluster.classes.remove(doc);
  if (secret) await cluster.secrets.remove(secret);
}
