/** The constraints that one node decides alone, whatever else runs in the cluster. */
import { Label, TaintKey } from "../../spec/names.js";
import type { Taint } from "../../spec/node-config.js";
import { labelOf, satisfies } from "./selector.js";
import type { Node, Placement, Selector, Toleration, Volume } from "../model/cluster.js";

export const CORDON: Taint = { key: TaintKey.unschedulable, value: "", effect: "NoSchedule" };

export const tolerates = (tolerations: readonly Toleration[] | undefined, taint: Taint): boolean =>
  (tolerations ?? []).some(
    ({ key, operator, value = "", effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || value === taint.value),
  );

export const toleratesNode = (node: Node, { tolerations }: Placement) =>
  node.taints.every((taint) => taint.effect === "PreferNoSchedule" || tolerates(tolerations, taint));

const fieldOf = (node: Node, key: string) => (key === "metadata.name" ? node.name : labelOf(node.labels, key));

/** Unlike an empty label selector, an empty node selector term matches nothing. */
export const matchesAny = (terms: readonly Selector[] | undefined, node: Node) =>
  !terms || terms.some((term) => term.length > 0 && term.every((it) => satisfies(it, fieldOf(node, it.key))));

export function selects(node: Node, { nodeSelector, nodeAffinity }: Placement): boolean {
  for (const key in nodeSelector) if (labelOf(node.labels, key) !== nodeSelector[key]) return false;
  return matchesAny(nodeAffinity, node);
}

/** Whether such a pod belongs on the node at all. The cordon flag and room play no part. */
export const admits = (node: Node, placement: Placement) => selects(node, placement) && toleratesNode(node, placement);

/** `home` is the node that the pod runs on now, which is all that locates local data with no node affinity. */
export function volumeMisfit(volumes: readonly Volume[], node: Node, home: string | undefined) {
  for (const { nodeAffinity, local, unfitMachineTypes } of volumes) {
    if (!matchesAny(nodeAffinity, node)) return "volume";
    if (local && !nodeAffinity && home !== undefined && home !== node.name) return "volume";
    const machineType = node.labels[Label.machineType];
    if (unfitMachineTypes?.some((start) => machineType?.startsWith(start))) return "diskType";
  }
  return undefined;
}
