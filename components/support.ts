import { createRequire } from "node:module";
import * as pulumi from "@pulumi/pulumi";
import { UserError } from "../sdk/spec/errors.js";

interface Peers {
  "@pulumi/gcp/compute": typeof import("@pulumi/gcp/compute/index.js");
  "@pulumi/gcp/container": typeof import("@pulumi/gcp/container/index.js");
  "@pulumi/gcp/projects": typeof import("@pulumi/gcp/projects/index.js");
  "@pulumi/gcp/serviceaccount": typeof import("@pulumi/gcp/serviceaccount/index.js");
  "@pulumi/kubernetes": typeof import("@pulumi/kubernetes");
}

const require = createRequire(import.meta.url);

/** Loaded when a component is made, so that a program needs only the packages of the components that it uses. */
export function peer<Path extends keyof Peers>(path: Path): Peers[Path] {
  try {
    require.resolve(path);
  } catch {
    const name = path.split("/", 2).join("/");
    throw new pulumi.RunError(`This component needs ${name}: run \`npm install ${name}\``);
  }
  return require(path) as Peers[Path];
}

/** Pulumi shows a `RunError` without a stack trace. */
export function forUser<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof UserError ? new pulumi.RunError(error.message) : error;
  }
}

/**
 * For `dependsOn`: holds a child back until each value has passed the check. Were the child's inputs made from the
 * checked whole, one unknown or secret field would make them all so, and a preview would show a replacement.
 */
export const afterChecks = (...checks: [value: object, check: (known: object) => unknown][]) =>
  pulumi
    .all(checks.map(([value, check]) => pulumi.output(value).apply((known) => void forUser(() => check(known)))))
    .apply((): pulumi.Resource[] => []);

/** For what a component must look into before any output is known. */
export function requirePlain(what: string, fields: Record<string, unknown>) {
  for (const [field, value] of Object.entries(fields)) {
    if (value && typeof value === "object" && !pulumi.Output.isInstance(value) && !(value instanceof Promise)) continue;
    throw new pulumi.RunError(`${what} is not valid:\n  ${field} must be a plain object, whose fields may be outputs`);
  }
}
