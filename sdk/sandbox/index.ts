/** A real Kubernetes control plane and an emulated Google Cloud, on this computer's loopback interface. */
export type * from "./api.js";
export { openSandbox, sandbox } from "./handle.js";
export { startSandbox } from "./start.js";
