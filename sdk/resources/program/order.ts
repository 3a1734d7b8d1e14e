/** Turns `dependsOn` between pools into an order that every runner keeps, and refuses a cycle. */
import * as pulumi from "@pulumi/pulumi";
import { cycleThrough } from "../../spec/order.js";
import { ancestorsOf } from "./lineage.js";

interface Declared {
  resource: pulumi.Resource;
  name: unknown;
  parents: pulumi.Resource[];
  /** As far as they are plain values. */
  predecessors: string[];
}

/** By deployment, as the Automation API runs many programs in one process. */
const programs = new WeakMap<object, Declared[]>();
const declared = () => programs.getOrInsertComputed(pulumi.runtime.getStackResource() ?? programs, () => []);

const plainNames = (names: unknown) => (Array.isArray(names) ? names.filter((it) => typeof it === "string") : []);

/** `name` is the pool's in the cluster. Call `declare` once the resource exists. */
export function orderOf(name: unknown, after: unknown, options: pulumi.CustomResourceOptions = {}) {
  const earlier = [...declared()];
  const ancestors = ancestorsOf(options);
  const parents = ancestors.map(({ resource }) => resource);
  const given = [options, ...ancestors.map((it) => it.options)].flatMap(({ dependsOn }) => dependsOn ?? []);
  const poolsIn = (resources: unknown[]) =>
    earlier.filter(
      (it) =>
        it.name !== name &&
        [it.resource, ...it.parents].some((one) => resources.includes(one) && !parents.includes(one)),
    );

  const predecessors = [...plainNames(after), ...plainNames(poolsIn(given).map((it) => it.name))];
  const predecessorsOf = (pool: string) =>
    pool === name ? predecessors : earlier.flatMap((it) => (it.name === pool ? it.predecessors : []));
  const cycle = typeof name === "string" ? cycleThrough(name, predecessorsOf) : undefined;
  if (cycle)
    throw new pulumi.RunError(`after makes these pools wait for each other: ${cycle.join(", ")}. Remove one of them`);

  // Pulumi then writes those pools first.
  const named = earlier.flatMap((it) => (plainNames(after).includes(it.name as string) ? it.resource : []));
  return {
    dependsOnPools: given.length
      ? pulumi.output(given).apply((resources) => {
          const names = poolsIn(resources.flat()).map((it) => it.name);
          return names.length ? names : undefined;
        })
      : undefined,
    options: named.length ? pulumi.mergeOptions(options, { dependsOn: named }) : options,
    declare: (resource: pulumi.Resource) => void declared().push({ resource, name, parents, predecessors }),
  };
}
