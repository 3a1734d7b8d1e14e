/** What a GKE cluster must not declare while a `NodePool` adds node pools to it. */
import type { StackValidation } from "@pulumi/policy";
import type { GkeCloud } from "../sdk/spec/cloud.js";
import { headed } from "./policy.js";
import { guarded, ifKnown } from "./unknowns.js";
import { viewsOf } from "./views.js";

const inlinePools = headed({
  name: "no-inline-node-pools",
  description: "A GKE cluster with inline nodePools is replaced once it has any other node pool.",
  enforcementLevel: "mandatory",
});

const validateStack: StackValidation = ({ resources }, report) => {
  const pools = resources
    .flatMap((it) => ifKnown(() => viewsOf(it)) ?? [])
    .flatMap((view) => (view.kind === "pool" && view.engine === "nodepools" ? view : []));
  for (const { type, urn, props } of resources) {
    if (type !== "gcp:container/cluster:Cluster") continue;
    const cluster = guarded<{ name?: string; nodePools?: unknown[] }>(props);
    // A pool that does not know its cluster's name yet most likely takes it from this very cluster.
    const isInCluster = ({ props: pool }: (typeof pools)[number]) =>
      ifKnown(() => pool.cloud?.kind === "gke") &&
      (ifKnown(() => (pool.cloud as GkeCloud).cluster === cluster.name) ?? true);
    if (!ifKnown(() => cluster.nodePools?.length) || !pools.some(isInCluster)) continue;
    report(
      "nodePools lists the only node pools that the cluster may have, so the next refresh would replace the cluster: " +
        "declare each as a gcp.container.NodePool, and remove nodePools",
      urn,
    );
  }
};

export const noInlineNodePools = { ...inlinePools.policy, validateStack };
