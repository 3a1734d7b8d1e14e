/** Why the engine acts or waits. `runtime/status/messages.ts` turns these into sentences. */
import type { HookPoint } from "../../spec/hooks.js";
import type { Verb } from "../../spec/stored.js";
import type { Misfit } from "../scheduling/fit.js";
import type { Hold } from "./node-commands.js";
import type { Cause, Phase, StrategyName } from "./pool-record.js";
import type { Failure } from "./cluster.js";

/** What a pod lacks elsewhere: any node at all, one that it may use, room on one, or a place among the other pods. */
export type Shortage = "node" | "match" | "room" | "boot" | "spread" | "affinity" | "devices";

/** Why one pod is still on its node. Pods and budgets are `namespace/name`. */
export type DrainHold = { pod: string } & (
  | { kind: "evicting" | "terminating" | "job" | "waitRule" | "bare" | "successor" | "critical" | "largerFirst" }
  /** `unready` is a pod of the same workload that the budget waits for. */
  | {
      kind: "budget" | "closedBudget" | "unhealthy";
      budget: string;
      healthy: number;
      desired: number;
      unready?: string;
    }
  | { kind: "failedBudget"; budget: string; message: string }
  | { kind: "twoBudgets"; budgets: string[] }
  | { kind: "localVolume"; volumes: string[] }
  | { kind: "hostPath"; paths: string[] }
  /** No pod runs with it, so `pod` names its claim. */
  | { kind: "idleVolume" }
  | { kind: "lastReady"; workload: string }
  /** `unrecovered` is short since earlier work, and `paced` since this. */
  | { kind: "paced" | "unrecovered"; workload: string; ready: number; expected: number }
  | { kind: "ordered"; predecessor: string }
  | { kind: "nowhere"; lacks: Shortage }
  /** It could not run on a node of the new revision. */
  | { kind: "unfit"; misfit: Misfit }
  /** It selects a GKE node pool by its name, which no node of another revision has. */
  | { kind: "gkeNodePool" }
  | { kind: "refused" | "noSuccessor"; message: string }
);

/** What a new node still lacks. */
export type NotInitializedReason =
  | { kind: "machine" | "capacity" | "node" | "ready" | "stable" | "hook" }
  | { kind: "version"; found: string; wanted: string }
  | { kind: "taint" | "daemonSet"; name: string }
  | { kind: "gpus"; wanted: number };

export type Evidence =
  | { kind: "join"; machine: string; after: number; lack: NotInitializedReason }
  | { kind: "node"; node: string }
  /** `node` is empty for a pod that has none. `elsewhere` is a node that is not one of the pool's new ones. */
  | { kind: "pod"; pod: string; node: string; crashLooping: boolean; problem?: string; elsewhere?: true }
  /** Pods are missing altogether. */
  | { kind: "workload"; workload: string; ready: number; required: number; refusal?: string }
  | { kind: "check"; check: string; detail: string };

export interface Refusal {
  rule: number;
  machineType: string;
  failure: Failure;
}

interface AboutHook {
  point: HookPoint;
  index: number;
  node: string;
}

type HookFailed = AboutHook & { kind: "hookFailed"; detail: string };

/** Something that happened. */
export type PoolEvent =
  | (AboutHook & { kind: "hookPassed" })
  | HookFailed
  | { kind: "rolloutStarted"; strategy: StrategyName; total: number; version: string }
  | { kind: "phase"; phase: Phase }
  | { kind: "launching"; machine?: string; zone: string; machineType: string; spot: boolean; rule: number }
  | ({ kind: "launchRefused"; zone: string } & Refusal)
  | { kind: "admitted"; node: string }
  | { kind: "retiring"; machine: string; cause: Cause; usable: number; floor: number; drained: boolean }
  | { kind: "tearingDown"; machine: string }
  | { kind: "retired"; machine: string; cause: Cause }
  | { kind: "foreseen"; holds: DrainHold[] }
  | { kind: "spared"; machine: string }
  | { kind: "forced"; pod: string; node: string }
  | { kind: "volumesAbandoned"; node: string; volumes: string[] }
  | { kind: "batch"; number: number; size: number; blue: number }
  | { kind: "commanded"; verb: Verb }
  | { kind: "commandRefused"; verb: Verb; phase: Phase; possible: Verb[]; strategy?: StrategyName }
  | { kind: "gateFailed"; evidence: Evidence }
  | { kind: "fewerZones"; workload: string; before: readonly string[]; after: readonly string[] }
  | { kind: "checkExcused"; check: string; detail: string };

/** Something that the pool waits for. */
export type Wait =
  | Hold
  | { kind: "after"; pool: string; why: "rolling" | "rolledBack" | "missing" | "unattended"; until?: number }
  | { kind: "cycle"; pools: string[] }
  | (AboutHook & { kind: "hook"; detail?: string; deadline: number })
  | HookFailed
  | { kind: "preDrain"; node: string; annotations: string[]; deadline: number }
  | {
      kind: "joining";
      machine?: string;
      lack: NotInitializedReason;
      since: number;
      deadline?: number;
      replacedAt?: number;
    }
  | { kind: "draining"; node: string; since: number; holds: DrainHold[]; deadline: number; then: OnTimeout }
  | { kind: "drainTimedOut"; node: string; since: number; holds: DrainHold[] }
  | { kind: "blocked"; holds: DrainHold[]; deleting?: boolean; shrinking?: boolean }
  | { kind: "stopped" | "nodeless"; machine: string; holds: DrainHold[] }
  | { kind: "detaching"; node: string; volumes: string[]; until: number }
  | { kind: "registering" | "deregistering"; node: string; until: number }
  | { kind: "deleting"; machine: string }
  | { kind: "verifying"; workloads: string[]; evidence: Evidence; deadline?: number }
  | { kind: "standbys"; workloads: string[] }
  | { kind: "notBack"; evidence: Evidence }
  | { kind: "suspect"; evidence: Evidence; deadline: number }
  | { kind: "failingAtStart"; check: string; detail: string }
  | { kind: "capacity"; zone: string; missing: number; since: number; refusals: Refusal[] }
  | { kind: "headroom"; zone: string; needed: number; count: number; limit: string; strategy: StrategyName | "recycle" }
  | { kind: "breaker"; rounds: number; until: number }
  | { kind: "frozen"; zone: string; unreachable: number; of: number }
  | { kind: "floor"; zone: string; usable: number; floor: number; deadline: number }
  | { kind: "taintWithheld"; taint: string; pod: string }
  | { kind: "soaking"; what: "batch" | "pool" | "blue" | "zone"; until: number }
  | { kind: "expiring"; left: number; until: number }
  | { kind: "window"; opensAt: number }
  | { kind: "turn"; node: string; pool?: string; abandoned?: boolean }
  | { kind: "unfinished"; done: number; total: number; skipped: Reason[] }
  | { kind: "idle"; phase: Phase }
  | { kind: "failing"; action: string; message: string };

export type OnTimeout = "pause" | "skip" | "force" | "report" | "wait" | "cancel";

export type Reason = PoolEvent | Wait;
