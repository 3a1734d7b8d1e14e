/** What the hooks do for a `ComputeClass`. */
import pLimit from "p-limit";
import { driversOf, loadMachines, marketFor } from "../../clouds/index.js";
import { waitingPods } from "../../engine/autoscaler/pending.js";
import { classTaint, DEFAULT_CLASS } from "../../engine/autoscaler/group.js";
import { tolerates } from "../../engine/scheduling/fit.js";
import type { Pod } from "../../engine/model/cluster.js";
import { type Admission, describeGaps, withAdmission } from "../../kubernetes/admission.js";
import {
  applyClass,
  deleteClass,
  poolsCreatedBy,
  resealPools,
  serveClass,
  splitClass,
} from "../../runtime/class/operations.js";
import { beyondDriver } from "../../runtime/class/driver-limits.js";
import { plural } from "../../runtime/status/messages.js";
import { secretFault } from "../../runtime/pool/store.js";
import { ownerOf, type Session } from "../../runtime/session.js";
import {
  asClass,
  classLeaseAndSecretName,
  classLabelOf,
  classOwner,
  isNamedAfter,
  poolsIn,
} from "../../runtime/class/resource.js";
import { asPools, isCurrent, type PoolDoc } from "../../runtime/pool/resource.js";
import { classSnapshotOf, describeClassForecast, forecastClass } from "../../simulator/class-forecast.js";
import { type ClassInput, classSchema, type StoredClass } from "../../spec/compute-class.js";
import { SECOND } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { canonical } from "../../spec/revision.js";
import { leftovers, tampering, toRepair } from "./drift.js";
import type { DeletionTarget, ResourceKind, OwnedDocs } from "./kind.js";
import { print } from "./process.js";
import { deleteStrays, driverOf } from "./teardown.js";

type Stored = Pick<ClassInput, "nodePoolAutoCreation"> & { createdPools?: string[] };

const PATCHES_AT_ONCE = 16;
/** A watch that is further behind than this leaves the pods to the next runner. */
const SEEN_WITHIN = 10 * SECOND;

/** Pods that asked for the class before it existed would otherwise wait for ever. */
async function tolerateWaiting(
  { watch: { view }, listen, clock, signal }: Session,
  admission: Admission,
  name: string,
) {
  const isBarred = (pod?: Pod) => pod && !tolerates(pod.placement.tolerations, classTaint(name));
  const barred = waitingPods({ view, serves: (asked) => asked === name && name !== DEFAULT_CLASS }).filter(isBarred);
  const limit = pLimit(PATCHES_AT_ONCE);
  const done = await Promise.all(barred.map((pod) => limit(() => admission.tolerate(pod))));
  const patched = barred.filter((_, at) => done[at]);
  if (patched.length) print(`${name}: Added the class's toleration to ${plural(patched.length, "waiting pod")}`);

  const { wakeup, dispose } = listen();
  const deadline = clock.now() + SEEN_WITHIN;
  while (!signal.aborted && clock.now() < deadline && patched.some(({ uid }) => isBarred(view.pods.get(uid))))
    await wakeup.until(deadline);
  dispose();
}

async function admitPods(session: Session, admission: Admission, name: string) {
  const doc = await session.cluster.classes.get(name);
  if (!doc) return;
  const gaps = await admission.install(doc.uid);
  for (const line of describeGaps(name, gaps)) print(`${name}: ${line}`);
  if (!gaps.MutatingAdmissionPolicy) await tolerateWaiting(session, admission, name);
}

export const classKind: ResourceKind<ClassInput> = {
  title: "Compute class",
  docs: (cluster) => cluster.classes as OwnedDocs,
  schema: classSchema,
  outputNames: ["pools", "createdPools", "waitingPods"],

  async outputs(cluster, name) {
    const pools = asPools(await cluster.pools.list()).filter((pool) => classLabelOf(pool) === name);
    return {
      pools: pools.map((pool) => pool.name).sort(),
      createdPools: pools.flatMap((pool) => (pool.spec.owner === classOwner(name) ? pool.name : [])).sort(),
      waitingPods: asClass(await cluster.classes.get(name))?.status?.waiting ?? 0,
    };
  },

  async drift(cluster, input, { incarnation, clusterId }) {
    const doc = asClass(await cluster.classes.get(input.name));
    const left = leftovers(doc, splitClass(input).spec, incarnation);
    if (left || !doc) return left;
    const fault = await secretFault(cluster, classLeaseAndSecretName(input.name), doc.spec.sealed);
    if (fault) return toRepair(fault);
    const tampered = await tampering(cluster, await poolsCreatedBy(cluster, input.name), clusterId);
    if (tampered) return tampered;
    if (!isCurrent(doc) || doc.status?.phase !== "Ready") return "It has work left";
    if (await withAdmission(input, (admission) => admission.isIncomplete()))
      return "An admission policy of it has gone";
    const { view } = await cluster.watch(() => {});
    const waiting = waitingPods({ view, serves: (asked) => asked === input.name }).filter((pod) => pod.unschedulable);
    return waiting.length ? `It has ${plural(waiting.length, "pod")} waiting for a node` : undefined;
  },

  async beyondDriver(input) {
    const wanted = classSchema.parse(input);
    return beyondDriver(wanted, () => loadMachines(wanted.cloud, ownerOf("", input.name), driversOf(wanted.cloud)));
  },

  async preview(cluster, name, input) {
    if (name !== input.name) return { lines: ["No forecast, as a class of another name serves other pods"] };
    const snapshot = await classSnapshotOf(cluster, name, (_, ...rest) =>
      marketFor(input.cloud, ...rest, driversOf(input.cloud)),
    );
    return { lines: describeClassForecast(await forecastClass(snapshot, splitClass(input))) };
  },

  rolling({ watch }, input) {
    const before = asClass(watch.classes.get(input.name))?.spec;
    if (!before) return [];
    const machinesOf = ({ sealed, version = before.version, settings }: Partial<StoredClass>) =>
      canonical([sealed, version, settings?.nodePoolConfig?.serviceAccount]);
    const isEdited = machinesOf(before) !== machinesOf(splitClass(input).spec);
    const rolls = (pool: PoolDoc) => pool.status?.record.rollout || (isEdited && pool.spec.origin);
    return poolsIn(watch, input.name)
      .filter(rolls)
      .map((pool) => pool.name);
  },

  write: applyClass,

  async work(session, input) {
    await withAdmission(input, (admission) => admitPods(session, admission, input.name));
    await serveClass(session, input.name, print);
  },

  async restore(session, input) {
    const { cluster } = session;
    if ((await poolsCreatedBy(cluster, input.name)).length) await cluster.install();
    await resealPools(session, input);
  },

  async remove(session, target, holder, teardown) {
    await deleteClass(session, target.name, holder, teardown, print);
    // A class that another resource has taken over is still there, and needs its policies and its machines.
    if (await session.cluster.classes.get(target.name)) return;
    await withAdmission(target, (admission) => admission.remove());
    await deleteStrays(classKind, session, target, teardown);
  },

  async poolsInCloud(target) {
    const { name, clusterId = "", createdPools = [], nodePoolAutoCreation } = target as DeletionTarget & Stored;
    // A claim has neither field, so its class may have created any pool.
    if ("createdPools" in target && !nodePoolAutoCreation?.enabled) return { pools: createdPools, isComplete: true };
    const owners = await (await driverOf(target, name)).ownersWith?.(Label.computeClass, name);
    const found = (owners ?? []).filter(
      ({ pool, id }) => isNamedAfter(name, pool) && id === ownerOf(clusterId, pool).id,
    );
    return {
      pools: [...new Set([...createdPools, ...found.map(({ pool }) => pool)])],
      isComplete: owners !== undefined,
    };
  },
};
