import { ClusterView } from "../engine/model/cluster-view.js";
import type { Node, Pod } from "../engine/model/cluster.js";
import type { MachineRequest, Owner } from "../runtime/ports.js";
import type { SimulatedMachine } from "./machine.js";
import type { Settings } from "./settings.js";
import { Timeline } from "./timeline.js";

/** Something that a runner is about to do, and that the world will not refuse. */
export type Effect =
  | { kind: "evict" | "deletePod"; pod: Pod }
  /** `undone` names the marks that it removes and that someone else made, as `cordon` or `taint KEY:EFFECT`. */
  | { kind: "patchNode"; node: Node; after: Node; undone: string[] }
  | { kind: "deleteNode"; node: Node }
  | { kind: "createMachine"; owner: Owner; request: MachineRequest }
  | { kind: "deleteMachine"; machine: SimulatedMachine };

export class Signal<Args extends unknown[] = []> {
  private readonly listeners = new Set<(...args: Args) => void>();

  on = (listener: (...args: Args) => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  emit(...args: Args) {
    for (const listener of this.listeners) listener(...args);
  }
}

type Change<T> = [before: T | undefined, after: T | undefined];

/** What the simulator's parts share: the objects, the time, and word of each change. */
export class World {
  readonly view = new ClusterView();
  readonly timeline: Timeline;
  readonly now: () => number;
  readonly notes: { at: number; text: string }[] = [];

  readonly podChanged = new Signal<Change<Pod>>();
  readonly nodeChanged = new Signal<Change<Node>>();
  /** Asks the controllers to catch up with the changes so far. */
  readonly reconciling = new Signal();
  /** Follows a step that changed anything. */
  readonly stepped = new Signal();
  /** Follows a step that changed what a watch shows. */
  readonly shown = new Signal();
  readonly effects = new Signal<[Effect]>();

  private serial = 0;
  private changes = 0;
  private noted = 0;
  private depth = 0;

  constructor(readonly settings: Settings) {
    this.timeline = new Timeline(settings.start);
    this.now = this.timeline.now;
  }

  /** For UIDs and resource versions. The prefix keeps them apart from those of a copied cluster. */
  unique = () => `sim-${this.settings.start.toString(36)}-${++this.serial}`;

  note(text: string) {
    this.notes.push({ at: this.now(), text });
  }

  /** Marks a change that watches show. */
  touch() {
    this.changes++;
  }

  /** Makes a change, lets the controllers react until they rest, and then tells the observers. */
  step<T>(change: () => T): T {
    this.depth++;
    try {
      return change();
    } finally {
      if (this.depth === 1) this.settle();
      this.depth--;
    }
  }

  after = (ms: number, change: () => void) => this.timeline.after(ms, () => this.step(change));

  announce(effect: Effect) {
    this.observe(() => this.effects.emit(effect));
  }

  putPod(pod: Pod) {
    const before = this.view.pods.get(pod.uid);
    this.view.pods.put(pod);
    this.touch();
    this.podChanged.emit(before, pod);
  }

  removePod(pod: Pod) {
    this.view.pods.remove(pod.uid);
    this.touch();
    this.podChanged.emit(pod, undefined);
  }

  putNode(node: Node) {
    const before = this.view.nodes.get(node.name);
    const after = { ...node, resourceVersion: this.unique() };
    this.view.nodes.put(after);
    this.touch();
    this.nodeChanged.emit(before, after);
  }

  removeNode(node: Node) {
    this.view.nodes.remove(node.name);
    this.touch();
    this.nodeChanged.emit(node, undefined);
  }

  private settle() {
    for (let seen = 0; seen !== this.changes;) {
      seen = this.changes;
      this.reconciling.emit();
    }
    const [changed, noted] = [this.changes > 0, this.notes.length > this.noted];
    this.changes = 0;
    this.noted = this.notes.length;
    if (changed) this.shown.emit();
    if (!changed && !noted) return;
    this.observe(() => this.stepped.emit());
    // An observer may have changed the world in its turn.
    if (this.changes) this.settle();
  }

  private observe(observers: () => void) {
    try {
      observers();
    } catch (error) {
      this.timeline.fail(error);
    }
  }
}
