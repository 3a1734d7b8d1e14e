/** What our dynamic resources share on the program's side. */
import * as pulumi from "@pulumi/pulumi";
import { NO_IMPORT } from "../../spec/errors.js";
import { declareClaim } from "./claim.js";
import { type Kind, stubOf, typeOf } from "./stub.js";

/** The same data, with any part allowed to be a promise or an output. */
export type Inputs<T> = { [Field in keyof T]: InputOf<T[Field]> };
type InputOf<T> = [NonNullable<T>] extends [readonly (infer Item)[]]
  ? pulumi.Input<readonly InputOf<Item>[]> | Extract<T, undefined>
  : pulumi.Input<T> | (T extends object ? pulumi.Input<Inputs<T>> : never);

interface Common {
  name?: unknown;
  kubeconfig?: unknown;
  context?: unknown;
  cloud: unknown;
  teardown?: unknown;
  deletionPolicy?: unknown;
  nodeConfig?: unknown;
}

const secretIfSet = (value: unknown) => (value === undefined ? undefined : pulumi.secret(value));

/** Marks the `url` and `headers` of every request as secret. What is beside them stays readable in a diff. */
function withSecretRequests(value: unknown): unknown {
  if (pulumi.Output.isInstance(value) || value instanceof Promise)
    return pulumi.output(value).apply(withSecretRequests);
  if (Array.isArray(value)) return value.map(withSecretRequests);
  if (!value || typeof value !== "object" || pulumi.Resource.isInstance(value)) return value;
  const isRequest = "url" in value;
  const isSecret = (field: string) => isRequest && (field === "url" || field === "headers");
  return Object.fromEntries(
    Object.entries(value).map(([field, it]) => [field, isSecret(field) ? secretIfSet(it) : withSecretRequests(it)]),
  );
}

export abstract class ClusterResource extends pulumi.dynamic.Resource {
  /** Its name in the cluster. */
  declare readonly name: pulumi.Output<string>;
  /** The cluster that it is pinned to: the UID of the `kube-system` namespace. */
  declare readonly clusterId: pulumi.Output<string>;

  constructor(kind: Kind, name: string, args: Common, outputs: string[], options: pulumi.CustomResourceOptions = {}) {
    if (options.import !== undefined) {
      throw new pulumi.RunError(`${kind} "${name}" ${NO_IMPORT}`);
    }
    const { kubeconfig, context, cloud, teardown, deletionPolicy, nodeConfig, ...settings } = args;
    const shared = {
      name: args.name ?? name,
      kubeconfig: secretIfSet(kubeconfig),
      context,
      cloud: secretIfSet(cloud),
      teardown,
      deletionPolicy,
    };
    const props = {
      ...Object.fromEntries(["clusterId", ...outputs].map((output) => [output, undefined])),
      ...(withSecretRequests(settings) as object),
      nodeConfig,
      ...shared,
      // Hooks are not told their URN.
      owner: pulumi.createUrn(name, typeOf(kind), options.parent),
      // Nor whether this is a preview. `check` takes it out of the inputs again.
      isPreview: pulumi.runtime.isDryRun() || undefined,
      claim: declareClaim(kind, name, shared, args, options),
    };
    super(stubOf(kind), name, props, options, "nodepools", kind);
  }
}
