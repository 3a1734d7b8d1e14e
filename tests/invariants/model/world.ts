/** What the invariants see: Kubernetes' own objects, the cloud's own machines, and what runners do to both. */
import type {
  V1DeploymentSpec,
  V1Node,
  V1PersistentVolume,
  V1Pod,
  V1PodDisruptionBudget,
} from "@kubernetes/client-node";
import type { StoredSpec } from "../../../sdk/spec/stored.js";

/** One object stands for one machine throughout, also after it has gone. */
export interface Machine {
  readonly name: string;
  readonly zone: string;
  readonly pool: string;
  readonly providerId: string;
  readonly revision: string;
  readonly image?: string;
  readonly running: boolean;
  readonly exists: boolean;
  /** No runner has been told that it exists. */
  readonly unreported: boolean;
}

/** A pool's custom resource. Of its status, only the part that people read is looked into. */
export interface PoolResource {
  metadata: { name: string; uid: string; generation: number };
  spec: StoredSpec;
  status?: {
    phase: string;
    state: string;
    message: string;
    waits?: string[];
    until?: number;
    observedGeneration?: number;
    record?: { target: string };
  };
}

/** A pod's controller. That of a ReplicaSet's pod is the Deployment. */
export interface Workload {
  /** As `Deployment default/web`. */
  key: string;
  kind: string;
  spec?: Pick<V1DeploymentSpec, "replicas" | "strategy"> & { podManagementPolicy?: string };
}

export interface World {
  now(): number;
  /** How far a runner's knowledge may trail the truth, in milliseconds. */
  readonly lag: number;
  nodes(): V1Node[];
  node(name: string | undefined): V1Node | undefined;
  pods(): V1Pod[];
  podsOn(node: string): V1Pod[];
  podsOf(workload: string): V1Pod[];
  workloadOf(pod: V1Pod): Workload | undefined;
  budgetsIn(namespace: string): V1PodDisruptionBudget[];
  hasQuota(namespace: string): boolean;
  volumes(): V1PersistentVolume[];
  /** Those that exist, being created and being deleted included. */
  machines(): Machine[];
  /** The last machine that had the node's provider ID, even if it has gone. */
  machineOf(node: V1Node): Machine | undefined;
  /** Every join token there has been. */
  joinTokens(): ReadonlySet<string>;
  /** The names of the machines whose join token still works. */
  welcomeMachines(): string[];
}

/** What a runner does. The world still shows the moment before it. */
export type Act =
  | { kind: "createMachine"; machine: Pick<Machine, "name" | "zone" | "pool" | "revision" | "image"> }
  | { kind: "deleteMachine"; machine: Machine; node?: V1Node }
  | { kind: "patchNode"; node: V1Node; after: V1Node }
  | { kind: "deleteNode"; node: V1Node }
  | { kind: "evictPod" | "deletePod"; pod: V1Pod; node: V1Node };

/** A runner sends a call that buys or removes something. It takes effect a little later. */
export interface Request {
  what: string;
  pool: string;
  removes: boolean;
  holdsLease: boolean;
  /** The runner's watches are disconnected. */
  blind: boolean;
}

/** How an update or a destroy has ended. `overdue` is one that still runs after every timeout has passed. */
export interface Outcome {
  pool: string;
  command: "up" | "destroy";
  result: "succeeded" | "failed" | "overdue";
}

/** A program that has reached the cluster, and the revision that it was given. */
export interface Applied {
  program: { name: string; nodeConfig: object; version: string; networkConfig?: object; maxPodsPerNode?: number };
  revision: string;
}
