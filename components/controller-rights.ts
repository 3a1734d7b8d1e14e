/** Everything that the controller may ask of the API server. docs/controller.md gives the reason for each right. */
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
  rule(GROUP, ["nodepools"], ["get", ...WATCH, ...WRITE]),
  rule(GROUP, ["computeclasses"], ["get", ...WATCH]),
  rule(GROUP, ["nodepools/status", "computeclasses/status"], ["patch"]),
  rule("", ["nodes"], [...WATCH, "patch", "delete"]),
  rule("", ["pods"], ["get", ...WATCH, "patch", "delete"]),
  rule("", ["pods/eviction"], ["create"]),
  rule("", ["events"], ["create", "list"]),
  rule("apps", ["deployments", "daemonsets", "statefulsets"], WATCH),
  rule("policy", ["poddisruptionbudgets"], WATCH),
  rule("", ["services", "persistentvolumes"], WATCH),
  rule("storage.k8s.io", ["storageclasses", "volumeattachments"], WATCH),
  rule("", ["namespaces"], ["get"], ["kube-system", NAMESPACE]),
  rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"], DEFINITIONS),
];

/** By namespace. */
export const NAMESPACE_RULES = {
  [NAMESPACE]: [rule("", ["secrets"], ["get", ...WRITE]), rule("coordination.k8s.io", ["leases"], ["get", ...WRITE])],
  // A join token's name comes from its machine's, and RBAC cannot match a prefix.
  "kube-system": [rule("", ["secrets"], ["get", ...WRITE])],
  "kube-public": [rule("", ["configmaps"], ["get"], ["cluster-info"])],
};
