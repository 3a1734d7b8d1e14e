import type * as pulumi from "@pulumi/pulumi";
import type { ClassInput } from "../spec/compute-class.js";
import { ClusterResource, type Inputs } from "./program/cluster-resource.js";

export type ComputeClassArgs = Inputs<Omit<ClassInput, "name"> & Partial<Pick<ClassInput, "name">>>;

/** An ordered list of machines that pods can ask for. `pulumi up` serves the pods that wait now, and the controller later ones. */
export class ComputeClass extends ClusterResource {
  /** The pools that served the class at the end of the last update. */
  declare readonly pools: pulumi.Output<string[]>;
  /** Those of them that the class has created. */
  declare readonly createdPools: pulumi.Output<string[]>;
  /** The pods for which no rule gave a node then. */
  declare readonly waitingPods: pulumi.Output<number>;

  constructor(name: string, args: ComputeClassArgs, options?: pulumi.CustomResourceOptions) {
    super("ComputeClass", name, args, ["pools", "createdPools", "waitingPods"], options);
  }
}
