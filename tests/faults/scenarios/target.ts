import type { Session } from "../../../sdk/runtime/session.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import type { Judge } from "../../invariants/judge.js";
import type { Durations } from "./program.js";
import type { App, Disturbance } from "./scenario.js";

export interface Runner {
  /** Stays pending for ever once the runner is killed. */
  done: Promise<unknown>;
  kill(): void;
}

/** A cluster and a cloud that a scenario can be played on, with the invariants watching. */
export interface Target {
  cloud: PoolInput["cloud"];
  durations: Durations;
  start(kind: string, work: (session: Session) => Promise<unknown>): Runner;
  /** What the runners have written so far, the renewals of their leases left out. */
  writes(): number;
  /** Lets time pass until the promise settles or `enough` holds. False if every timeout passes first. */
  wait(promise: Promise<unknown>, enough?: () => boolean): Promise<boolean>;
  /** Resolves once every pod that can run does. */
  deploy(apps: App[]): Promise<void>;
  /** In the order of their names. */
  nodes(): Promise<{ name: string; version: string }[]>;
  /** Changes a node as an operator would. */
  edit(node: string, change: { unschedulable?: boolean; annotations?: Record<string, string> }): Promise<void>;
  /** False if this target cannot bring it about. */
  disturb(what: Disturbance): Promise<boolean>;
  /** Ends every disturbance. */
  calm(): Promise<void>;
  tell(remark: (judge: Judge) => void): void;
  /** Throws if a guarantee was broken. */
  verdict(): Promise<void>;
}
