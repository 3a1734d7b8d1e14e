import { Annotation } from "../spec/names.js";
import { matches } from "./selector.js";
import type { Attachment, Budget, DaemonSet, Deployment, Node, Pod, Volume } from "./world.js";

type Indexes<T, Index extends string> = Record<Index, (item: T) => string | undefined>;

/** Objects by key, with indexes kept current, so that a decision never scans a large cluster. */
export class Table<T, Index extends string = never> {
  private readonly items = new Map<string, T>();
  private readonly groups = new Map<Index, Map<string, Map<string, T>>>();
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
  by = (index: Index, value: string) => [...(this.groups.get(index)?.get(value)?.values() ?? [])];

  put(item: T) {
    const key = this.keyOf(item);
    this.remove(key);
    this.items.set(key, item);
    this.version++;
    for (const [index, groups] of this.groups) {
      const value = this.indexes[index](item);
      if (value !== undefined) groups.set(value, (groups.get(value) ?? new Map<string, T>()).set(key, item));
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
      groups.get(value)?.delete(key);
      if (!groups.get(value)?.size) groups.delete(value);
    }
  }
}

export const idOf = ({ namespace, name }: { namespace: string; name: string }) => `${namespace}/${name}`;

/** Names a pod's controller, as `Deployment default/web`. */
export const workloadOf = ({ namespace, owner }: Pod) => owner && `${owner.kind} ${namespace}/${owner.name}`;

/** The index value of pods that have no node yet. */
export const UNBOUND = "";

/** Files a budget under one label that its pods must carry, or under its namespace alone. */
function anchorOf({ namespace, selector }: Budget) {
  const anchor = selector.findLast(({ operator, values }) => operator === "In" && values.length === 1);
  return anchor ? `${namespace} ${anchor.key}=${anchor.values[0]}` : namespace;
}

/** The cluster as last seen. Adapters and the simulator write it; the engine only reads. */
export class ClusterView {
  readonly nodes = new Table<Node, "providerId">((node) => node.name, { providerId: (node) => node.providerId });
  readonly pods = new Table<Pod, "node" | "workload" | "namespace" | "repels">((pod) => pod.uid, {
    node: (pod) => pod.node ?? UNBOUND,
    workload: workloadOf,
    namespace: (pod) => pod.namespace,
    repels: (pod) => (pod.placement.podAntiAffinity?.length ? "yes" : undefined),
  });
  readonly budgets = new Table<Budget, "anchor">(idOf, { anchor: anchorOf });
  readonly volumes = new Table<Volume, "claim">((volume) => volume.name, { claim: (volume) => volume.claim });
  readonly attachments = new Table<Attachment, "node">((it) => it.name, { node: (it) => it.node });
  readonly daemonSets = new Table<DaemonSet>(idOf);
  readonly deployments = new Table<Deployment, "surged">(idOf, {
    surged: ({ annotations }) => annotations[Annotation.surgedFor] && "yes",
  });
  /** Services that send traffic to the nodes themselves: those of type LoadBalancer or NodePort. */
  readonly balancers = new Table<{ namespace: string; name: string }>(idOf);

  budgetsOf({ namespace, labels }: Pod): Budget[] {
    return [namespace, ...Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`)]
      .flatMap((anchor) => this.budgets.by("anchor", anchor))
      .filter((budget) => matches(budget.selector, labels));
  }

  volumesOf({ namespace, claims }: Pod): Volume[] {
    return claims.flatMap((name) => this.volumes.by("claim", idOf({ namespace, name })));
  }
}
