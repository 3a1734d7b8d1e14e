import type * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { controllerManifests, type NodePoolControllerArgs } from "./controller-manifests.js";
import { peer } from "./support.js";

/**
 * Runs `nodepools run` in the cluster, which serves annotations at once and repairs pools between updates. A cluster
 * needs one, for all of its pools.
 *
 * @example new NodePoolController("controller", { image }, { providers: [kubernetes] })
 */
export class NodePoolController extends pulumi.ComponentResource {
  /** The identity to grant Google roles to, under Workload Identity. */
  readonly serviceAccount: k8s.core.v1.ServiceAccount;
  readonly deployment: k8s.apps.v1.Deployment;

  constructor(name: string, args: NodePoolControllerArgs, options?: pulumi.ComponentResourceOptions) {
    super("nodepools:index:NodePoolController", name, {}, options);
    const k8s = peer("@pulumi/kubernetes");
    const manifests = controllerManifests(args);
    const { ClusterRole, ClusterRoleBinding, Role, RoleBinding } = k8s.rbac.v1;

    // The namespace holds the pools' Secrets, and a pool may have made it. A patch creates it or joins its owners.
    const namespace = new k8s.core.v1.NamespacePatch(name, manifests.namespace, { parent: this, retainOnDelete: true });
    const child = { parent: this, dependsOn: [namespace] };
    this.serviceAccount = new k8s.core.v1.ServiceAccount(name, manifests.serviceAccount, child);
    const rights = [
      new ClusterRole(name, manifests.clusterGrant.role, child),
      new ClusterRoleBinding(name, manifests.clusterGrant.binding, child),
      ...manifests.grants.flatMap(({ role, binding }) => [
        new Role(`${name}-${role.metadata.namespace}`, role, child),
        new RoleBinding(`${name}-${role.metadata.namespace}`, binding, child),
      ]),
    ];
    // The pods need their rights to the very end, to hand their leases back.
    this.deployment = new k8s.apps.v1.Deployment(name, manifests.deployment, {
      parent: this,
      dependsOn: [this.serviceAccount, ...rights],
    });
    new k8s.policy.v1.PodDisruptionBudget(name, manifests.budget, child);
    this.registerOutputs();
  }
}
