/** What our dynamic resources share on the program's side. */
import * as pulumi from "@pulumi/pulumi";
import type * as hooks from "./hooks.js";

/** The same data, with any part allowed to be a promise or an output. */
export type Inputs<T> = { [Field in keyof T]: InputOf<T[Field]> };
type InputOf<T> = [NonNullable<T>] extends [readonly (infer Item)[]]
  ? pulumi.Input<readonly InputOf<Item>[]> | Extract<T, undefined>
  : pulumi.Input<T> | (T extends object ? pulumi.Input<Inputs<T>> : never);

type Kind = keyof typeof hooks;

/**
 * Pulumi stores a provider's code in the state, and runs the stored copy to delete. This one holds only a name, so
 * the installed release always does the work.
 */
function stub(kind: Kind): pulumi.dynamic.ResourceProvider {
  const entry = "pulumi-nodepools/hooks";
  const load = async () => ((await import(entry)) as Record<Kind, Required<pulumi.dynamic.ResourceProvider>>)[kind];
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
const stubs: Partial<Record<Kind, pulumi.dynamic.ResourceProvider>> = {};

export const typeOf = (kind: Kind) => `pulumi-nodejs:dynamic/nodepools:${kind}`;

interface Common {
  name?: unknown;
  kubeconfig?: unknown;
  cloud: unknown;
}

export abstract class ClusterResource extends pulumi.dynamic.Resource {
  /** Its name in the cluster. */
  declare readonly name: pulumi.Output<string>;
  /** The cluster that it is pinned to: the UID of the `kube-system` namespace. */
  declare readonly clusterId: pulumi.Output<string>;

  constructor(kind: Kind, name: string, args: Common, outputs: string[], options: pulumi.CustomResourceOptions = {}) {
    const props = {
      ...Object.fromEntries(["clusterId", ...outputs].map((output) => [output, undefined])),
      ...args,
      name: args.name ?? name,
      kubeconfig: args.kubeconfig === undefined ? undefined : pulumi.secret(args.kubeconfig),
      cloud: args.cloud === undefined ? undefined : pulumi.secret(args.cloud),
      // Hooks are not told their URN.
      owner: pulumi.createUrn(name, typeOf(kind), options.parent),
    };
    super((stubs[kind] ??= stub(kind)), name, props, options, "nodepools", kind);
  }
}
