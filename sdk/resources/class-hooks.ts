/** The hooks of `ComputeClass`. */
import { waitingPods } from "../engine/autoscale/autoscale.js";
import { applyClass, deleteClass, serveClass, splitClass } from "../runtime/class-operations.js";
import { plural } from "../runtime/describe.js";
import { asClass, classLabelOf, classOwner } from "../runtime/stored-class.js";
import { isCurrent, type PoolDoc } from "../runtime/stored-pool.js";
import { type ClassInput, classSchema } from "../spec/compute-class.js";
import { print } from "./hook-support.js";
import { hooksOf, leftovers } from "./lifecycle.js";
import { destroy } from "./teardown.js";

const TITLE = "Compute class";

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
    const { view } = await cluster.watch(() => {});
    const waiting = waitingPods({ view, serves: (asked) => asked === input.name }).filter((pod) => pod.unschedulable);
    return waiting.length ? `It has ${plural(waiting.length, "pod")} waiting for a node` : undefined;
  },

  write: applyClass,
  work: (session, { name }) => serveClass(session, name, print),

  async destroy(input, stored) {
    const { createdPools = [] } = stored as { createdPools?: string[] };
    await destroy(TITLE, stored, createdPools, (session, teardown) =>
      deleteClass(session, input.name, stored, teardown, print),
    );
  },
});
