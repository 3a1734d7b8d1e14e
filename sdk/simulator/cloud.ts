import type { Failure, Machine } from "../engine/model/cluster.js";
import { MachineError, type MachineRequest, type Machines, type Owner } from "../runtime/ports.js";
import { HOUR } from "../spec/duration.js";
import { LIMITS } from "../spec/limits.js";
import type { Shape } from "../spec/shape.js";
import { Capacity, cpuMetricOf, type ReservationSpec } from "./capacity.js";
import { type Behaviour, behaviourOfImage, join, type SimulatedMachine } from "./machine.js";
import type { Nodes } from "./nodes.js";
import { demandOf, failureOf, headroomOf, PROJECT } from "./supply.js";
import type { Tokens } from "./tokens.js";
import type { World } from "./world.js";

/** The longest that Compute Engine queues a flex-start request. */
const QUEUE_TIME = 2 * HOUR;

const NOBODY: Owner = { pool: "", id: "" };

const keyOf = ({ zone, name }: Pick<Machine, "name" | "zone">) => `${zone}/${name}`;

function report(machine: SimulatedMachine): Machine {
  machine.reported = true;
  const { name, id, zone, providerId, revision, machineType, spot, state, createdAt, expiresAt } = machine;
  return { name, id, zone, providerId, revision, machineType, spot, state, createdAt, expiresAt };
}

/** A cloud in memory, with the means to make it misbehave. */
export class SimulatedCloud {
  /** Every machine there has been, oldest first. */
  readonly history: SimulatedMachine[] = [];
  /** By node name: the machine that last joined as that node, even if it has gone. */
  readonly hosts = new Map<string, SimulatedMachine>();
  /** How long a list takes to show that a machine has come or gone. */
  listLag = 0;
  /** How long a sold-out machine shows in the list before it vanishes and its request fails. */
  soldOutShowsFor = 0;
  shapes: (zone: string) => Shape[] = () => this.world.settings.shapes;

  private readonly existing = new Map<string, SimulatedMachine>();
  private readonly doomed = new Map<string, SimulatedMachine>();
  private readonly capacity = new Capacity();
  /** Like Compute Engine, it answers a repeated request as it did the first time, even with a failure. */
  private readonly outcomes = new Map<string, SimulatedMachine | Failure>();
  private readonly behaviours = new Set<(request: MachineRequest) => Behaviour | undefined>();
  private readonly failures: { call: keyof Machines; failure: Failure; times: number }[] = [];
  private readonly lostReplies = { create: 0, delete: 0 };

  constructor(
    private readonly world: World,
    private readonly nodes: Nodes,
    private readonly tokens: Tokens,
  ) {}

  /** Those that exist now, being created and being deleted included. */
  get machines(): SimulatedMachine[] {
    return [...this.existing.values()];
  }

  /** Leaves `count` more machines of a family or type to be had. Deleting one of those puts it back. Without `spot`, it sets both kinds. */
  stock(family: string, count: number, where: { zone?: string; spot?: boolean } = {}) {
    for (const spot of where.spot === undefined ? [false, true] : [where.spot])
      this.capacity.setStock(family, count, { ...where, spot });
    this.world.step(() => this.serveQueue());
  }

  /** Limits the vCPUs of a family that may exist at once in a region. */
  quota(family: string, vcpus: number, where: { region?: string } = {}) {
    this.capacity.setQuota(cpuMetricOf(family), vcpus, where);
    this.world.step(() => this.serveQueue());
  }

  reserve(reservation: Omit<ReservationSpec, "project" | "specific"> & { specific?: boolean }) {
    this.capacity.reserve({ project: PROJECT, specific: true, ...reservation });
  }

  /** Fails the next calls before they take effect. Returns a function that ends this early. */
  failNext(call: keyof Machines, given: Failure["kind"] | Failure, times = 1) {
    const failure: Failure =
      typeof given === "string"
        ? {
            kind: given,
            scope: given === "denied" ? "all" : given === "quota" ? "region" : "zone",
            message: `simulated failure: ${given}`,
          }
        : given;
    const entry = { call, failure, times };
    this.failures.push(entry);
    return () => {
      entry.times = 0;
    };
  }

  /** The next calls take effect, and then fail with an unknown outcome. */
  loseReplies(times = 1, call: "create" | "delete" = "create") {
    this.lostReplies[call] = times;
  }

  /** Decides how machines that start from now on turn out. Returns a function that ends this. */
  behave(decide: (request: MachineRequest) => Behaviour | undefined) {
    this.behaviours.add(decide);
    return () => void this.behaviours.delete(decide);
  }

  /** The machine vanishes, or with `stop` stays in the list, stopped. Its Node stays either way. */
  preempt(name: string, { stop = false } = {}) {
    this.world.step(() => {
      const machine = this.named(name);
      this.halt(machine, "preempted");
      if (!stop) this.remove(machine);
    });
  }

  /** As an instance group does: another machine takes the name, and then the Node if that is still there. */
  recreate(name: string) {
    this.world.step(() => {
      const old = this.named(name);
      if (old.goneAt === undefined) this.preempt(name);
      if (!old.request) throw new Error(`Machine ${name} was copied, so there is no request to repeat`);
      const machine = this.add(old.owner, old.request);
      machine.reported = true;
      this.start(machine, old.request, () => true);
    });
  }

  /** Takes over machines of a real cloud, whose nodes are already in the view. */
  adopt(owner: Owner, machines: readonly Machine[]) {
    for (const given of machines) {
      const node = this.world.view.nodes.by("providerId", given.providerId)[0]?.name;
      this.expire(this.enter({ ...given, owner, node, reported: true }));
    }
  }

  /** The port, as one pool sees it. */
  machinesOf(owner: Owner): Machines {
    const find = (which: Pick<Machine, "name" | "zone">) => {
      const machine = this.existing.get(keyOf(which)) ?? this.doomed.get(keyOf(which));
      return machine?.owner.id === owner.id ? machine : undefined;
    };
    const call = <T>(name: keyof Machines, work: () => T | Promise<T>) => this.call(name, work);
    const { catalogue, honours } = this.world.settings;
    return {
      catalogue,
      honours,
      create: (request) => call("create", () => this.create(owner, request)),
      delete: (seen) => call("delete", () => this.delete(find(seen), seen.id)),
      get: (which) =>
        call("get", () => {
          const machine = find(which);
          return machine && report(machine);
        }),
      list: () =>
        call("list", () =>
          [...this.listed(), ...this.doomed.values()].filter((it) => it.owner.id === owner.id).map(report),
        ),
      inspect: (providerIds, { nodeConfig }) =>
        call("inspect", () =>
          this.adoptable(owner, providerIds).map(({ providerId, machineType, spot }) => ({
            providerId,
            nodeConfig: { machineType, spot },
            differences: machineType === nodeConfig.machineType ? [] : ["nodeConfig.machineType"],
          })),
        ),
      adopt: (adoptions) =>
        call("adopt", () => {
          for (const { providerId, revision } of adoptions)
            for (const machine of this.adoptable(owner, [providerId])) Object.assign(machine, { owner, revision });
        }),
      abandon: () =>
        call("abandon", () => {
          for (const machine of this.machines) if (machine.owner.id === owner.id) machine.owner = NOBODY;
        }),
      shapes: (zone) => call("shapes", () => this.shapes(zone)),
      headroom: (zone, { nodeConfig }) =>
        call("headroom", () => headroomOf(this.capacity, demandOf(catalogue, zone, nodeConfig))),
    };
  }

  private adoptable(owner: Owner, providerIds: readonly string[]) {
    const found = this.machines.filter(({ providerId }) => providerIds.includes(providerId));
    const taken = found.find((it) => it.owner !== NOBODY && it.owner.id !== owner.id);
    if (taken)
      throw new MachineError({
        kind: "invalid",
        scope: "all",
        message: `${taken.name} belongs to pool ${taken.owner.pool}`,
      });
    return found;
  }

  private async call<T>(name: keyof Machines, work: () => T | Promise<T>): Promise<T> {
    const planned = this.failures.find(({ call, times }) => call === name && times > 0);
    if (!planned) return this.world.step(work);
    planned.times--;
    this.world.note(`cloud ${name} failed: ${planned.failure.message}`);
    throw new MachineError(planned.failure);
  }

  private async reply(call: "create" | "delete", ms: number) {
    const lost = this.lostReplies[call]-- > 0;
    if (ms > 0) await new Promise<void>((resolve) => this.world.timeline.after(ms, resolve));
    if (lost) throw new MachineError({ kind: "unknown", scope: "zone", message: `the reply to a ${call} was lost` });
  }

  private listed(): SimulatedMachine[] {
    if (!this.listLag) return this.machines;
    const then = this.world.now() - this.listLag;
    return this.history.filter(({ createdAt, goneAt = Infinity }) => createdAt <= then && goneAt > then);
  }

  private async create(owner: Owner, request: MachineRequest): Promise<Machine> {
    const outcome = this.outcomes.get(request.requestId) ?? this.attempt(owner, request);
    this.outcomes.set(request.requestId, outcome);
    const { provision, boot } = this.world.settings;
    const isSoldOut = "kind" in outcome && outcome.kind === "stockout" && this.soldOutShowsFor > 0;
    if (isSoldOut) this.doomed.set(keyOf(request), { ...this.describe(owner, request), state: "running" });
    await this.reply("create", isSoldOut ? this.soldOutShowsFor : Math.min(provision, boot)).finally(() =>
      this.doomed.delete(keyOf(request)),
    );
    if ("kind" in outcome) throw new MachineError(outcome);
    if (outcome.goneAt === undefined) return report(outcome);
    throw new MachineError({ kind: "stockout", scope: "zone", message: `${request.name} was taken back at once` });
  }

  private attempt(owner: Owner, request: MachineRequest): SimulatedMachine | Failure {
    const { name, zone, template } = request;
    const holder = this.existing.get(keyOf(request));
    if (holder?.owner.id === owner.id) return holder;
    if (holder) return { kind: "invalid", scope: "zone", message: `the name ${name} is taken` };
    const { machineType } = template.nodeConfig;
    const { catalogue } = this.world.settings;
    if (!catalogue.shapeOf(machineType) && !this.shapes(zone).some((shape) => shape.machineType === machineType)) {
      return { kind: "invalid", scope: "zone", message: `machine type ${machineType} does not exist in ${zone}` };
    }
    this.world.announce({ kind: "createMachine", owner, request });
    const demand = demandOf(catalogue, zone, template.nodeConfig);
    const refusal = this.capacity.claim(demand);
    const failure = refusal && failureOf(refusal, demand);
    if (failure && !template.nodeConfig.flexStart) {
      this.world.note(`machine ${name} refused: ${failure.message}`);
      return failure;
    }
    const machine = Object.assign(this.add(owner, request), { demand });
    if (!failure) return this.start(machine, request);
    this.world.note(`machine ${name} queued in ${zone}`);
    this.world.after(QUEUE_TIME, () => machine.state === "queued" && this.remove(machine));
    return machine;
  }

  private async delete(machine: SimulatedMachine | undefined, id: string) {
    if (machine?.id !== id) return;
    const { teardown } = this.world.settings;
    this.world.announce({ kind: "deleteMachine", machine });
    this.halt(machine, "being deleted");
    if (teardown) this.world.after(teardown, () => this.remove(machine));
    else this.remove(machine);
    await this.reply("delete", teardown);
  }

  private add = (owner: Owner, request: MachineRequest) => this.enter(this.describe(owner, request));

  private describe(owner: Owner, request: MachineRequest): SimulatedMachine {
    const { name, zone, revision } = request;
    const { machineType, spot = false } = request.template.nodeConfig;
    const identity = { name, zone, id: this.world.unique(), providerId: `gce://simulated/${zone}/${name}` };
    const createdAt = this.world.now();
    return {
      ...identity,
      revision,
      machineType,
      spot,
      state: "queued",
      createdAt,
      owner,
      request,
      reported: false,
    };
  }

  private enter(machine: SimulatedMachine) {
    this.existing.set(keyOf(machine), machine);
    this.history.push(machine);
    if (machine.node) this.hosts.set(machine.node, machine);
    return machine;
  }

  private start(machine: SimulatedMachine, request: MachineRequest, welcome = this.tokens.isValid) {
    const { flexStart, maxRunDuration = flexStart ? LIMITS.longestWait : undefined } = request.template.nodeConfig;
    machine.state = "running";
    machine.reservation = this.capacity.reservationOf(machine.demand);
    machine.expiresAt = maxRunDuration && this.world.now() + maxRunDuration;
    this.world.note(
      `machine ${machine.name} created: ${machine.spot ? "Spot " : ""}${machine.machineType} in ${machine.zone}`,
    );
    this.expire(machine);

    const behaviour = behaviourOfImage(request);
    for (const decide of this.behaviours) Object.assign(behaviour, decide(request));
    this.world.after(behaviour.neverJoins ? Infinity : (behaviour.boot ?? this.world.settings.boot), () => {
      if (machine.state !== "running") return;
      if (!welcome(request.join.token))
        return this.world.note(`machine ${machine.name} has no valid token to join with`);
      machine.node = machine.name;
      this.hosts.set(machine.node, machine);
      join(this.world, this.nodes, machine, request, behaviour);
    });
    return machine;
  }

  private expire(machine: SimulatedMachine) {
    this.world.after((machine.expiresAt ?? Infinity) - this.world.now(), () => {
      this.halt(machine, "out of time");
      this.remove(machine);
    });
  }

  private serveQueue() {
    for (const machine of this.existing.values()) {
      const { state, request, demand } = machine;
      if (state === "queued" && request && demand && !this.capacity.claim(demand)) this.start(machine, request);
    }
  }

  private halt(machine: SimulatedMachine, why: string) {
    if (machine.state === "stopped") return;
    machine.state = "stopped";
    this.world.note(`machine ${machine.name} ${why}`);
    if (machine.node) this.nodes.silence(machine.node);
  }

  private remove(machine: SimulatedMachine) {
    if (machine.goneAt !== undefined) return;
    machine.state = "stopped";
    machine.goneAt = this.world.now();
    this.existing.delete(keyOf(machine));
    if (machine.demand) this.capacity.release(machine.demand);
    this.world.note(`machine ${machine.name} gone`);
    this.serveQueue();
  }

  private named(name: string): SimulatedMachine {
    const machine = this.history.findLast((it) => it.name === name);
    if (!machine) throw new Error(`There is no machine ${name}`);
    return machine;
  }
}
