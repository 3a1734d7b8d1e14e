/** List prices, and how much of them goes to room that no pod has requested. */
import { Label } from "../../spec/names.js";
import type { MachineConfig } from "../../spec/node-config.js";
import { worthOf } from "../scheduling/worth.js";
import type { Node } from "../model/cluster.js";
import { isLive } from "../workloads/pods.js";
import type { GroupPool, PoolTemplate } from "./group.js";
import type { ClusterView } from "../model/cluster-view.js";

/** Undefined where the driver knows none. */
export function listPriceOf({ catalogue, template }: PoolTemplate, changes?: Partial<MachineConfig>) {
  const { machineType, spot, guestAccelerators } = { ...template.nodeConfig, ...changes };
  const shape = catalogue.shapeOf(machineType);
  return shape && catalogue.hourlyPrice(shape, { spot, gpu: guestAccelerators?.[0] });
}

export const isSpot = (node: Node) => node.labels[Label.spot] === "true";

/** A fallback rule may have given the node another machine than its pool's template names. */
export const listPriceOfNode = (pool: GroupPool, node: Node) =>
  listPriceOf(pool, { machineType: node.labels[Label.machineType] ?? "", spot: isSpot(node) });

/** The share of the node's worth that no pod requests. */
export function idleShareOf(view: ClusterView, node: Node): number {
  const pods = view.pods.by("node", node.name).filter(isLive);
  const requested = pods.reduce((sum, pod) => sum + worthOf(pod.placement.requests), 0);
  return Math.max(0, 1 - requested / (worthOf(node.allocatable) || 1));
}
