import { createRequire } from "node:module";
import type * as load from "./load.js";

export type { LoadedClass } from "./load.js";

/**
 * Reads the `cloud.google.com/v1` ComputeClasses of a YAML or JSON file. An omitted `whenUnsatisfiable` is
 * `DoNotScaleUp`, as on GKE. Throws if a class is invalid, or has a field that only GKE supports.
 *
 * @example
 * for (const loaded of loadComputeClasses("classes.yaml")) {
 *   new ComputeClass(loaded.name, { ...loaded, cloud, nodeLocations });
 * }
 */
export function loadComputeClasses(path: string): load.LoadedClass[] {
  // Loaded at the first call, so that a program with no manifests does not wait for yaml and the schemas.
  return (createRequire(import.meta.url)("./load.js") as typeof load).loadComputeClasses(path);
}
