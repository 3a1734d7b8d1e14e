import type { ClusterView } from "../engine/model/cluster-view.js";
import type { Node, NodePatch, Pod } from "../engine/model/cluster.js";
import type { Clock, Doc } from "../runtime/ports.js";
import { DAY, formatDuration } from "../spec/duration.js";
import type { BudgetSpec, Webhook } from "./budgets.js";
import { SimulatedCloud } from "./cloud.js";
import { Connection } from "./connection.js";
import { ControlPlane } from "./control-plane.js";
import { copyCluster } from "./copy.js";
import type { NodeSpec } from "./nodes.js";
import type { Conduct } from "./pods.js";
import { DEFAULTS, type Settings } from "./settings.js";
import type { WorkloadSpec } from "./workloads.js";
import { type Effect, World } from "./world.js";

/** A runner that renews its lease always has something left to happen, so waiting needs an end. */
const PATIENCE = 30 * DAY;
const LINES_IN_ERRORS = 25;

/** Names without a namespace are in `default`. */
const qualified = (name: string) => (name.includes("/") ? name : `default/${name}`);

/** A cluster and a cloud in memory, on virtual time. The same calls always give the same run. */
export class Simulator {
  readonly settings: Settings;
  readonly clock: Clock;
  /** The truth. */
  readonly view: ClusterView;
  readonly cloud: SimulatedCloud;
  /** The controllers and stores themselves, for what the methods here do not cover. */
  readonly plane: ControlPlane;
  private readonly world: World;

  constructor(settings: Partial<Settings> = {}) {
    this.settings = { ...DEFAULTS, ...settings };
    this.world = new World(this.settings);
    this.clock = this.world.timeline;
    this.view = this.world.view;
    this.plane = new ControlPlane(this.world);
    this.cloud = new SimulatedCloud(this.world, this.plane.nodes, this.plane.tokens);
  }

  get elapsed() {
    return this.clock.now() - this.settings.start;
  }

  get events() {
    return this.plane.events;
  }

  get pools(): ReadonlyMap<string, Doc> {
    return this.plane.pools.all;
  }

  /** What has happened, one line each, with the seconds since the start. */
  get log(): string[] {
    return this.lastLines(Infinity);
  }

  lastLines(count: number): string[] {
    const seconds = (at: number) => ((at - this.settings.start) / 1000).toFixed(1).padStart(8);
    return this.world.notes.slice(-count).map(({ at, text }) => `${seconds(at)}s ${text}`);
  }

  /** Follows every change, once the controllers have reacted to it. What the listener throws fails the run. */
  onStep = (listener: () => void) => this.world.stepped.on(listener);

  /** Precedes each thing that a runner does to a pod, a node or a machine. What the listener throws fails the run. */
  onEffect = (listener: (effect: Effect) => void) => this.world.effects.on(listener);

  /** Fails the run from where throwing would not, as from inside a runner. */
  fail = (error: unknown) => this.world.timeline.fail(error);

  /** `skew` is how far this runner's clock is ahead. */
  connect = ({ skew = 0 } = {}) => new Connection(this.world, this.plane, this.cloud, skew);

  /** Lets time pass until the promise settles. */
  async run<T>(promise: Promise<T>, within = PATIENCE): Promise<T> {
    let settled = false;
    const settle = () => (settled = true);
    promise.then(settle, settle);
    await this.until(() => settled, within);
    return promise;
  }

  async until(done: () => unknown, within = PATIENCE) {
    const end = await this.world.timeline.drive(() => Boolean(done()), this.clock.now() + within);
    if (end === "done") return;
    const why = end === "idle" ? "Nothing is left to happen" : `Still waiting after ${formatDuration(within)}`;
    throw new Error([`${why}. Last:`, ...this.lastLines(LINES_IN_ERRORS)].join("\n"));
  }

  /** Includes everything that is due at the very end. */
  async advance(ms: number) {
    const end = this.clock.now() + ms;
    // A timer past the end makes the timeline stop there, rather than at its last event.
    const cancel = this.clock.after(ms + 1, () => {});
    await this.world.timeline.drive(() => false, end).finally(cancel);
  }

  /** Starts from a copy of a real cluster. `cloud.adopt` then adds its machines. */
  load(view: ClusterView, conductOf: (pod: Pod) => Conduct = () => ({})) {
    this.world.step(() => copyCluster(view, this.world, this.plane, conductOf));
  }

  deploy(spec: WorkloadSpec) {
    this.world.step(() => this.plane.workloads.deploy(spec));
  }

  /** Terminating ones included. */
  podsOf = (workload: string): Pod[] => [...this.plane.workloads.podsOf(this.workload(workload))];

  scale(workload: string, replicas: number) {
    this.world.step(() => this.plane.workloads.scale(this.workload(workload), replicas));
  }

  /** Changes how a workload's pods behave, those that exist included. */
  setConduct(workload: string, conduct: Conduct) {
    Object.assign(this.workload(workload).conduct, conduct);
    this.world.step(() => this.podsOf(workload).forEach(({ uid }) => this.plane.pods.resume(uid)));
  }

  /** Has an admission check refuse the workload's new pods. Returns a function that ends this. */
  refusePods(name: string, message = "pods are forbidden: violates PodSecurity") {
    const workload = this.workload(name);
    this.world.step(() => this.plane.workloads.refuse(workload, { message, lasting: true }));
    return () => this.world.step(() => this.plane.workloads.refuse(workload, undefined));
  }

  /** Sets a quota on the number of pods in a namespace. */
  limitPods(count: number, namespace = "default") {
    this.world.step(() => this.plane.workloads.limit(namespace, count));
  }

  deletePod(name: string, gracePeriod?: number) {
    const pod = this.plane.pods.named(qualified(name));
    if (!pod) throw new Error(`There is no pod ${name}`);
    this.world.step(() => this.plane.pods.delete(pod, gracePeriod));
  }

  /** Replaces a budget of the same name. */
  addBudget(spec: BudgetSpec) {
    this.world.step(() => this.plane.budgets.add(spec));
  }

  removeBudget(name: string) {
    this.world.step(() => this.plane.budgets.remove(qualified(name)));
  }

  /** Adds an admission webhook for evictions. Returns a function that removes it. */
  onEviction(webhook: Webhook) {
    this.plane.budgets.webhooks.add(webhook);
    return () => void this.plane.budgets.webhooks.delete(webhook);
  }

  /** Adds a Ready node that has no machine in the cloud. */
  addNode(spec: NodeSpec): Node {
    this.world.step(() => this.plane.nodes.register(spec));
    return this.plane.nodes.get(spec.name);
  }

  /** This and the next three act as someone other than a runner. */
  editNode(name: string, patch: NodePatch) {
    this.world.step(() => this.plane.nodes.edit(name, patch));
  }

  annotate = (name: string, annotations: Record<string, string | null>) => this.editNode(name, { annotations });
  cordon = (name: string, unschedulable = true) => this.editNode(name, { unschedulable });
  deleteNode = (name: string) => this.world.step(() => this.plane.nodes.remove(this.plane.nodes.get(name)));

  /**
   * Makes nodes unreachable, or with `False` not Ready, while their machines run on. Their pods are evicted after
   * five minutes, and then stay terminating. Returns a function that heals those that are left.
   */
  partition(names: readonly string[], ready: "Unknown" | "False" = "Unknown") {
    const { nodes } = this.plane;
    this.world.step(() => names.forEach((name) => nodes.setReady(name, ready)));
    const runs = (name: string) => (this.cloud.hosts.get(name)?.state ?? "running") === "running";
    return () =>
      this.world.step(() => {
        for (const name of names) if (this.view.nodes.get(name) && runs(name)) nodes.setReady(name, "True");
      });
  }

  /**
   * Disconnects every watch, which then shows the cluster as it was, or with `empty` as having nothing. Calls to the
   * cluster fail too, unless `unreachable` is false. Returns a function that ends this.
   */
  blind = (how: { empty?: boolean; unreachable?: boolean } = {}) => this.plane.blind(how);

  private workload(name: string) {
    const workload = this.plane.workloads.find(qualified(name));
    if (!workload) throw new Error(`There is no workload ${name}`);
    return workload;
  }
}
