/** What a test or a rehearsal can see of a sandbox, and do to it. */
import type { Duration } from "../spec/duration.js";

export interface Timings {
  /** From a machine's creation until its node registers. Default: `2s`. */
  boot?: Duration;
  /** From a pod's arrival on a node until it is ready. Default: `1s`. */
  podStart?: Duration;
  /** From a pod's deletion until it is gone, unless its grace period is shorter. Default: `500ms`. */
  podStop?: Duration;
  /** How long the cloud takes to create or to delete a machine. Default: `50ms`. */
  operation?: Duration;
}

export interface SandboxOptions extends Timings {
  /** Where the sandbox keeps its files. Default: `$NODEPOOLS_SANDBOX`, or else `./.sandbox`. */
  dir?: string;
}

/** The inputs that point a `NodePool` or a `ComputeClass` at a sandbox. */
export interface SandboxInputs {
  /** The contents of the file, not its path. */
  kubeconfig: string;
  cloud: { kind: "gce"; project: string; endpoint: string; accessToken: string };
}

/** The same cluster and machines, reached as a GKE cluster. */
export interface GkeSandboxInputs extends Omit<SandboxInputs, "cloud"> {
  cloud: Omit<SandboxInputs["cloud"], "kind"> & { kind: "gke"; location: string; cluster: string };
}

export interface SandboxMachine {
  id: string;
  name: string;
  zone: string;
  machineType: string;
  spot: boolean;
  flexStart: boolean;
  image?: string;
  /** The reservation that it occupies. */
  reservation?: string;
  /** Its cloud labels, not its node's. */
  labels: Record<string, string>;
  /** `PENDING` is queued for capacity. `TERMINATED` is stopped but not deleted. */
  status: "PENDING" | "PROVISIONING" | "RUNNING" | "STOPPING" | "TERMINATED";
  /** Why its node has not registered, once it has tried. */
  joinError?: string;
  /** In milliseconds since the epoch. */
  createdAt: number;
}

/** A machine came to exist, or ceased to. */
export interface MachineEvent {
  type: "created" | "deleted";
  /** In milliseconds since the epoch. */
  at: number;
  /** Every write to the cluster that came before it has at most this version. Absent if the API server was down. */
  resourceVersion?: number;
  id: string;
  name: string;
  zone: string;
}

/** Compute Engine refuses a create in the HTTP reply, or accepts it and then fails the operation. */
export type ErrorChannel = "operation" | "http";

export interface Reservation {
  name: string;
  zone: string;
  machineType: string;
  count: number;
  /** Only machines that name it may use it. Default: true. */
  specific?: boolean;
  /** The project that shares it. Default: the sandbox's own. */
  project?: string;
  /** How a create learns that it is full. Default: `operation`. */
  channel?: ErrorChannel;
}

export interface ForeignPool {
  /** Default: `us-central1-a`. */
  zone?: string;
  /** Default: `n2-standard-4`. */
  machineType?: string;
  /** Default: the control plane's. */
  version?: string;
}

export interface Controls {
  /** The machines that exist, oldest first, including those being created or deleted. */
  machines(): Promise<SandboxMachine[]>;
  /** Every creation and deletion in order, so that a running sum gives the number of machines at any moment. */
  history(): Promise<MachineEvent[]>;
  /**
   * Leaves `count` more machines of a family to be had; `null` lifts the limit. Spot has a stock of its own. Without
   * a zone, all zones share the count. Deleting a machine that was taken from this stock puts it back.
   */
  stock(
    family: string,
    count: number | null,
    options?: { spot?: boolean; zone?: string; channel?: ErrorChannel },
  ): Promise<void>;
  /** Limits a metric such as `N2_CPUS` or `INSTANCES` in one region, or in each; `null` lifts the limit. */
  quota(metric: string, limit: number | null, options?: { region?: string; channel?: ErrorChannel }): Promise<void>;
  /** Creates a reservation, or resizes it. */
  reserve(reservation: Reservation): Promise<void>;
  /** Creates a global instance template from the properties of Compute Engine's API. */
  instanceTemplate(name: string, properties: Record<string, unknown>): Promise<void>;
  /** Makes a GKE node pool that no pool of ours owns, with auto-repair on, and resolves once its nodes are Ready. */
  foreignPool(name: string, count: number, options?: ForeignPool): Promise<Required<ForeignPool>>;
  /** Limits the calls to Compute Engine in each minute of the clock; `null` lifts the limit. */
  callQuota(limit: number | null): Promise<void>;
  /** The next `count` such calls take effect, and their connections drop with no reply. Default: `instances.insert`. */
  loseReplies(count: number, call?: string): Promise<void>;
  /** Takes a machine away with no drain: deletes or stops it, as its `instanceTerminationAction` says. */
  preempt(machine: string): Promise<void>;
  /** Cuts a running machine off from the API server, or with `false` reconnects it. */
  partition(machine: string, cut?: boolean): Promise<void>;
  /** Kills the API server, and resolves once another is ready on the same port. */
  restartApiServer(): Promise<void>;
  /** Changes the timings given, for machines and pods that have not yet begun the wait, and returns all of them. */
  timings(changes?: Timings): Promise<Required<Timings>>;
}

/** Each may do anything. They exist so that `requests()` can tell clients apart. */
export type SandboxUser = "admin" | "runner" | "observer";

/** One request to the API server, from its audit log. */
export interface ApiRequest {
  user: string;
  verb: string;
  /** Such as `pods/eviction`. For discovery and the like, the path. */
  resource: string;
  code: number;
  /** In milliseconds since the epoch. */
  at: number;
}

export interface Sandbox extends Controls, SandboxInputs {
  dir: string;
  /** Of the user `admin`, as is `kubeconfig`. */
  kubeconfigPath: string;
  /** Points `kubectl`, `nodepools` and `sandbox()` at this sandbox. */
  env: { KUBECONFIG: string; NODEPOOLS_SANDBOX: string };
  kubeconfigPathOf(user: SandboxUser): string;
  /** What one user, or all, asked of the API server. The control plane and the kubelets are left out. */
  requests(user?: string): Promise<ApiRequest[]>;
  /** Resolves once every process has ended. The cluster and the machines are lost; the logs stay. */
  down(): Promise<void>;
}
