export type { BudgetSpec } from "./budgets.js";
export type { Call, Connection, Interceptor } from "./connection.js";
export type { Behaviour, SimulatedMachine } from "./machine.js";
export type { NodeSpec } from "./nodes.js";
export type { Conduct } from "./pods.js";
export type { Settings } from "./settings.js";
export { Simulator } from "./simulator.js";
export type { WorkloadSpec } from "./workloads.js";
export type { Effect } from "./world.js";
