export type { NodePoolControllerArgs } from "./controller-manifests.js";
export { NodePoolController } from "./node-pool-controller.js";
