/** What the engine can ask a runner to do. Each may be repeated without harm. */
import type { HookPoint } from "../../spec/hooks.js";
import type { Taint, Template } from "../../spec/node-config.js";
import type { Shape } from "../../spec/shape.js";
import type { EvictionReply, Failure, Labels, Machine, Node, NodePatch, Pod, PodRefusal } from "./cluster.js";

export type CheckName = "http" | "prometheus";

/** The machine to create. The runner adds the means of joining. */
export interface MachineOrder {
  /** `POOL-XXXXXX-YYYY`: the pool's name, the start of the owner's id, and four letters or digits. */
  name: string;
  /** A UUID that stays the same until the outcome is known. */
  requestId: string;
  zone: string;
  revision: string;
  template: Template;
  /** For the node to register with. */
  labels: Labels;
  taints: readonly Taint[];
}

export interface HookCall {
  point: HookPoint;
  index: number;
  /** The same for every repeat of one try. */
  id: string;
  node: string;
  zone: string;
  cause: string;
}

export interface HookAnswer {
  state: "passed" | "pending" | "failed";
  /** It names no URL and no header. */
  detail: string;
}

export type Action =
  | ({ kind: "createMachine"; tokenLife: number } & MachineOrder)
  | { kind: "findMachine"; name: string; zone: string }
  | { kind: "deleteMachine"; machine: Machine }
  | { kind: "revokeToken"; machine: string }
  | { kind: "listShapes"; zone: string }
  | { kind: "measureHeadroom"; zone: string; template: Template }
  | { kind: "patchNode"; node: Node; patch: NodePatch }
  | { kind: "listPods"; node: string }
  /** `pdb` is the one that the eviction spends, as it stood. With `despitePdb`, it is expected to be refused. */
  | {
      kind: "evict";
      pod: Pod;
      gracePeriod?: number;
      despitePdb?: boolean;
      pdb?: { id: string; resourceVersion: string };
    }
  | { kind: "deletePod"; pod: Pod; gracePeriod: number }
  | { kind: "deleteNode"; node: Node }
  /** Takes the pod from its ReplicaSet, which then starts a successor. `returnPod` gives it back. */
  | { kind: "releasePod"; pod: Pod }
  | { kind: "returnPod"; pod: Pod }
  | { kind: "findRefusal"; owner: { kind: string; namespace: string; name: string } }
  | { kind: "probe"; check: CheckName }
  | ({ kind: "callHook" } & HookCall)
  /** Reads past the watch, which then shows the other pools as they are now. */
  | { kind: "listPools" }
  | { kind: "findRunner"; pool: string };

interface Results {
  createMachine: Machine;
  findMachine: Machine | undefined;
  listShapes: Shape[];
  measureHeadroom: { count: number; limit: string } | undefined;
  evict: EvictionReply;
  probe: { passed: boolean; detail: string };
  callHook: HookAnswer;
  findRefusal: PodRefusal | undefined;
  /** Whether a runner holds that pool's lease. */
  findRunner: boolean;
}

export type ResultOf<Kind extends Action["kind"]> = Kind extends keyof Results ? Results[Kind] : unknown;

/** How an action stands. A runner keeps it in memory for as long as the engine keeps asking about it. */
export type Outcome<Result = unknown> = { action: Action; tries: number } &
  /** `before` is the result of the run that this one repeats. */
  (
    | { state: "running"; before?: Result }
    | { state: "done"; at: number; result: Result }
    | { state: "failed"; at: number; message: string; failure?: Failure }
  );
