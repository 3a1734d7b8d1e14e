/** The judgements that the engine makes about a single pod. */
import type { ClusterView } from "../model/cluster-view.js";
import { memoized } from "../model/memo.js";
import type { Node, Pod } from "../model/cluster.js";

export const isFinished = ({ phase }: Pod) => phase === "Succeeded" || phase === "Failed";

export const isTerminating = (pod: Pod) => pod.deletingAt !== undefined;

/** It is part of its node, and goes with it. */
export const isDaemonOrStatic = (pod: Pod) => pod.mirror || pod.owner?.kind === "DaemonSet";

export const isLive = (pod: Pod) => !isFinished(pod) && !isTerminating(pod);

export const isServing = (pod: Pod) => pod.ready && isLive(pod);

export const isStarting = (pod: Pod) => !pod.ready && isLive(pod);

/** It runs, and nothing is known to be wrong with it, although it is not ready. */
export const isStandby = (pod: Pod) =>
  isStarting(pod) && pod.phase === "Running" && !pod.crashLooping && pod.problem === undefined;

/** A StatefulSet names each pod after itself and the pod's ordinal. */
export const ordinalOf = (podName: string) => Number(podName.slice(podName.lastIndexOf("-") + 1));

const workloadPodsAmong = memoized((pods: readonly Pod[]): readonly Pod[] =>
  pods.filter((pod) => !isDaemonOrStatic(pod) && !isFinished(pod)),
);

/** The node's unfinished pods, but for those of DaemonSets and static ones. */
export const workloadPodsOn = (view: ClusterView, node: Node | undefined) =>
  node ? workloadPodsAmong(view.pods.by("node", node.name)) : [];
