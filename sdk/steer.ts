/** The commands that steer a rollout, for programs. They need no stack lock. */
import type { Phase } from "./engine/model/pool-record.js";
import type { Verb } from "./spec/stored.js";

export interface SteerOptions {
  /** A kubeconfig's contents or path. Default: `KUBECONFIG`, or else `~/.kube/config`. */
  kubeconfig?: string;
  /** Default: the kubeconfig's current context. */
  context?: string;
  /** The driver modules that may be loaded, as pools name them. Default: those in `NODEPOOLS_DRIVERS`. */
  drivers?: readonly string[];
  /** Why, for `nodepools history`. */
  reason?: string;
  /** For `resume`: go on outside the maintenance windows. */
  now?: boolean;
  /** Gets a line for each thing that changes. */
  onProgress?: (line: string) => void;
  /** Stops this runner. The command stands, and the next runner continues. */
  signal?: AbortSignal;
}

function steering(verb: Verb) {
  return async (pool: string, options: SteerOptions = {}): Promise<{ phase?: Phase; paused?: boolean }> => {
    // A program that only declares pools should not pay for loading the engine.
    const [{ withSession }, { steerPool }] = await Promise.all([
      import("./runner.js"),
      import("./runtime/pool/operations.js"),
    ]);
    const status = await withSession("cli", options, (session) =>
      steerPool(session, pool, verb, options.onProgress ?? (() => {}), {
        reason: options.reason,
        now: verb === "resume" ? options.now : undefined,
      }),
    );
    return { phase: status?.phase, paused: status?.paused };
  };
}

/** Stops every eviction, deletion and drain timeout of the pool at once. Cordons stay. */
export const pause = steering("pause");
/** Starts nothing new, and finishes the nodes that have started. */
export const cancel = steering("cancel");
/** Continues a paused or cancelled rollout, or starts a rolled-back one again. */
export const resume = steering("resume");
/** Returns to the last healthy revision. */
export const rollback = steering("rollback");
/** Ends a blue-green soak, and deletes blue. */
export const complete = steering("complete");
