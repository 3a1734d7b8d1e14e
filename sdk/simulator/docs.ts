import { isDeepStrictEqual } from "node:util";
import { Conflict, type Doc, type Docs } from "../runtime/ports.js";
import type { World } from "./world.js";

/** As over the wire: nothing is shared, and `undefined` is dropped. */
const sent = <T>(value: T): T => (value === undefined ? value : (JSON.parse(JSON.stringify(value)) as T));

export class MemoryDocs<Spec = unknown> implements Docs<Spec> {
  readonly all = new Map<string, Doc<Spec>>();

  /** A custom resource has generations, and is watched. */
  constructor(
    private readonly world: World,
    private readonly customResource = false,
  ) {}

  private readonly copy = <T>(value: T): T => (this.world.settings.isForecast ? value : sent(value));

  get = async (name: string) => this.copy(this.all.get(name));
  list = async () => this.copy([...this.all.values()]);

  create = async (name: string, spec: Spec) => {
    if (this.all.has(name)) throw new Conflict(`${name} already exists`);
    const generation = this.customResource ? 1 : 0;
    return this.write({ name, uid: this.world.unique(), resourceVersion: "", generation, spec: this.copy(spec) });
  };

  replaceSpec = async (doc: Doc<Spec>, spec: Spec) => {
    const current = this.unchanged(doc);
    return this.write({ ...current, spec: this.copy(spec) }, this.customResource ? current.generation + 1 : 0);
  };

  replaceStatus = async (doc: Doc<Spec>, status: unknown) =>
    this.write({ ...this.unchanged(doc), status: this.copy(status) });

  remove = async ({ name, uid }: Doc<Spec>) => {
    if (this.all.get(name)?.uid === uid) this.change(() => this.all.delete(name));
  };

  private unchanged({ name, resourceVersion }: Doc<Spec>): Doc<Spec> {
    const current = this.all.get(name);
    if (current?.resourceVersion !== resourceVersion) throw new Conflict(`${name} has changed or gone`);
    return current;
  }

  /** Like the API server, it keeps the resource version when a write changes nothing. */
  private write(doc: Doc<Spec>, generation = doc.generation): Doc<Spec> {
    if (isDeepStrictEqual(doc, this.all.get(doc.name))) return this.copy(doc);
    const stored = { ...doc, generation, resourceVersion: this.world.unique() };
    this.change(() => this.all.set(doc.name, stored));
    return this.copy(stored);
  }

  private change(write: () => void) {
    write();
    if (this.customResource) this.world.step(() => this.world.touch());
  }
}
