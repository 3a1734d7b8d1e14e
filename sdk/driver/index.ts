/** For the author of a driver, which `cloud: { kind: "module" }` loads. */
export type { Driver, DriverMachines } from "../clouds/module.js";
export type { Failure, Machine } from "../engine/model/cluster.js";
export {
  type Adoptable,
  type Adoption,
  type Headroom,
  type Join,
  MachineError,
  type MachineRequest,
  type Machines,
  type Owner,
} from "../runtime/ports.js";
export type { Taint, Template } from "../spec/node-config.js";
export type { Shape } from "../spec/shape.js";
export { conformance } from "./conformance.js";
export type { Check, Rig } from "./rig.js";
