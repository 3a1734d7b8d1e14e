import { Label } from "../../spec/names.js";
import { memoized } from "./memo.js";
import { isStarting } from "../workloads/pods.js";
import { matches } from "../scheduling/selector.js";
import type { Attachment, Pdb, DaemonSet, Deployment, Node, Pod, Service, StatefulSet, Volume } from "./cluster.js";

type Indexes<T, Index extends string> = Record<Index, (item: T) => string | undefined>;

const NONE: readonly never[] = [];

/** Objects by key, with indexes kept current, so that a decision never scans a large cluster. */
export class Table<T, Index extends string = never> {
  private readonly items = new Map<string, T>();
  private readonly groups = new Map<Index, Map<string, { items: Map<string, T>; list?: readonly T[] }>>();
  /** Grows with every change. */
  version = 0;

  constructor(
    readonly keyOf: (item: T) => string,
    private readonly indexes = {} as Indexes<T, Index>,
  ) {
    for (const index in indexes) this.groups.set(index, new Map());
  }

  get = (key: string) => this.items.get(key);
  all = () => [...this.items.values()];

  /** The same array until the group changes, so that what follows from it can be remembered. */
  by(index: Index, value: string): readonly T[] {
    const group = this.groups.get(index)?.get(value);
    return group ? (group.list ??= [...group.items.values()]) : NONE;
  }

  put(item: T) {
    const key = this.keyOf(item);
    this.remove(key);
    this.items.set(key, item);
    this.version++;
    for (const [index, groups] of this.groups) {
      const value = this.indexes[index](item);
      if (value !== undefined)
        groups.set(value, { items: (groups.get(value)?.items ?? new Map<string, T>()).set(key, item) });
    }
  }

  remove(key: string) {
    const item = this.items.get(key);
    if (!item) return;
    this.items.delete(key);
    this.version++;
    for (const [index, groups] of this.groups) {
      const value = this.indexes[index](item);
      if (value === undefined) continue;
      const { items } = groups.get(value) ?? {};
      if (items?.delete(key) && items.size) groups.set(value, { items });
      else groups.delete(value);
    }
  }
}

export const idOf = ({ namespace, name }: { namespace: string; name: string }) => `${namespace}/${name}`;

/** Names a pod's controller, as `Deployment default/web`. */
export const workloadOf = ({ namespace, owner }: Pod) => owner && `${owner.kind} ${namespace}/${owner.name}`;

export const ownerIdOf = ({ namespace, owner }: Pod) => `${namespace}/${owner?.name}`;

/** The index value of pods that have no node yet. */
export const UNBOUND = "";

/** Files a budget or a Service under one label that its pods must carry, or under its namespace alone. */
function anchorOf({ namespace, selector }: Pdb | Service) {
  if (!selector) return undefined;
  const anchor = selector.findLast(({ operator, values }) => operator === "In" && values.length === 1);
  return anchor ? `${namespace} ${anchor.key}=${anchor.values[0]}` : namespace;
}

const anchorsOf = memoized(({ namespace, labels }: Pod) => [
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
