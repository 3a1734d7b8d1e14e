import { Label } from "../../spec/names.js";
import { memoized } from "./memo.js";
import { isStarting } from "../workloads/pods.js";
import { matches } from "../scheduling/selector.js";
import type {
  Attachment,
  Pdb,
  DaemonSet,
  Deployment,
  Labels,
  Node,
  Pod,
  Service,
  StatefulSet,
  Volume,
} from "./cluster.js";

type Indexes<T, Index extends string> = Record<Index, (item: T) => string | undefined>;

const NONE: readonly never[] = [];

interface Group<T> {
  items: Map<string, T>;
  list?: readonly T[];
}

/** Objects by key, with indexes kept current, so that a decision never scans a large cluster. */
export class Table<T, Index extends string = never> {
  private readonly items = new Map<string, T>();
  private readonly indexes = new Map<Index, { valueOf(item: T): string | undefined; groups: Map<string, Group<T>> }>();
  /** Grows with every change. */
  version = 0;

  constructor(
    readonly keyOf: (item: T) => string,
    indexes = {} as Indexes<T, Index>,
  ) {
    for (const index in indexes) this.indexes.set(index, { valueOf: indexes[index], groups: new Map() });
  }

  get = (key: string) => this.items.get(key);
  all = () => [...this.items.values()];

  /** The same array until the group changes, so that what follows from it can be remembered. */
  by(index: Index, value: string): readonly T[] {
    const group = this.indexes.get(index)?.groups.get(value);
    return group ? (group.list ??= [...group.items.values()]) : NONE;
  }

  put(item: T) {
    this.change(this.keyOf(item), item);
  }

  remove(key: string) {
    if (this.items.has(key)) this.change(key, undefined);
  }

  private change(key: string, item: T | undefined) {
    const before = this.items.get(key);
    if (item) this.items.set(key, item);
    else this.items.delete(key);
    this.version++;
    for (const { valueOf, groups } of this.indexes.values()) {
      const [from, to] = [before && valueOf(before), item && valueOf(item)];
      const left = from !== undefined && from !== to && groups.get(from);
      if (left) {
        left.items.delete(key);
        left.list = undefined;
        if (!left.items.size) groups.delete(from);
      }
      if (!item || to === undefined) continue;
      const joined = groups.getOrInsertComputed(to, () => ({ items: new Map(), list: undefined }));
      joined.items.set(key, item);
      joined.list = undefined;
    }
  }
}

export const idOf = ({ namespace, name }: { namespace: string; name: string }) => `${namespace}/${name}`;

/** By namespace. A text that is built anew must be hashed anew, at each of the many look-ups that it serves. */
const workloadNames = memoized((_owner: object) => new Map<string, string>());

/** Names a pod's controller, as `Deployment default/web`. */
export const workloadOf = ({ namespace, owner }: Pod) =>
  owner && workloadNames(owner).getOrInsertComputed(namespace, () => `${owner.kind} ${namespace}/${owner.name}`);

export const ownerIdOf = ({ namespace, owner }: Pod) => `${namespace}/${owner?.name}`;

/** The index value of pods that have no node yet. */
export const UNBOUND = "";

/** Files a budget or a Service under one label that its pods must carry, or under its namespace alone. */
function anchorOf({ namespace, selector }: Pdb | Service) {
  if (!selector) return undefined;
  const anchor = selector.findLast(({ operator, values }) => operator === "In" && values.length === 1);
  return anchor ? `${namespace} ${anchor.key}=${anchor.values[0]}` : namespace;
}

const anchorsByNamespace = memoized((_labels: Labels) => new Map<string, string[]>());

const anchorsOf = ({ namespace, labels }: Pod) =>
  anchorsByNamespace(labels).getOrInsertComputed(namespace, () => [
    namespace,
    ...Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`),
  ]);

function selecting<T extends Pdb | Service>(table: Pick<Table<T, "anchor">, "by">, pod: Pod): T[] {
  const found: T[] = [];
  for (const anchor of anchorsOf(pod))
    for (const it of table.by("anchor", anchor)) if (it.selector && matches(it.selector, pod.labels)) found.push(it);
  return found;
}

/** The cluster as last seen. Adapters and the simulator write it; the engine only reads. */
export class ClusterView {
  readonly nodes = new Table<Node, "providerId" | "pool">((node) => node.name, {
    providerId: (node) => node.providerId,
    pool: (node) => node.labels[Label.pool],
  });
  readonly pods = new Table<
    Pod,
    "node" | "workload" | "namespace" | "repels" | "spreadsOverHosts" | "starting" | "releasedBy"
  >((pod) => pod.uid, {
    node: (pod) => pod.node ?? UNBOUND,
    workload: workloadOf,
    namespace: (pod) => pod.namespace,
    starting: (pod) => (pod.node && isStarting(pod) ? "yes" : undefined),
    releasedBy: (pod) => pod.released?.pool,
    spreadsOverHosts: (pod) =>
      pod.placement.spread?.some((it) => it.topologyKey === Label.hostname) ? "yes" : undefined,
    repels: (pod) => (pod.placement.podAntiAffinity?.length ? "yes" : undefined),
  });
  readonly pdbs = new Table<Pdb, "anchor">(idOf, { anchor: anchorOf });
  readonly volumes = new Table<Volume, "claim" | "local">((volume) => volume.name, {
    claim: (volume) => volume.claim,
    local: (volume) => (volume.local && volume.nodeAffinity ? "yes" : undefined),
  });
  readonly attachments = new Table<Attachment, "node">((it) => it.name, { node: (it) => it.node });
  readonly daemonSets = new Table<DaemonSet>(idOf);
  readonly deployments = new Table<Deployment>(idOf);
  readonly statefulSets = new Table<StatefulSet>(idOf);
  readonly services = new Table<Service, "anchor" | "externalTraffic">(idOf, {
    anchor: anchorOf,
    externalTraffic: (service) => service.externalTraffic,
  });

  pdbsOf(pod: Pod): Pdb[] {
    return selecting(this.pdbs, pod);
  }

  servicesOf(pod: Pod): Service[] {
    return selecting(this.services, pod);
  }

  deploymentOf(pod: Pod): Deployment | undefined {
    return pod.owner?.kind === "Deployment" ? this.deployments.get(ownerIdOf(pod)) : undefined;
  }

  volumesOf({ namespace, claims }: Pod): Volume[] {
    return claims.flatMap((name) => this.volumes.by("claim", idOf({ namespace, name })));
  }
}
