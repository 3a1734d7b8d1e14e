/** Checks the product's guarantees against the simulated world. It trusts nothing that a runner says of itself. */
import assert from "node:assert/strict";
import { idOf, workloadOf } from "../../sdk/engine/cluster-view.js";
import { volumeMisfit } from "../../sdk/engine/fit-node.js";
import type { Node, Pod } from "../../sdk/engine/world.js";
import type { Effect, SimulatedMachine, Simulator } from "../../sdk/simulator/index.js";
import { isLive } from "../../sdk/engine/pods.js";
import { Annotation, Label } from "../../sdk/spec/names.js";
import { Moves } from "./moves.js";

export interface Limits {
  pool: string;
  /** In each zone, or by zone. Set it to 0 before the pool is deleted. */
  size: number | Record<string, number>;
  /** For blue-green, the size. */
  maxSurge: number;
  maxUnavailable: number;
  recycleDeletesFirst?: boolean;
  /** The user chose to force pods out, which waives the guarantee to workloads. */
  force?: boolean;
  /** The user chose to have a pod that is not ready deleted past its budget. */
  deleteUnhealthyPods?: boolean;
  /** Text that must show nowhere, besides join tokens. */
  secrets?: string[];
}

const JOIN_TOKEN = /[a-z0-9]{6}\.[a-z0-9]{16}/g;
/** Requests to us, which are ours to clear. */
const REQUESTS = [Annotation.recycle, Annotation.delete].map((key) => `annotation ${key}`);

const zoneOf = (node: Node) => node.labels[Label.zone] ?? "";
const livesWithNode = (pod: Pod) => pod.mirror || pod.owner?.kind === "DaemonSet";

class Guarantees {
  /** Over all zones, with those being created or deleted. */
  peakMachines = 0;
  /** Over all zones, since the pool first had its full size, whoever caused the dip. */
  fewestUsable = Infinity;
  moves: Moves;

  /** Machines that a runner has asked to delete. */
  private readonly condemned = new Set<SimulatedMachine>();
  private scanned = { events: 0, pool: "" };
  private readonly failedAt = new Map<string, number>();
  private record = "";
  private measured = "";
  readonly stop: () => void;

  constructor(
    private readonly sim: Simulator,
    /** Change these as the test changes the pool. */
    readonly limits: Limits,
  ) {
    this.moves = new Moves(sim.view);
    const stops = [sim.onEffect((effect) => this.judge(effect)), sim.onStep(() => this.inspect())];
    this.stop = () => stops.forEach((stop) => stop());
    this.inspect();
  }

  /** Starts the measurements afresh, as between creating a pool and upgrading it. */
  reset() {
    [this.peakMachines, this.fewestUsable, this.measured] = [0, Infinity, ""];
    this.moves = new Moves(this.sim.view);
    this.inspect();
  }

  /** For a pool at rest: every machine has its Node, every Node its machine, and no join token still works. */
  assertNoLeak() {
    const machines = this.machines();
    const joined = new Set(this.nodes().map((node) => this.hostOf(node)));
    const leaks = [
      ...machines.filter((it) => !joined.has(it)).map(({ name }) => `machine ${name} has no node`),
      ...machines.filter((it) => it.state === "stopped").map(({ name }) => `machine ${name} is stopped`),
      ...this.nodes().flatMap((node) => (this.hostOf(node) ? [] : `node ${node.name} has no machine`)),
      ...this.sim.plane.tokens
        .outstanding()
        .filter((machine) => machine.replace(/-[^-]+-[^-]+$/, "") === this.limits.pool)
        .map((machine) => `the join token of ${machine} still works`),
    ];
    for (const zone of new Set(machines.map((it) => it.zone))) {
      const count = machines.filter((it) => it.zone === zone).length;
      if (count > this.sizeOf(zone)) leaks.push(`${zone} has ${count} machines for a size of ${this.sizeOf(zone)}`);
    }
    this.require(!leaks.length, "No leak", leaks.join("; "));
  }

  private require(holds: unknown, guarantee: string, breach: string) {
    if (!holds) assert.fail([`${guarantee}: ${breach}. Last:`, ...this.sim.lastLines(40)].join("\n"));
  }

  private sizeOf(zone: string) {
    const { size } = this.limits;
    return typeof size === "number" ? size : (size[zone] ?? 0);
  }

  private isOurs = ({ owner }: Pick<SimulatedMachine, "owner">) => owner.pool === this.limits.pool;
  private machines = () => this.sim.cloud.machines.filter(this.isOurs);
  private nodes = () =>
    this.sim.view.nodes.all().filter((node) => this.lastHostOf(node)?.owner.pool === this.limits.pool);
  private lastHostOf = ({ name, providerId }: Node) =>
    [this.sim.cloud.hosts.get(name)].find((it) => it?.providerId === providerId);
  private hostOf = (node: Node) => [this.lastHostOf(node)].find((it) => it?.goneAt === undefined);

  /** A machine that the cloud took counts until its Node shows it, since no runner can know sooner. */
  private isUsable(node: Node) {
    const host = this.lastHostOf(node);
    if (!host || node.ready !== "True" || node.unschedulable) return false;
    return node.annotations[Annotation.admitted] === host.id && !this.condemned.has(host);
  }

  private inspect() {
    const { view, pools, events } = this.sim;
    const machines = this.machines();
    this.peakMachines = Math.max(this.peakMachines, machines.length);
    const state = `${view.nodes.version} ${this.condemned.size}`;
    if (state !== this.measured) this.measureUsable(machines);
    this.measured = state;

    const doc = pools.get(this.limits.pool);
    if (doc && doc.resourceVersion !== this.scanned.pool) {
      this.record = JSON.stringify(doc.status ?? null);
      this.scan("the custom resource", JSON.stringify(doc.spec) + this.record);
    }
    for (const event of events.slice(this.scanned.events)) this.scan("an event", JSON.stringify(event));
    this.scanned = { events: events.length, pool: doc?.resourceVersion ?? "" };

    for (const { name, reported, node } of doc ? machines : []) {
      this.require(
        reported || node || this.record.includes(name),
        "No leak",
        `${name} was forgotten with its outcome unknown`,
      );
    }
    this.moves.follow();
  }

  private measureUsable(machines: SimulatedMachine[]) {
    for (const { uid, ready } of this.nodes()) {
      if (ready === "True") this.failedAt.delete(uid);
      else if (!this.failedAt.has(uid)) this.failedAt.set(uid, this.sim.clock.now());
    }
    const { size } = this.limits;
    const zones = typeof size === "number" ? [...new Set(machines.map((it) => it.zone))] : Object.keys(size);
    const full = zones.reduce((sum, zone) => sum + this.sizeOf(zone), 0);
    const usable = this.nodes().filter((node) => this.isUsable(node)).length;
    if (this.fewestUsable < Infinity || (full > 0 && usable >= full)) {
      this.fewestUsable = Math.min(this.fewestUsable, usable);
    }
  }

  private scan(where: string, text: string) {
    const token = text.match(JOIN_TOKEN)?.some((it) => this.sim.plane.tokens.issued.has(it));
    this.require(!token, "Secrets", `${where} holds a join token`);
    this.require(!this.limits.secrets?.some((it) => text.includes(it)), "Secrets", `${where} holds a secret`);
  }

  private judge(effect: Effect) {
    const { view, cloud } = this.sim;
    switch (effect.kind) {
      case "createMachine": {
        if (!this.isOurs(effect)) return;
        const { name, zone } = effect.request;
        const count = this.machines().filter((it) => it.zone === zone).length + 1;
        const most = this.sizeOf(zone) + this.limits.maxSurge;
        this.require(count <= most, "Budget", `${name} makes ${count} machines in ${zone}, over ${most}`);
        this.require(this.record.includes(name), "No leak", `${name} was created with no intent on record`);
        return this.require(!cloud.machines.some((it) => it.name === name), "No leak", `${name} exists in two zones`);
      }
      case "deleteMachine": {
        if (!this.isOurs(effect.machine)) return;
        const node = view.nodes.get(effect.machine.node ?? "");
        if (node && this.lastHostOf(node) === effect.machine) this.judgeRemoval(node);
        return void this.condemned.add(effect.machine);
      }
      case "deleteNode":
        if (this.claims(effect.node)) this.judgeRemoval(effect.node);
        return;
      case "patchNode": {
        const { node, after } = effect;
        if (!this.claims(node)) return;
        const undone = effect.undone.filter((mark) => !REQUESTS.includes(mark));
        this.require(!undone.length, "Ownership", `someone else's ${undone.join(", ")} was removed from ${node.name}`);
        if (!this.isUsable(after)) this.judgeLoss(node);
        return;
      }
      case "evict":
      case "deletePod": {
        const node = view.nodes.get(effect.pod.node ?? "");
        if (!node || !this.claims(node) || !isLive(effect.pod)) return;
        this.moves.count(effect.pod);
        if (this.serves(node)) this.judgeDisruption(effect.pod, effect.kind === "evict");
      }
    }
  }

  /** Whether the node is this pool's. Another pool's is for its own watcher, and one of no pool is for nobody. */
  private claims(node: Node): boolean {
    const host = this.lastHostOf(node);
    this.require(host, "Ownership", `${node.name} is not on a pool's machine, but was touched`);
    return host !== undefined && this.isOurs(host);
  }

  private serves = (node: Node) => this.lastHostOf(node)?.state === "running";

  /** A runner cannot know of a failure that comes between its decision and its call. */
  private hasJustFailed(node: Node) {
    const { clock, settings } = this.sim;
    return node.ready !== "True" && clock.now() - (this.failedAt.get(node.uid) ?? clock.now()) < 3 * settings.latency;
  }

  private judgeLoss(node: Node) {
    if (!this.isUsable(node) || !this.serves(node)) return;
    const zone = zoneOf(node);
    // A recycle swaps one node for another, so the others that are missing are not its doing.
    const swapped = node.annotations[Annotation.recycle] === "true" && !this.limits.recycleDeletesFirst;
    const left =
      this.nodes().filter(
        (it) =>
          zoneOf(it) === zone && (this.isUsable(it) || this.hasJustFailed(it) || (swapped && it.ready !== "True")),
      ).length - 1;
    const fewest = this.sizeOf(zone) - this.limits.maxUnavailable;
    this.require(
      left >= fewest,
      "Budget",
      `taking ${node.name} leaves ${left} usable nodes in ${zone}, under ${fewest}`,
    );
  }

  private judgeRemoval(node: Node) {
    this.judgeLoss(node);
    if (!this.serves(node) || this.limits.force) return;
    const { view } = this.sim;
    const pods = view.pods.by("node", node.name);
    for (const pod of pods) if (isLive(pod) && !livesWithNode(pod)) this.judgeDisruption(pod, false);
    const spared = [...pods.filter(livesWithNode), ...view.pods.all().filter((pod) => pod.safeToEvict)];
    const expendable = new Set(spared.flatMap((pod) => view.volumesOf(pod)));
    for (const volume of view.volumes.all()) {
      const lost = volume.local && volume.nodeAffinity && !volumeMisfit([volume], node, undefined);
      this.require(!lost || expendable.has(volume), "Workloads", `local volume ${volume.name} went with ${node.name}`);
    }
  }

  /** `asked` is true where the Eviction API has already consulted the budgets. */
  private judgeDisruption(pod: Pod, asked: boolean) {
    if (this.limits.force || livesWithNode(pod)) return;
    const { view, plane } = this.sim;
    const check = (holds: unknown, breach: string) => this.require(holds, "Workloads", `${idOf(pod)} ${breach}`);
    check(pod.safeToEvict || pod.owner, "has no controller, and was destroyed");
    check(pod.safeToEvict || !view.volumesOf(pod).some((it) => it.local), "was parted from its local volume");
    if (!asked && (pod.ready || !this.limits.deleteUnhealthyPods)) {
      const { refusal, spends } = plane.budgets.verdict(pod);
      check(!refusal && !spends, "went without its budget being asked");
    }
    if (!pod.ready || view.budgetsOf(pod).length || pod.owner?.kind === "Job") return;
    const others = view.pods.by("workload", workloadOf(pod) ?? "").filter((it) => it !== pod && isLive(it));
    const starting = others.some((it) => !it.ready && !it.crashLooping && !it.unschedulable);
    const seemsReady = (it: Pod) =>
      it.ready || this.nodes().some((on) => on.name === it.node && this.hasJustFailed(on));
    check(!starting || others.some(seemsReady), "was the last ready pod, while another was starting");
  }
}

/** From now on, a broken guarantee fails `sim.run`, `sim.until` or `sim.advance` with the end of the transcript. */
export const watchGuarantees = (sim: Simulator, limits: Limits) => new Guarantees(sim, limits);
