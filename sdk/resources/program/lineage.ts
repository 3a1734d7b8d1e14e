/** The options that a resource inherits. Pulumi's engine passes them down, and its SDK does not show a parent's. */
import * as pulumi from "@pulumi/pulumi";

export interface Ancestor {
  resource: pulumi.Resource;
  type?: string;
  options: pulumi.ResourceOptions;
}

const seen = new WeakMap<pulumi.Resource, Ancestor>();

// A component is constructed before the pools in it, so the first pool's constructor would be too late for this.
if (pulumi.runtime.getStackResource()) {
  pulumi.runtime.registerStackTransformation(({ resource, type, opts }) => noteOptions(resource, type, opts));
}

/** Our own components call this too, as an inline program of the Automation API loads the package before it has a stack. */
export function noteOptions(resource: pulumi.Resource, type: string, options: pulumi.ResourceOptions = {}): undefined {
  seen.set(resource, { resource, type, options });
}

/** The parent first. */
export function ancestorsOf({ parent }: pulumi.ResourceOptions): Ancestor[] {
  if (!parent) return [];
  const ancestor = seen.get(parent) ?? { resource: parent, options: {} };
  return [ancestor, ...ancestorsOf(ancestor.options)];
}
