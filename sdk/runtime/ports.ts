/** All that a runner knows of the outside. Adapters and the simulator implement these. */
import type { HookAnswer, MachineOrder } from "../engine/model/actions.js";
import type { ClusterView } from "../engine/model/cluster-view.js";
import type { EvictionReply, Failure, Machine, Node, NodePatch, Pod, PodRefusal } from "../engine/model/cluster.js";
import { type Catalogue, catalogueOf } from "../spec/catalogue.js";
import type { MachineConfig, Template } from "../spec/node-config.js";
import type { Shape } from "../spec/shape.js";

export interface Clock {
  now(): number;
  /** Calls back once after `ms`, unless the function that it returns is called first. */
  after(ms: number, callback: () => void): () => void;
}

/** One of the package's own objects in the cluster. */
export interface Doc<Spec = unknown, Status = unknown> {
  name: string;
  uid: string;
  resourceVersion: string;
  /** Grows when the spec changes. Always 0 for leases and secrets. */
  generation: number;
  spec: Spec;
  status?: Status;
}

/** The name is taken, or the object has changed or gone since it was read. */
export class Conflict extends Error {}

/** Reads are fresh. Every write is a compare-and-swap that throws `Conflict`. */
export interface Docs<Spec = unknown, Status = unknown> {
  get(name: string): Promise<Doc<Spec, Status> | undefined>;
  /** Empty where the kind is not installed. */
  list(): Promise<Doc<Spec, Status>[]>;
  create(name: string, spec: Spec): Promise<Doc<Spec, Status>>;
  replaceSpec(doc: Doc<Spec, Status>, spec: Spec): Promise<Doc<Spec, Status>>;
  replaceStatus(doc: Doc<Spec, Status>, status: Status): Promise<Doc<Spec, Status>>;
  /** Matches by UID alone, and succeeds if the object is already gone. */
  remove(doc: Doc<Spec, Status>): Promise<void>;
}

export interface Lease {
  /** Empty once released. */
  holder: string;
  renewedAt: number;
  /** In whole seconds, as milliseconds. */
  duration: number;
}

/** A live copy of the cluster. Our own writes to nodes and documents show in it by the time that they resolve. */
export interface Watch {
  readonly view: ClusterView;
  readonly pools: ReadonlyMap<string, Doc>;
  readonly classes: ReadonlyMap<string, Doc>;
  /** Why the copy cannot be trusted now, while any part of it is disconnected. */
  syncError(): string | undefined;
  close(): void;
}

/** What a machine needs to join the cluster. */
export interface Join {
  token: string;
  /** As `host:port`. */
  apiServer: string;
  /** As `sha256:HEX`, of the certificate authority's public key. */
  caCertHash: string;
  /** The control plane's, without the `v`. kubeadm must match it, although the kubelet may be older. */
  clusterVersion: string;
}

export interface ClusterEvent {
  about: { kind: "NodePool" | "ComputeClass" | "Node" | "Pod"; name: string; namespace?: string; uid?: string };
  reason: string;
  message: string;
  warning: boolean;
}

/** The API server did not answer at all, as opposed to refusing. */
export class Unreachable extends Error {}

export interface Cluster {
  /** The API server's time, which is the one that the cluster's objects carry. */
  now(): number;
  /** The id is the UID of `kube-system`. The version has no leading `v`. */
  identify(): Promise<{ id: string; version: string }>;
  /** The caller's user name, as the API server knows it. Undefined where it will not say. */
  whoAmI(): Promise<string | undefined>;
  /** Creates the namespace and the custom resource definitions where they are missing or older. */
  install(): Promise<void>;
  /** Resolves once the copy is complete. `onChange` follows every change that the copy shows, and each loss or return of sync. */
  watch(onChange: () => void): Promise<Watch>;

  readonly pools: Docs;
  readonly classes: Docs;
  readonly leases: Omit<Docs<Lease>, "replaceStatus">;
  /** Any JSON value, kept in a Secret. */
  readonly secrets: Omit<Docs, "replaceStatus">;

  /** For a command that is too brief to open a watch. */
  nodes(): Promise<Node[]>;
  /** Reads past the watch. Open watches show these pods by the time that it resolves. */
  podsOn(node: string): Promise<Pod[]>;
  /** The last refusal of a pod that this controller has reported. It may be up to an hour old. */
  podRefusalOf(owner: { kind: string; namespace: string; name: string }): Promise<PodRefusal | undefined>;
  /** Throws `Conflict` if the node has gone or has another UID or, where taints are given, has changed at all. */
  patchNode(node: Node, patch: NodePatch): Promise<void>;
  /** This and the next two match by UID, and succeed if that object is gone. */
  deleteNode(node: Pick<Node, "name" | "uid">): Promise<void>;
  evict(pod: Pod, gracePeriod?: number): Promise<EvictionReply>;
  deletePod(pod: Pod, gracePeriod: number): Promise<void>;
  /**
   * Takes the pod from its ReplicaSet and marks it as the pool's, in one write. This and the next match by UID, succeed
   * if that pod is gone, and show in open watches by the time that they resolve.
   */
  releasePod(pod: Pod, pool: string): Promise<void>;
  /** Lets the ReplicaSet adopt a released pod again. */
  returnPod(pod: Pod): Promise<void>;
  /** Makes a Job from a suspended CronJob, unless there is one for this `id`, and says how it stands. */
  runCronJob(
    cronJob: { namespace: string; name: string },
    id: string,
    env: Record<string, string>,
  ): Promise<HookAnswer>;
  /** A repeat for one machine gives the same token, valid for `ttl` from now. */
  issueJoinToken(machine: string, ttl: number): Promise<Join>;
  revokeJoinToken(machine: string): Promise<void>;
  emit(event: ClusterEvent): Promise<void>;
  /** Ends every watch and connection. */
  close(): Promise<void>;
}

/** Whose machines a driver serves. The id is unique to one pool of one cluster, and is 16 hex digits. */
export interface Owner {
  pool: string;
  id: string;
}

export interface MachineRequest extends MachineOrder {
  join: Join;
}

/** The only error that a driver throws. Its message never holds a secret. */
export class MachineError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

/** One pool's machines in one cloud. A driver neither shows nor deletes a machine of another owner. */
export interface Machines {
  /** The cloud joins its machines to the cluster itself, so no token is issued and each request's `join` is blank. */
  readonly joinsUnaided?: boolean;
  /** The cloud names each node itself, and each `Machine` gives that name as `nodeName`. */
  readonly choosesNames?: boolean;
  /** The fields of a compute class that it acts on when they come in a request's `template.features`. Default: none. */
  readonly honours?: readonly string[];
  /** What the driver knows of its machine types without asking. Default: what `shapes` gives. */
  readonly catalogue?: Catalogue;
  /** The label `topology.kubernetes.io/region` of the zone's nodes. Zones of one region share their quota. */
  regionOf?(zone: string): string | undefined;
  /** Resolves once the machine exists. Repeating a request gives the same machine, never a second one. */
  create(request: MachineRequest): Promise<Machine>;
  /** In every zone. It may lag, but fails whole rather than give a part, unless `zones` are given and all answer. */
  list(zones?: readonly string[]): Promise<Machine[]>;
  /** Never lags. */
  get(machine: Pick<Machine, "name" | "zone">): Promise<Machine | undefined>;
  /** Resolves once no machine with this id exists. It leaves another that has taken the name. */
  delete(machine: Machine): Promise<void>;
  shapes(zone: string): Promise<Shape[]>;
  /** How many more such machines the region's quota or the named reservation allows. Stock cannot be known. */
  headroom(zone: string, template: Template): Promise<Headroom | undefined>;
  /**
   * The owner of every machine, in any pool, whose request had this node label. It finds the pools of a compute
   * class when the cluster cannot name them. It fails whole rather than give a part.
   */
  ownersWith?(label: string, value: string): Promise<Owner[]>;
  /** Describes running machines that are to be adopted. It changes nothing, and refuses as `invalid` any that has another owner. */
  inspect?(providerIds: readonly string[], template: Template): Promise<Adoptable[]>;
  /** Makes those machines the owner's, as they run, so that `list` gives each with this revision. It may be repeated. */
  adopt?(adoptions: readonly Adoption[]): Promise<void>;
  /** Gives up all the owner's machines, as they run, and restores what `adopt` has switched off. It may be repeated. */
  abandon?(): Promise<void>;
}

export interface Adoptable {
  providerId: string;
  /** What a rollback needs to buy another like it. */
  nodeConfig: Pick<MachineConfig, "machineType"> & Partial<MachineConfig>;
  /** Default: its node's. */
  version?: string;
  /** The fields of the template in which it differs, such as `nodeConfig.machineType`. With any, it is replaced. */
  differences: string[];
}

export interface Adoption {
  providerId: string;
  revision: string;
}

export async function readCatalogue(machines: Machines, zones: readonly string[]): Promise<Catalogue> {
  if (machines.catalogue) return machines.catalogue;
  const shapes = await Promise.all(zones.map((zone) => machines.shapes(zone)));
  return catalogueOf(shapes.flat(), machines.regionOf);
}

export interface Headroom {
  count: number;
  limit: string;
  /** What the named reservation holds, whichever type was asked about. Absent where it does not exist. */
  machineType?: string;
}
