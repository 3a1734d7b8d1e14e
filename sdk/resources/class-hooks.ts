/** The hooks of `ComputeClass`. */
import pLimit from "p-limit";
import { waitingPods } from "../engine/autoscale/autoscale.js";
import { classTaint, DEFAULT_CLASS } from "../engine/autoscale/group.js";
import { tolerates } from "../engine/fit.js";
import type { Pod } from "../engine/world.js";
import { type Admission, describeGaps, withAdmission } from "../kubernetes/admission.js";
import { applyClass, deleteClass, serveClass, splitClass } from "../runtime/class-operations.js";
import { plural } from "../runtime/describe.js";
import type { Session } from "../runtime/session.js";
import { asClass, classLabelOf, classOwner } from "../runtime/stored-class.js";
import { isCurrent, type PoolDoc } from "../runtime/stored-pool.js";
import { type ClassInput, classSchema } from "../spec/compute-class.js";
import { SECOND } from "../spec/duration.js";
import { print } from "./hook-support.js";
import { hooksOf, leftovers } from "./lifecycle.js";
import { destroy } from "./teardown.js";

const TITLE = "Compute class";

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

  const { bell, dispose } = listen();
  const deadline = clock.now() + SEEN_WITHIN;
  while (!signal.aborted && clock.now() < deadline && patched.some(({ uid }) => isBarred(view.pods.get(uid))))
    await bell.until(deadline);
  dispose();
}

async function admitPods(session: Session, admission: Admission, name: string) {
  const doc = await session.cluster.classes.get(name);
  if (!doc) return;
  const gaps = await admission.install(doc.uid);
  for (const line of describeGaps(name, gaps)) print(`${name}: ${line}`);
  if (!gaps.MutatingAdmissionPolicy) await tolerateWaiting(session, admission, name);
}

export const classHooks = hooksOf<ClassInput>({
  title: TITLE,
  schema: classSchema,
  outputNames: ["pools", "createdPools", "waitingPods"],

  async outputs(cluster, name) {
    const pools = ((await cluster.pools.list()) as PoolDoc[]).filter((pool) => classLabelOf(pool) === name);
    return {
      pools: pools.map((pool) => pool.name).sort(),
      createdPools: pools.flatMap((pool) => (pool.spec.owner === classOwner(name) ? pool.name : [])).sort(),
      waitingPods: asClass(await cluster.classes.get(name))?.status?.waiting ?? 0,
    };
  },

  async drift(cluster, input, { incarnation }) {
    const doc = asClass(await cluster.classes.get(input.name));
    const left = leftovers(doc, splitClass(input).spec, incarnation);
    if (left || !doc) return left;
    if (!isCurrent(doc) || doc.status?.phase !== "Ready") return "It has work left";
    if (await withAdmission(input, (admission) => admission.isIncomplete()))
      return "An admission policy of it has gone";
    const { view } = await cluster.watch(() => {});
    const waiting = waitingPods({ view, serves: (asked) => asked === input.name }).filter((pod) => pod.unschedulable);
    return waiting.length ? `It has ${plural(waiting.length, "pod")} waiting for a node` : undefined;
  },

  write: applyClass,

  async work(session, input) {
    await withAdmission(input, (admission) => admitPods(session, admission, input.name));
    await serveClass(session, input.name, print);
  },

  async destroy(input, stored) {
    const { createdPools = [] } = stored as { createdPools?: string[] };
    await destroy(TITLE, stored, createdPools, async (session, teardown) => {
      await deleteClass(session, input.name, stored, teardown, print);
      // A class that another resource has taken over is still there, and needs them.
      if (!(await session.cluster.classes.get(input.name))) await withAdmission(input, (it) => it.remove());
    });
  },
});
