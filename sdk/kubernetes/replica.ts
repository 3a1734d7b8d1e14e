import { isDeepStrictEqual } from "node:util";
import type { KubeObject, Page } from "./client.js";

export interface Sink<Raw, T> {
  /** What to keep of an object. Undefined leaves it out. */
  convert(raw: Raw): T | undefined;
  /** Follows each change to what is kept. An object that takes another's name is a removal and then an addition. */
  onChange(now: T | undefined, before: T | undefined): void;
}

interface Entry<T> {
  uid: string | undefined;
  version: number;
  value: T | undefined;
  /** We know that it has been deleted, and the watch has yet to say so. */
  gone?: boolean;
}

const keyOf = ({ metadata }: KubeObject) => `${metadata?.namespace ?? ""}/${metadata?.name}`;

/** The resource versions of one kind are etcd's revisions, and Kubernetes guarantees their order from 1.35 on. */
const versionOf = ({ metadata }: KubeObject) => Number(metadata?.resourceVersion);

/** One kind's converted objects. Lists, watch events and replies to our own calls arrive in any order; the newest wins. */
export class InformerCache<Raw extends KubeObject, T> {
  private readonly entries = new Map<string, Entry<T>>();
  /** The keys that we have written since the list in progress began. */
  private written?: Set<string>;
  /** Everything up to this resource version has been seen. */
  cursor = "0";

  constructor(private readonly sink: Sink<Raw, T>) {}

  get = (name: string, namespace?: string) => this.entries.get(keyOf({ metadata: { name, namespace } }))?.value;
  all = (): T[] => [...this.entries.values()].flatMap(({ value }) => (value === undefined ? [] : [value]));

  /** Shows an object from a reply, ahead of the watch. */
  absorb(raw: Raw) {
    if (versionOf(raw) <= Number(this.cursor)) return;
    this.written?.add(keyOf(raw));
    this.putIfNewer(raw);
  }

  /** Hides an object that is known to be deleted, ahead of the watch. */
  forget(metadata: { name: string; namespace?: string; uid: string }) {
    const key = keyOf({ metadata });
    const known = this.entries.get(key);
    if (known?.uid !== metadata.uid) return;
    this.written?.add(key);
    this.set(key, { ...known, value: undefined, gone: true });
  }

  follow(type: string, raw: Raw) {
    this.cursor = raw.metadata?.resourceVersion ?? this.cursor;
    if (type === "ADDED" || type === "MODIFIED") this.putIfNewer(raw);
    const known = type === "DELETED" && this.entries.get(keyOf(raw));
    if (known && known.version <= versionOf(raw)) this.set(keyOf(raw), undefined);
  }

  /** A list overrules all that came before it, even with lower versions, as after etcd is restored from a backup. */
  async replace(pages: AsyncIterable<Page<Raw>> | Page<Raw>[]) {
    const written = (this.written = new Set());
    const listed = new Set<string>();
    let cursor = this.cursor;
    for await (const { metadata, items } of pages) {
      cursor = metadata.resourceVersion;
      for (const raw of items) {
        listed.add(keyOf(raw));
        if (written.has(keyOf(raw))) this.putIfNewer(raw);
        else this.put(raw);
      }
    }
    for (const [key, { version }] of this.entries) {
      const later = written.has(key) && version > Number(cursor);
      if (!listed.has(key) && !later) this.set(key, undefined);
    }
    this.cursor = cursor;
    this.written = undefined;
  }

  private putIfNewer(raw: Raw) {
    const known = this.entries.get(keyOf(raw));
    if (known && (known.version >= versionOf(raw) || (known.gone && known.uid === raw.metadata?.uid))) return;
    this.put(raw);
  }

  private put(raw: Raw) {
    this.set(keyOf(raw), { uid: raw.metadata?.uid, version: versionOf(raw), value: this.sink.convert(raw) });
  }

  private set(key: string, entry: Entry<T> | undefined) {
    if (entry && this.entries.has(key) && this.entries.get(key)?.uid !== entry.uid) this.set(key, undefined);
    const before = this.entries.get(key)?.value;
    const same = isDeepStrictEqual(before, entry?.value);
    if (entry) this.entries.set(key, same ? { ...entry, value: before } : entry);
    else this.entries.delete(key);
    if (!same) this.sink.onChange(entry?.value, before);
  }
}
