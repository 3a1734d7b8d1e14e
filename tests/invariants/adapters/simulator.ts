/** Shows a simulated cluster to the judge. A breach fails `sim.run`, `sim.until` or `sim.advance` at once. */
import assert from "node:assert/strict";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import type { Lease, MachineRequest } from "../../../sdk/runtime/ports.js";
import type { Call, Connection, Effect, SimulatedMachine, Simulator } from "../../../sdk/simulator/index.js";
import { Label } from "../../../sdk/spec/names.js";
import { Judge, type JudgeOptions } from "../judge.js";
import { controllerOf, nameOf, namespaceOf } from "../model/objects.js";
import type { Act, Machine, PoolResource, Workload, World } from "../model/world.js";
import { once, rawBudget, rawNode, rawPod, rawVolume } from "./simulated-objects.js";

const LINES_IN_ERRORS = 40;
/** A decision, the write of its record and the call itself each take one latency. */
const CALLS_BEHIND = 3;

const machineFrom = once((machine: SimulatedMachine): Machine => ({
  name: machine.name,
  zone: machine.zone,
  providerId: machine.providerId,
  revision: machine.revision,
  image: machine.request?.template.nodeConfig.image,
  get pool() {
    return machine.owner.pool;
  },
  get running() {
    return machine.state === "running";
  },
  get exists() {
    return machine.goneAt === undefined;
  },
  get unreported() {
    return !machine.reported && machine.node === undefined;
  },
}));

function workloadOf({ view, plane }: Simulator, pod: V1Pod): Workload | undefined {
  const { kind, name } = controllerOf(pod) ?? {};
  if (!kind) return undefined;
  const id = `${namespaceOf(pod)}/${name}`;
  const key = `${kind} ${id}`;
  const replicas = plane.workloads.named(key)?.replicas;
  const deployment = kind === "Deployment" ? view.deployments.get(id) : undefined;
  const strategy = deployment && {
    type: deployment.recreates ? "Recreate" : "RollingUpdate",
    rollingUpdate: { maxUnavailable: deployment.maxUnavailable, maxSurge: deployment.maxSurge },
  };
  const ordered = kind === "StatefulSet" && view.statefulSets.get(id)?.ordered;
  return { key, kind, spec: { replicas, strategy, podManagementPolicy: ordered ? "OrderedReady" : undefined } };
}

function worldOf(sim: Simulator): World {
  const { view, cloud, plane } = sim;
  return {
    now: sim.clock.now,
    lag: CALLS_BEHIND * sim.settings.latency,
    nodes: () => view.nodes.all().map(rawNode),
    node(name = "") {
      const node = view.nodes.get(name);
      return node && rawNode(node);
    },
    pods: () => view.pods.all().map(rawPod),
    podsOn: (node) => view.pods.by("node", node).map(rawPod),
    podsOf: (workload) => view.pods.by("workload", workload).map(rawPod),
    workloadOf: (pod) => workloadOf(sim, pod),
    budgetsIn: (namespace) => view.pdbs.all().flatMap((it) => (it.namespace === namespace ? rawBudget(it) : [])),
    hasQuota: (namespace) => plane.workloads.quotas.has(namespace),
    volumes: () => view.volumes.all().map(rawVolume),
    machines: () => cloud.machines.map(machineFrom),
    machineOf(node) {
      const host = cloud.hosts.get(nameOf(node));
      return host && host.providerId === node.spec?.providerID ? machineFrom(host) : undefined;
    },
    joinTokens: () => plane.tokens.issued,
    welcomeMachines: plane.tokens.outstanding,
  };
}

function actOf(world: World, effect: Effect): Act | undefined {
  switch (effect.kind) {
    case "createMachine": {
      const { name, zone, revision, template } = effect.request;
      const machine = { name, zone, revision, pool: effect.owner.pool, image: template.nodeConfig.image };
      return { kind: "createMachine", machine };
    }
    case "deleteMachine": {
      const [machine, node] = [machineFrom(effect.machine), world.node(effect.machine.node)];
      return { kind: "deleteMachine", machine, node: node && world.machineOf(node) === machine ? node : undefined };
    }
    case "patchNode":
      return { kind: "patchNode", node: rawNode(effect.node), after: rawNode(effect.after) };
    case "deleteNode":
      return { kind: "deleteNode", node: rawNode(effect.node) };
    case "evict":
    case "deletePod": {
      const node = world.node(effect.pod.node);
      return node && { kind: effect.kind === "evict" ? "evictPod" : "deletePod", pod: rawPod(effect.pod), node };
    }
  }
}

/** The name of the machine that a call would buy, or whose node or pod it would take. */
function machineIn({ port, method, args: [subject, change] }: Call) {
  const { name, node } = (subject ?? {}) as { name?: string; node?: string };
  if (port === "machines") return method === "create" || method === "delete" ? name : undefined;
  if (method === "evict" || method === "deletePod") return node;
  const cordons = method === "patchNode" && (change as { unschedulable?: boolean }).unschedulable;
  return cordons || method === "deleteNode" ? name : undefined;
}

export class SimulatorJudge extends Judge {
  readonly stop: () => void;
  private nodesSeen = new Map<string, V1Node>();
  private readonly poolsSeen = new WeakSet<object>();
  private versionSeen = -1;
  private eventsSeen = 0;
  private blindSince = Infinity;
  private stopped = false;

  constructor(
    private readonly sim: Simulator,
    options?: JudgeOptions,
    world = worldOf(sim),
  ) {
    const fail = (breach: string) => {
      const message = [`${breach}. Last:`, ...sim.lastLines(LINES_IN_ERRORS)].join("\n");
      if (!this.stopped) assert.fail(message);
    };
    super(world, fail, options);
    const stops = [
      sim.onStep(() => this.catchUp()),
      sim.onEffect((effect) => {
        const act = actOf(world, effect);
        if (act) this.act(act);
      }),
    ];
    this.stop = () => {
      this.stopped = true;
      for (const stop of stops) stop();
    };
    this.catchUp();
  }

  /** Judges the runner's calls as it sends them. Who it is shows in the leases that it writes. */
  watchRunner(connection: Connection) {
    const { clock, plane } = this.sim;
    const leases = new Map<string, { holder: string; until: number }>();
    connection.intercept((call, proceed) => {
      if (call.port === "leases" && (call.method === "create" || call.method === "replaceSpec")) {
        const [target, { holder, duration }] = call.args as [string | { name: string }, Lease];
        leases.set(typeof target === "string" ? target : target.name, { holder, until: clock.now() + duration });
      }
      const machine = this.stopped ? undefined : machineIn(call);
      const pool = machine && this.poolOf(machine, call);
      if (!pool) return proceed();
      const lease = leases.get(`pool-${pool}`);
      const holder = plane.leases.all.get(`pool-${pool}`)?.spec.holder;
      const request = {
        what: `${call.method} for ${machine}`,
        pool,
        removes: call.method !== "create",
        holdsLease: !!holder && holder === lease?.holder && clock.now() <= lease.until,
        blind: this.blindSince < clock.now() - CALLS_BEHIND * this.sim.settings.latency,
      };
      this.tell((judge) => judge.request(request));
      return proceed();
    });
  }

  /** For a runner's own code, which would catch a breach that was thrown at it. */
  tell = (remark: (judge: Judge) => void) => {
    try {
      remark(this);
    } catch (error) {
      this.sim.fail(error);
    }
  };

  private poolOf(machine: string, { method, args: [request] }: Call) {
    if (method === "create") return (request as MachineRequest).labels[Label.pool];
    const { hosts, history } = this.sim.cloud;
    return (hosts.get(machine) ?? history.findLast(({ name }) => name === machine))?.owner.pool;
  }

  private catchUp() {
    const { view, pools, events, plane, clock } = this.sim;
    this.blindSince = plane.outage ? Math.min(this.blindSince, clock.now()) : Infinity;
    if (view.nodes.version !== this.versionSeen) {
      const before = this.nodesSeen;
      this.versionSeen = view.nodes.version;
      this.nodesSeen = new Map(view.nodes.all().map((node) => [node.name, rawNode(node)]));
      for (const [name, node] of this.nodesSeen)
        if (before.get(name) !== node) this.nodeChanged(before.get(name), node);
    }
    for (const doc of pools.values()) {
      if (this.poolsSeen.has(doc)) continue;
      this.poolsSeen.add(doc);
      const { name, uid, generation, spec, status } = doc;
      this.poolChanged({ metadata: { name, uid, generation }, spec, status } as PoolResource);
    }
    while (this.eventsSeen < events.length) this.text("an Event", events[this.eventsSeen++]?.message ?? "");
  }
}
