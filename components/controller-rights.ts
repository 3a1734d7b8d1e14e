/** Everything that the controller may ask of the API server. */
import { CUSTOM_KINDS } from "../sdk/kubernetes/kinds.js";
import { GROUP, NAMESPACE } from "../sdk/spec/names.js";

const rule = (group: string, resources: string[], verbs: string[], resourceNames?: string[]) => ({
  apiGroups: [group],
  resources,
  verbs,
  ...(resourceNames && { resourceNames }),
});

const WATCH = ["list", "watch"];
const WRITE = ["create", "patch", "delete"];
const DEFINITIONS = Object.values(CUSTOM_KINDS).map(({ plural }) => `${plural}.${GROUP}`);

export const CLUSTER_RULES = [
  // It follows pools, finishes deleting them, and creates those of compute classes.
  rule(GROUP, ["nodepools"], ["get", ...WATCH, ...WRITE]),
  rule(GROUP, ["computeclasses"], ["get", ...WATCH]),
  // It records its progress.
  rule(GROUP, ["nodepools/status", "computeclasses/status"], ["patch"]),
  // It labels, taints, cordons and removes nodes.
  rule("", ["nodes"], [...WATCH, "patch", "delete"]),
  // A patch releases a pod so that its successor starts first. A delete takes what an eviction cannot.
  rule("", ["pods"], ["get", ...WATCH, "patch", "delete"]),
  rule("", ["pods/eviction"], ["create"]),
  // It tells what it does, and quotes why a controller cannot create a pod.
  rule("", ["events"], ["create", "list"]),
  // These say when a node is ready, and when a pod or a node may go.
  rule("apps", ["deployments", "daemonsets", "statefulsets"], WATCH),
  rule("policy", ["poddisruptionbudgets"], WATCH),
  rule("", ["services", "persistentvolumes"], WATCH),
  // It respects volumes' zones, and waits for them to detach.
  rule("storage.k8s.io", ["storageclasses", "volumeattachments"], WATCH),
  // These identify the cluster, and show that `pulumi up` has installed the definitions.
  rule("", ["namespaces"], ["get"], ["kube-system", NAMESPACE]),
  rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"], DEFINITIONS),
];

/** By namespace. */
export const NAMESPACE_RULES = {
  // Each pool's private settings, and the leases that choose its runner.
  [NAMESPACE]: [rule("", ["secrets"], ["get", ...WRITE]), rule("coordination.k8s.io", ["leases"], ["get", ...WRITE])],
  // A join token's name comes from its machine's, and RBAC cannot match a prefix.
  "kube-system": [rule("", ["secrets"], ["get", ...WRITE])],
  // The address and the certificate authority that machines join.
  "kube-public": [rule("", ["configmaps"], ["get"], ["cluster-info"])],
};
