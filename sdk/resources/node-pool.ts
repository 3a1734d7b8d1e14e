import * as pulumi from "@pulumi/pulumi";
import type { Phase } from "../engine/model/pool-record.js";
import type { PoolInput } from "../spec/pool.js";
import { ClusterResource, type Inputs } from "./program/cluster-resource.js";
import { orderOf } from "./program/order.js";

export type NodePoolArgs = Inputs<Omit<PoolInput, "name" | "dependsOnPools"> & Partial<Pick<PoolInput, "name">>>;

/** A group of like machines that serve as Kubernetes nodes. A change to the machines is rolled out by `pulumi up`. */
export class NodePool extends ClusterResource {
  /** `Ready`, unless `pulumi up` has returned in the middle of a rollout. */
  declare readonly phase: pulumi.Output<Phase>;
  /** The revision that new machines get. Nodes carry theirs in the label `nodepools.internal/revision`. */
  declare readonly revision: pulumi.Output<string>;
  /** The names of the pool's nodes. */
  declare readonly nodes: pulumi.Output<string[]>;
  /** How many of them have that revision. */
  declare readonly updatedNodes: pulumi.Output<number>;
  /** When the current long wait ends, as an ISO time, if `pulumi up` has returned during one. */
  declare readonly waitingUntil: pulumi.Output<string | undefined>;

  constructor(name: string, args: NodePoolArgs, options?: pulumi.CustomResourceOptions) {
    const order = orderOf(args.name ?? name, args.after, options);
    const inputs = { ...args, dependsOnPools: order.dependsOnPools };
    super("NodePool", name, inputs, ["phase", "revision", "nodes", "updatedNodes", "waitingUntil"], order.options);
    order.declare(this);
    this.warnOfSecretMarks(args);
  }

  /** Whoever may read nodes can read these, and no encryption of ours changes that. */
  private warnOfSecretMarks({ nodeConfig }: NodePoolArgs) {
    for (const field of ["labels", "taints"] as const) {
      // An output's fields are all as secret as any one of them, so only a plain object tells.
      const marks = pulumi.Output.isInstance(nodeConfig) ? undefined : (nodeConfig as Record<string, unknown>)?.[field];
      const message = `nodeConfig.${field} holds a secret, but shows in the clear on the nodes and in the custom resource`;
      void pulumi.isSecret(pulumi.output(marks)).then(
        (secret) => (secret ? pulumi.log.warn(message, this) : undefined),
        () => {}, // Pulumi itself reports an input that has failed.
      );
    }
  }
}
