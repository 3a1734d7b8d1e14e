import type * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { API_VERSION, type ClassManifest, inspectText, KIND } from "../sdk/manifests/inspect.js";
import { readClassManifests } from "../sdk/manifests/load.js";
import type { Inputs } from "../sdk/resources/program/cluster-resource.js";
import { UserError } from "../sdk/spec/errors.js";
import { type GkeClassInput, gkeClassSpec } from "../sdk/spec/gke-class/index.js";
import { afterChecks, forUser, peer, requirePlain } from "./support.js";

interface Fields extends GkeClassInput {
  /** The name that pods ask for. Default: the resource's name. */
  name?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

/** The fields of the class's `spec`, or a whole manifest. */
export type GkeComputeClassArgs = Inputs<Fields> | { manifest: ClassManifest };

/** A manifest saved by `kubectl get` has these, and the API server refuses or ignores them in an apply. */
const SERVERS_OWN = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

function manifestOf(resourceName: string, args: GkeComputeClassArgs, what: string) {
  if ("manifest" in args) {
    const { manifest, ...others } = args;
    const [other] = Object.keys(others);
    if (other) throw new pulumi.RunError(`${what} is not valid:\n  ${other} cannot go with manifest: move it there`);
    requirePlain(what, { manifest, "manifest.metadata": manifest?.metadata, "manifest.spec": manifest?.spec });
    const { status: _, metadata, ...rest } = manifest;
    const kept = Object.entries(metadata).filter(([field]) => !SERVERS_OWN.includes(field));
    return { ...rest, metadata: Object.fromEntries(kept) as typeof metadata };
  }
  const { name = resourceName, labels, annotations, ...spec } = args;
  return { apiVersion: API_VERSION, kind: KIND, metadata: { name, labels, annotations }, spec };
}

function check(manifest: object, what: string) {
  const { problems, classes } = inspectText(what, JSON.stringify(manifest));
  const faults = [...problems, ...classes.flatMap(({ invalid }) => invalid)];
  const lines = faults.map(({ field, message }) => `\n  ${field || "it"} ${message}`);
  if (lines.length) throw new UserError(`${what} is not valid:${lines.join("")}`);
}

/**
 * Google's own `cloud.google.com/v1` ComputeClass, which GKE serves. It takes every field of Google's definition.
 *
 * @example new GkeComputeClass("batch", { priorities: [{ machineFamily: "n2", spot: true }, { machineFamily: "n2" }] })
 */
export class GkeComputeClass extends pulumi.ComponentResource {
  readonly object: k8s.apiextensions.CustomResource;
  /** The name that pods ask for. */
  readonly name: pulumi.Output<string>;

  /** One component for each class of a YAML or JSON file, named after the class. */
  static fromFile(path: string, options?: pulumi.ComponentResourceOptions): GkeComputeClass[] {
    const manifests = forUser(() => readClassManifests(path));
    return manifests.map((manifest) => new GkeComputeClass(manifest.metadata.name, { manifest }, options));
  }

  constructor(name: string, args: GkeComputeClassArgs, options?: pulumi.ComponentResourceOptions) {
    super("nodepools:index:GkeComputeClass", name, {}, options);
    const what = `GkeComputeClass "${name}"`;
    const manifest = manifestOf(name, args, what);
    // Written out, since our own class has another default.
    const whenUnsatisfiable = pulumi
      .output(manifest.spec.whenUnsatisfiable)
      .apply((given) => given ?? gkeClassSpec.parse({}).whenUnsatisfiable);
    this.object = new (peer("@pulumi/kubernetes").apiextensions.CustomResource)(
      name,
      { ...manifest, spec: { ...manifest.spec, whenUnsatisfiable } },
      { parent: this, dependsOn: afterChecks([manifest, (known) => check(known, what)]) },
    );
    this.name = this.object.metadata.name;
    this.registerOutputs({ name: this.name });
  }
}
