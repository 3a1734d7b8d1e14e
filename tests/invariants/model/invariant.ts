import type { NodeHistory } from "./node-history.js";
import type { PoolHistory } from "./pool-history.js";
import type { Act, Applied, Outcome, PoolResource, Request, World } from "./world.js";

/** The parts of the guarantees. A breach names one, and a test waives one by that name. */
export type Rule =
  | ("ceiling" | "floor")
  | ("disruptionBudget" | "barePod" | "localData" | "protectedJob" | "shutdown" | "destination" | "availability")
  | "canary"
  | ("intent" | "leftover" | "purchases")
  | "ownership"
  | "blindness"
  | ("lease" | "deadline")
  | "secrets"
  | "cause"
  | "harm"
  | "wait";

export interface Context {
  world: World;
  history: NodeHistory;
  /** Text that must show nowhere, besides join tokens. */
  secrets: string[];
  breach(rule: Rule, what: string): void;
}

/** One guarantee. It listens for whatever concerns it. */
export type Invariant = (context: Context) => {
  /** An act on a pool's machine, or on its node or pods. */
  onAct?(act: Act, pool: PoolHistory): void;
  /** An act on what belongs to no pool. */
  onStrayAct?(act: Act): void;
  onRequest?(request: Request): void;
  onPoolChange?(pool: PoolHistory, before: PoolResource | undefined): void;
  onApplied?(applied: Applied): void;
  onText?(where: string, text: string): void;
  onOutcome?(outcome: Outcome, pool: PoolHistory): void;
  /** The test says that nothing is under way in the pool. */
  atRest?(pool: PoolHistory): void;
};
