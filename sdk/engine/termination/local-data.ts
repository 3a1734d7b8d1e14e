/** What would be destroyed with a node's machine, and that nothing brings back. */
import { idOf } from "../model/cluster-view.js";
import { matchesAny } from "../scheduling/node-filters.js";
import {
  type DrainContext,
  isExpendable,
  isProtected,
  livePodsToDrain,
  localVolumesOf,
} from "../workloads/pod-classes.js";
import { isLive, isDaemonOrStatic } from "../workloads/pods.js";
import type { DrainHold } from "../model/reasons.js";
import type { Node, Pod, Volume } from "../model/cluster.js";

function dataOf(context: DrainContext, pod: Pod): DrainHold | undefined {
  const volumes = localVolumesOf(context.view, pod).map((volume) => volume.name);
  if (volumes.length) return { kind: "localVolume", pod: idOf(pod), volumes };
  if (!pod.hostPaths || isProtected(context, pod)) return undefined;
  return { kind: "hostPath", pod: idOf(pod), paths: [...pod.hostPaths] };
}

/** Evicting the pod would destroy its data, or a pod that no controller replaces. */
export function lossOf(context: DrainContext, pod: Pod): DrainHold | undefined {
  if (isExpendable(context, pod)) return undefined;
  const isBare = !pod.owner && !isProtected(context, pod);
  return dataOf(context, pod) ?? (isBare ? { kind: "bare", pod: idOf(pod) } : undefined);
}

/** A deleted Node's labels are unknown, but whichever of them a local volume selects holds the node's name. */
const isOnNode = ({ nodeAffinity = [] }: Volume, node: Node) =>
  matchesAny(nodeAffinity, node) ||
  nodeAffinity.flat().some(({ operator, values }) => operator === "In" && values.includes(node.name));

/** The node's local volumes that no pod to be drained uses: a DaemonSet's, or a scaled-down StatefulSet's. */
export function idleVolumesOn(context: DrainContext, node: Node | undefined): DrainHold[] {
  if (!node) return [];
  const { view } = context;
  const volumes = view.volumes.by("local", "yes").filter((volume) => isOnNode(volume, node));
  return volumes.flatMap(({ name, claim }): DrainHold[] => {
    const neighbours = view.pods.by("namespace", claim.slice(0, claim.indexOf("/")));
    const users = neighbours.filter((pod) => pod.claims.some((it) => `${pod.namespace}/${it}` === claim));
    if (users.some((pod) => isExpendable(context, pod))) return [];
    const user = users.find((pod) => pod.node === node.name && isLive(pod));
    if (user) return isDaemonOrStatic(user) ? [{ kind: "localVolume", pod: idOf(user), volumes: [name] }] : [];
    // A generic ephemeral volume is named after its pod, and ends with it.
    const isEphemeral = neighbours.some((pod) => pod.node === node.name && claim.startsWith(`${idOf(pod)}-`));
    return isEphemeral && !users.length ? [] : [{ kind: "idleVolume", pod: claim }];
  });
}

/** The data that would be lost with the node's machine, whether or not its pods run. */
export const localDataOn = (context: DrainContext, node: Node | undefined): DrainHold[] => [
  ...livePodsToDrain(context, node).flatMap((pod) => (isExpendable(context, pod) ? [] : (dataOf(context, pod) ?? []))),
  ...idleVolumesOn(context, node),
];
