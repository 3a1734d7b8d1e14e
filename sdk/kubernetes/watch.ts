import { isDeepStrictEqual } from "node:util";
import { ClusterView, type Table } from "../engine/cluster-view.js";
import type { Node, Pod, Volume } from "../engine/world.js";
import type { Doc, Watch } from "../runtime/ports.js";
import type { KubeClient, KubeObject } from "./client.js";
import { toNode } from "./convert/nodes.js";
import { toAttachment, toDiskClass, toVolume } from "./convert/storage.js";
import { toBalancer, toBudget, toDaemonSet, toDeployment, toPod, toStatefulSet } from "./convert/workloads.js";
import { customStorage, type RawDoc, toDoc } from "./docs.js";
import { inform, type Informer } from "./informer.js";
import { CUSTOM_KINDS, type CustomName, forCustomKinds, pathOf, type Resource } from "./kinds.js";
import type { Sink } from "./replica.js";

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
  const bound = new Map<string, { volume: Volume; storageClass?: string }>();
  const diskTypes = new Map<string | undefined, string | undefined>();
  const show = ({ volume, storageClass }: { volume: Volume; storageClass?: string }) =>
    volumes.put({ ...volume, diskType: volume.diskType ?? diskTypes.get(storageClass) });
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

function sinksOf(view: ClusterView, documents: Record<CustomName, Map<string, Doc>>, changed: () => void): Sinks {
  const sinks: Sinks = {
    nodes: tableSink(view.nodes, toNode, changed, isHeartbeat),
    pods: tableSink(view.pods, toPod, changed),
    poddisruptionbudgets: tableSink(view.budgets, toBudget, changed),
    daemonsets: tableSink(view.daemonSets, toDaemonSet, changed),
    deployments: tableSink(view.deployments, toDeployment, changed),
    statefulsets: tableSink(view.statefulSets, toStatefulSet, changed),
    volumeattachments: tableSink(view.attachments, toAttachment, changed),
    services: tableSink(view.balancers, toBalancer, changed),
    ...storageSinks(view, changed),
  };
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

interface OpenWatch {
  view: ClusterView;
  informers: Map<string, Informer<KubeObject, unknown>>;
  close(): void;
}

/** The open watches of one connection, which are shown what our own calls learn ahead of them. */
export class Watches {
  private readonly all = new Set<OpenWatch>();

  constructor(private readonly client: KubeClient) {}

  async open(onChange: () => void): Promise<Watch> {
    const view = new ClusterView();
    const documents = forCustomKinds(() => new Map<string, Doc>());
    const informers: OpenWatch["informers"] = new Map();
    const closing = new AbortController();
    const { signal } = closing;
    const close = () => {
      this.all.delete(watch);
      closing.abort();
    };
    const watch = { view, informers, close };
    this.all.add(watch);

    let complete = false;
    const changed = () => void (complete && !signal.aborted && onChange());
    const starting = Object.entries(sinksOf(view, documents, changed)).map(async ([resource, sink]) => {
      const path = pathOf(resource as Resource);
      informers.set(resource, await inform(this.client, { ...sink, path, signal, onBlindness: changed }));
    });
    await Promise.all(starting).catch((error) => {
      close();
      throw error;
    });
    complete = true;

    const blindness = () => [...informers.values()].map((informer) => informer.blindness()).find(Boolean);
    return { view, ...documents, blindness, close };
  }

  absorb(resource: Resource, raw: KubeObject) {
    for (const { informers } of this.all) informers.get(resource)?.absorb(raw);
  }

  forget(resource: Resource, object: { name: string; namespace?: string; uid: string }) {
    for (const { informers } of this.all) informers.get(resource)?.forget(object);
  }

  podsOn = (node: string): Pod[] => [...this.all].flatMap(({ view }) => view.pods.by("node", node));

  close() {
    for (const watch of this.all) watch.close();
  }
}
