export type { NodePoolControllerArgs } from "./controller-manifests.js";
export { NodePoolController } from "./node-pool-controller.js";
export { GceNodePool, type GceNodePoolArgs } from "./gce-node-pool.js";
export { GkeComputeClass, type GkeComputeClassArgs } from "./gke-compute-class.js";
export { GkeNodePool, type GkeNodePoolArgs } from "./gke-node-pool.js";
