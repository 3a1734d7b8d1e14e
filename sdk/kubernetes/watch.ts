import { isDeepStrictEqual } from "node:util";
import { machineTypesRefusing } from "../clouds/google/catalogue.js";
import { ClusterView, type Table } from "../engine/model/cluster-view.js";
import type { Node, Pod } from "../engine/model/cluster.js";
import type { Doc, Watch } from "../runtime/ports.js";
import type { KubeClient, KubeObject } from "./client.js";
import { toNode } from "./convert/nodes.js";
import { type BoundVolume, toAttachment, toDiskClass, toVolume } from "./convert/storage.js";
import { toService, toPdb, toDaemonSet, toDeployment, toPod, toStatefulSet } from "./convert/workloads.js";
import { customStorage, type RawDoc, toDoc } from "./docs.js";
import { inform, type Informer } from "./informer.js";
import { CUSTOM_KINDS, type CustomName, forCustomKinds, pathOf, type Resource } from "./kinds.js";
import { InformerCache, type Sink } from "./replica.js";

type Sinks = Partial<Record<Resource, Sink<KubeObject, unknown> & { optional?: boolean }>>;

/** A kubelet's heartbeat changes nothing else that we keep. The view takes the new version, but nobody is woken. */
const isHeartbeat = (now: Node, before: Node) =>
  isDeepStrictEqual({ ...now, resourceVersion: before.resourceVersion }, before);

function tableSink<Raw, T, Index extends string>(
  table: Table<T, Index>,
  convert: (raw: Raw) => T | undefined,
  changed: () => void,
  isNoise?: (now: T, before: T) => boolean,
): Sink<Raw, T> {
  return {
    convert,
    onChange(now, before) {
      if (now) table.put(now);
      else if (before) table.remove(table.keyOf(before));
      if (!(now && before && isNoise?.(now, before))) changed();
    },
  };
}

/** A volume's disk type can come from its class, and either may be seen first. */
function storageSinks({ volumes }: ClusterView, changed: () => void): Sinks {
  const bound = new Map<string, BoundVolume>();
  const diskTypes = new Map<string | undefined, string | undefined>();
  const show = ({ volume, storageClass, diskType = diskTypes.get(storageClass) }: BoundVolume) =>
    volumes.put({ ...volume, unfitMachineTypes: diskType ? machineTypesRefusing(diskType) : undefined });
  const sink = <Raw, T>(convert: (raw: Raw) => T | undefined, update: (item: T, exists: boolean) => void) => ({
    convert,
    onChange(now: T | undefined, before: T | undefined) {
      update((now ?? before) as T, Boolean(now));
      changed();
    },
  });
  return {
    persistentvolumes: sink(toVolume, (item, exists) => {
      const { name } = item.volume;
      bound.delete(name);
      if (!exists) return volumes.remove(name);
      bound.set(name, item);
      show(item);
    }),
    storageclasses: sink(toDiskClass, ({ name, diskType }, exists) => {
      diskTypes.set(name, exists ? diskType : undefined);
      for (const item of bound.values()) if (item.storageClass === name) show(item);
    }),
  };
}

function viewSinks(view: ClusterView, changed: () => void): Sinks {
  return {
    nodes: tableSink(view.nodes, toNode, changed, isHeartbeat),
    pods: tableSink(view.pods, toPod, changed),
    poddisruptionbudgets: tableSink(view.pdbs, toPdb, changed),
    daemonsets: tableSink(view.daemonSets, toDaemonSet, changed),
    deployments: tableSink(view.deployments, toDeployment, changed),
    statefulsets: tableSink(view.statefulSets, toStatefulSet, changed),
    volumeattachments: tableSink(view.attachments, toAttachment, changed),
    services: tableSink(view.services, toService, changed),
    ...storageSinks(view, changed),
  };
}

/** Lists each kind once. It needs no right to watch, and none on our custom resources. */
export async function readView(client: KubeClient): Promise<ClusterView> {
  const view = new ClusterView();
  const lists = Object.entries(viewSinks(view, () => {})).map(([resource, sink]) =>
    new InformerCache(sink).replace(client.pages(pathOf(resource as Resource), {})),
  );
  await Promise.all(lists);
  return view;
}

function sinksOf(view: ClusterView, documents: Record<CustomName, Map<string, Doc>>, changed: () => void): Sinks {
  const sinks = viewSinks(view, changed);
  for (const name of Object.keys(documents) as CustomName[]) {
    const storage = customStorage(CUSTOM_KINDS[name]);
    sinks[storage.resource] = {
      optional: true,
      convert: (raw: RawDoc) => toDoc(storage, raw),
      onChange(now?: Doc, before?: Doc) {
        if (now) documents[name].set(now.name, now);
        else if (before) documents[name].delete(before.name);
        changed();
      },
    };
  }
  return sinks;
}

/** One copy of the cluster, and the informers that keep it current. */
class SharedWatch {
  readonly view = new ClusterView();
  readonly documents = forCustomKinds(() => new Map<string, Doc>());
  readonly informers = new Map<string, Informer<KubeObject, unknown>>();
  readonly users = new Set<{ onChange(): void }>();
  readonly closing = new AbortController();
  /** Resolves once every kind has been listed. */
  readonly synced: Promise<void>;
  private isSynced = false;

  constructor(client: KubeClient) {
    const { signal } = this.closing;
    const changed = () => {
      if (this.isSynced && !signal.aborted) for (const user of this.users) user.onChange();
    };
    const starting = Object.entries(sinksOf(this.view, this.documents, changed)).map(async ([resource, sink]) => {
      const path = pathOf(resource as Resource);
      this.informers.set(resource, await inform(client, { ...sink, path, signal, onSyncChange: changed }));
    });
    this.synced = Promise.all(starting).then(() => {
      this.isSynced = true;
    });
  }

  blindness = () =>
    this.informers
      .values()
      .map((informer) => informer.blindness())
      .find(Boolean);
}

/** All the watches of one connection share one copy, which is also shown what our own calls learn ahead of it. */
export class Watches {
  private shared?: SharedWatch;

  constructor(private readonly client: KubeClient) {}

  async open(onChange: () => void): Promise<Watch> {
    const shared = (this.shared ??= new SharedWatch(this.client));
    const user = { onChange };
    shared.users.add(user);
    const close = () => {
      shared.users.delete(user);
      if (!shared.users.size && this.shared === shared) this.close();
    };
    await shared.synced.catch((error: unknown) => {
      close();
      throw error;
    });
    return { view: shared.view, ...shared.documents, syncError: shared.blindness, close };
  }

  absorb(resource: Resource, raw: KubeObject) {
    this.shared?.informers.get(resource)?.absorb(raw);
  }

  forget(resource: Resource, object: { name: string; namespace?: string; uid: string }) {
    this.shared?.informers.get(resource)?.forget(object);
  }

  podsOn = (node: string): readonly Pod[] => this.shared?.view.pods.by("node", node) ?? [];

  close() {
    this.shared?.closing.abort();
    this.shared = undefined;
  }
}
