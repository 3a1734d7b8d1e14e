/** Writes the simulator's objects out as the API server would. Each is converted once, and only when it is looked at. */
import type * as k8s from "@kubernetes/client-node";
import type { Simulator } from "../../../sdk/simulator/index.js";

type View = Simulator["view"];
type ItemOf<Table extends "pods" | "nodes" | "pdbs" | "volumes"> = ReturnType<View[Table]["all"]>[number];
type Placement = ItemOf<"pods">["placement"];
type Selector = ItemOf<"pdbs">["selector"];

export function once<From extends object, To>(convert: (from: From) => To) {
  const known = new WeakMap<From, To>();
  return (from: From) => known.get(from) ?? (known.set(from, convert(from)).get(from) as To);
}

const quantities = (amounts: Placement["requests"]) =>
  Object.fromEntries(Object.entries(amounts).map(([name, amount]) => [name, `${amount}${name === "cpu" ? "m" : ""}`]));

const expressions = (selector: Selector) => selector.map((it) => ({ ...it, values: [...it.values] }));

const nodeSelector = (terms: readonly Selector[] | undefined): k8s.V1NodeSelector | undefined =>
  terms && {
    nodeSelectorTerms: terms.map((term) => ({
      matchExpressions: expressions(term.filter(({ key }) => key !== "metadata.name")),
      matchFields: expressions(term.filter(({ key }) => key === "metadata.name")),
    })),
  };

const policy = (honours: boolean) => (honours ? "Honor" : "Ignore");

const constraintsOf = once((placement: Placement) => ({
  nodeSelector: placement.nodeSelector,
  tolerations: placement.tolerations?.slice(),
  affinity: {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: nodeSelector(placement.nodeAffinity) },
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: placement.podAntiAffinity?.map((term) => ({
        topologyKey: term.topologyKey,
        labelSelector: { matchExpressions: expressions(term.selector) },
        namespaces: term.namespaces === "all" ? undefined : [...term.namespaces],
      })),
    },
  },
  topologySpreadConstraints: placement.spread?.map(({ selector, honorAffinity, honorTaints, ...same }) => ({
    ...same,
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: { matchExpressions: expressions(selector) },
    nodeAffinityPolicy: policy(honorAffinity),
    nodeTaintsPolicy: policy(honorTaints),
  })),
}));

const containerOf = once(({ requests, hostPorts }: Placement) => ({
  name: "main",
  resources: { requests: quantities(requests) },
  ports: hostPorts?.map((it) => ({ containerPort: 1, hostPort: Number(it.split("/")[1]) })),
}));

const CRASH_LOOP = [{ state: { waiting: { reason: "CrashLoopBackOff" } } }] as k8s.V1ContainerStatus[];

export const rawPod = once((pod: ItemOf<"pods">): k8s.V1Pod => {
  const { uid, namespace, name, labels, owner, placement, hostPaths = [] } = pod;
  const annotations: Record<string, string> = {};
  if (pod.released) annotations["nodepools.internal/released"] = pod.released.pool;
  if (pod.mirror) annotations["kubernetes.io/config.mirror"] = uid;
  if (pod.safeToEvict !== undefined)
    annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = `${pod.safeToEvict}`;
  return {
    metadata: {
      uid,
      namespace,
      name,
      labels,
      annotations,
      creationTimestamp: new Date(pod.createdAt),
      deletionTimestamp: pod.deletingAt === undefined ? undefined : new Date(pod.deletingAt),
      ownerReferences: owner && [{ ...owner, apiVersion: "", uid: "", controller: true }],
    },
    spec: {
      nodeName: pod.node,
      priority: pod.priority,
      preemptionPolicy: pod.neverPreempts ? "Never" : undefined,
      restartPolicy: pod.runsToCompletion ? "Never" : "Always",
      containers: [{ ...containerOf(placement), volumeMounts: hostPaths.map((it) => ({ name: it, mountPath: it })) }],
      volumes: [
        ...pod.claims.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } })),
        ...hostPaths.map((path) => ({ name: path, hostPath: { path } })),
      ],
      ...constraintsOf(placement),
    },
    status: {
      phase: pod.phase,
      conditions: [
        { type: "Ready", status: pod.ready ? "True" : "False" },
        { type: "PodScheduled", status: pod.unschedulable ? "False" : "True" },
      ],
      containerStatuses: pod.crashLooping ? CRASH_LOOP : undefined,
    },
  };
});

export const rawNode = once(({ uid, name, labels, annotations, ...node }: ItemOf<"nodes">): k8s.V1Node => ({
  metadata: { uid, name, labels, annotations },
  spec: { providerID: node.providerId, unschedulable: node.unschedulable, taints: [...node.taints] },
  status: { allocatable: quantities(node.allocatable), conditions: [{ type: "Ready", status: node.ready }] },
}));

export const rawBudget = once(({ namespace, name, ...budget }: ItemOf<"pdbs">): k8s.V1PodDisruptionBudget => ({
  metadata: { namespace, name },
  spec: {
    selector: { matchExpressions: expressions(budget.selector) },
    unhealthyPodEvictionPolicy: budget.evictsUnhealthy ? "AlwaysAllow" : undefined,
  },
  status: {
    currentHealthy: budget.healthy,
    desiredHealthy: budget.desired,
    disruptionsAllowed: budget.allowed,
    expectedPods: budget.expected,
  },
}));

export const rawVolume = once(({ name, claim, local, nodeAffinity }: ItemOf<"volumes">): k8s.V1PersistentVolume => {
  const [namespace, claimName] = claim.split("/");
  return {
    metadata: { name },
    spec: {
      claimRef: { namespace, name: claimName },
      local: local ? { path: "/mnt/data" } : undefined,
      nodeAffinity: { required: nodeSelector(nodeAffinity) },
    },
  };
});
