/** The providers that Pulumi stores for our dynamic resources. */
import type * as pulumi from "@pulumi/pulumi";
import type * as hooks from "../provider/hooks.js";

type Type = keyof typeof hooks;
export type Kind = Exclude<Type, `${string}Claim`>;

/**
 * Pulumi stores a provider's code in the state, and runs the stored copy to delete. This one holds only a name, so
 * the installed release always does the work.
 */
function stub(kind: Type): pulumi.dynamic.ResourceProvider {
  const entry = "pulumi-nodepools/hooks";
  const load = async () => ((await import(entry)) as Record<Type, Required<pulumi.dynamic.ResourceProvider>>)[kind];
  return {
    check: async (olds, news) => (await load()).check(olds, news),
    diff: async (id, olds, news) => (await load()).diff(id, olds, news),
    create: async (inputs) => (await load()).create(inputs),
    update: async (id, olds, news) => (await load()).update(id, olds, news),
    read: async (id, props) => (await load()).read(id, props),
    delete: async (id, props) => (await load()).delete(id, props),
  };
}

/** Pulumi serialises each provider object once. */
const stubs: Partial<Record<Type, pulumi.dynamic.ResourceProvider>> = {};

export const stubOf = (type: Type) => (stubs[type] ??= stub(type));

export const typeOf = (type: Type) => `pulumi-nodejs:dynamic/nodepools:${type}`;
