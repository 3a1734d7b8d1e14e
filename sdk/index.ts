export type { Phase } from "./engine/model/pool-record.js";
export { loadComputeClasses, type LoadedClass } from "./manifests/index.js";
export { ComputeClass, type ComputeClassArgs } from "./resources/compute-class.js";
export { NodePool, type NodePoolArgs } from "./resources/node-pool.js";
export type { Duration } from "./spec/duration.js";
export { cancel, complete, pause, resume, rollback, type SteerOptions } from "./steer.js";
