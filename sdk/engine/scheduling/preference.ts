/** The order in which a consolidation evicts pods, and the node that kube-scheduler then picks for each. */
import type { Node, Pod } from "../model/cluster.js";
import { worthOf } from "./worth.js";
import type { Packing } from "./fit.js";

/** A large pod must go while a node still has room for it. */
export const largestFirst = (a: Pod, b: Pod) =>
  worthOf(b.placement.requests) - worthOf(a.placement.requests) || (a.uid < b.uid ? -1 : 1);

/** As kube-scheduler's default `NodeResourcesFit` and `NodeResourcesBalancedAllocation` score a node together. */
function scoreOf(packing: Packing, { placement: { requests } }: Pod, node: Node): number {
  const shareOf = (name: string) => (packing.used(node, name) + (requests[name] ?? 0)) / (node.allocatable[name] || 1);
  const [cpu, memory] = [shareOf("cpu"), shareOf("memory")];
  return -(cpu + memory) - Math.abs(cpu - memory);
}

export function preferredNode(packing: Packing, pod: Pod, nodes: readonly Node[]): Node | undefined {
  const scored = nodes.map((node) => ({ node, score: scoreOf(packing, pod, node) })).sort((a, b) => b.score - a.score);
  return packing.find(
    pod,
    scored.values().map(({ node }) => node),
  );
}
