/** A scenario is plain data: a pool, what runs on it, one change, and the faults that strike meanwhile. */
import type { PoolInput } from "../../../sdk/spec/pool.js";
import type { Verb } from "../../../sdk/spec/stored.js";

export interface App {
  /** A ReplicationController stands for an operator: an owner of a kind that the product does not know. */
  kind: "Deployment" | "StatefulSet" | "ReplicationController" | "Job" | "DaemonSet" | "Pod";
  replicas: number;
  /** Each pod's request, in millicores. */
  cpu: number;
  /** The `maxUnavailable` of its PodDisruptionBudget. */
  budget?: number;
  /** The `maxUnavailable` of its own rolling update. */
  updateStep?: number;
  /** A StatefulSet's pods start one after the other. */
  ordered?: boolean;
  /** Only its leader is ever Ready. */
  standby?: boolean;
  /** It takes several times as long to start as other pods. */
  slow?: boolean;
  /** Its priority is negative. */
  filler?: boolean;
  /** It selects the hostname of one node. */
  pinned?: boolean;
  /** Required anti-affinity, or a hard spread with a `maxSkew` of 1. */
  apart?: "antiAffinity" | "hosts" | "untaintedHosts" | "zones";
  data?: "localVolume" | "hostPath";
  /** Cluster-autoscaler's annotation. */
  safeToEvict?: boolean;
  /** Once its pods run, its namespace gets a quota that they fill, or a Pod Security level that they fail. */
  admission?: "quota" | "refused";
}

export type Change =
  | { kind: "upgrade" | "relabel" | "smallerMachines" | "destroy" }
  | { kind: "badRevision"; image: "never-joins" | "breaks-pods" }
  | { kind: "shrink"; by: number; upgrade: boolean };

/** What goes wrong around the runners. A target leaves out those that it cannot bring about. */
export const DISTURBANCES = [
  "lost replies",
  "a suspension",
  "lagging lists",
  "rate limits",
  "a stockout",
  "a preemption",
  "a partition",
  "an API server outage",
] as const;
export type Disturbance = (typeof DISTURBANCES)[number];

export interface Fault {
  /** It strikes once the runners have made this many more writes. */
  after: number;
  what: "a kill" | "a controller" | "a recycle" | Verb | Disturbance;
}

export interface Scenario {
  zones: number;
  nodeCount: number;
  upgradeSettings: Pick<NonNullable<PoolInput["upgradeSettings"]>, "maxSurge" | "maxUnavailable" | "maxParallel"> & {
    /** Chooses blue-green. */
    batchNodeCount?: number;
  };
  onTimeout: "pause" | "skip" | "force";
  surgeReplicas: boolean;
  surgeSingleReplicas: boolean;
  /** Someone has cordoned a node beforehand. */
  cordoned: boolean;
  apps: App[];
  change: Change;
  faults: Fault[];
  /** For the simulator: the milliseconds that each call takes, and the seed of its disturbances' details. */
  latency: number;
  luck: number;
}

export const appName = (index: number) => `app${index}`;

/** An admission check acts on a whole namespace, so such an app has its own. */
export const namespaceOf = ({ admission }: App, name: string, suffix = "") => (admission ? name + suffix : "default");
