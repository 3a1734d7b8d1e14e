/** One pool in the simulator, worked by the real runtime as `pulumi up` and the CLI would, with the guarantees watched. */
import assert from "node:assert/strict";
import type { NodeCommand } from "../../sdk/engine/model/node-commands.js";
import { describe } from "../../sdk/runtime/status/messages.js";
import { abandonPool, commandNodes, deletePool, type Remarks, steerPool } from "../../sdk/runtime/pool/operations.js";
import type { Owner } from "../../sdk/runtime/ports.js";
import type { Post, Probe } from "../../sdk/runtime/pool/probe.js";
import { openSession, type Session } from "../../sdk/runtime/session.js";
import { asPool } from "../../sdk/runtime/pool/resource.js";
import { control, runManager, type Supervisor } from "../../sdk/runtime/run/manager.js";
import { type Settings, Simulator } from "../../sdk/simulator/index.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { UserError } from "../../sdk/spec/errors.js";
import { Label } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Verb } from "../../sdk/spec/stored.js";
import type { Rule } from "../invariants/judge.js";
import { Guard } from "./guard.js";
import { OWNERSHIP, update } from "./update.js";

export const [A, B, C] = ["us-central1-a", "us-central1-b", "us-central1-c"] as const;

export interface SceneOptions extends Partial<Settings> {
  /** Share another scene's cluster. */
  sim?: Simulator;
  /** Days of virtual time go faster with a long one. */
  leaseDuration?: number;
  /** The time between lists of the machines while nothing changes. Days go faster with a long one too. */
  resync?: number;
  probe?: Probe;
  post?: Post;
  /** The driver has no catalogue of its own, as a driver module has none. */
  listsShapesOnly?: boolean;
  /** The parts of the guarantees that do not apply. Say in the test why. */
  waive?: Rule[];
}

/** Every scene has this secret, which the judge looks for in all that the runners write and print. */
const ACCESS_TOKEN = "token-for-the-simulated-cloud";

let serial = 0;

export class Scene {
  readonly sim: Simulator;
  readonly guard: Guard;
  /** What the runners have printed, each line with its time in seconds. */
  readonly output: string[] = [];
  input: PoolInput;

  constructor(
    input: Partial<PoolInput> = {},
    private readonly options: SceneOptions = {},
  ) {
    if (!options.sim) serial = 0;
    this.sim = options.sim ?? new Simulator(options);
    this.input = {
      name: "web",
      cloud: { kind: "gce", project: "simulated", accessToken: ACCESS_TOKEN },
      nodeLocations: [A],
      nodeCount: input.autoscaling ? undefined : 3,
      version: "1.33.1",
      nodeConfig: { machineType: "n2-standard-4" },
      ...input,
    };
    this.guard = new Guard(this.sim, this.input.name);
    this.guard.waive(...(options.waive ?? []));
    this.guard.judge.keepSecret(ACCESS_TOKEN);
  }

  /** A scene whose pool is Ready. */
  static async ready(...args: ConstructorParameters<typeof Scene>) {
    const scene = new Scene(...args);
    await scene.up();
    scene.guard.reset();
    return scene;
  }

  get status() {
    const status = asPool(this.sim.pools.get(this.input.name))?.status;
    assert.ok(status, "the pool has no status");
    return status;
  }

  get nodes() {
    return this.sim.view.nodes.all().filter((node) => node.labels[Label.pool] === this.input.name);
  }

  get names() {
    return this.nodes.map((node) => node.name).sort();
  }

  get versions() {
    return this.nodes.map((node) => node.version).sort();
  }

  get machines() {
    return this.sim.cloud.machines.filter((machine) => machine.owner.pool === this.input.name);
  }

  get text() {
    return this.output.join("\n");
  }

  print = (line: string) => {
    this.output.push(`${(this.sim.elapsed / 1000).toFixed(0).padStart(6)}s ${line}`);
    this.guard.judge.tell((judge) => judge.text("a printed line", line));
  };

  /** Starts a runner in the background. `done` stays pending for ever if the runner is killed. */
  runner<T>(kind: string, work: (session: Session) => Promise<T>, skew = 0) {
    const connection = this.sim.connect({ skew });
    this.guard.judge.watchRunner(connection);
    const stopping = new AbortController();
    const { cluster, clock } = connection;
    const { leaseDuration = 15_000, resync, probe, post } = this.options;
    const ports = {
      cluster,
      clock,
      leaseDuration,
      signal: stopping.signal,
      unique: () => String(++serial),
      ...(resync && { resync }),
      ...(probe && { probe }),
      ...(post && { post }),
    };
    const driverOf = (owner: Owner) => ({
      ...connection.machines(owner),
      ...(this.options.listsShapesOnly && { catalogue: undefined }),
    });
    const done = Promise.resolve()
      .then(() => openSession(kind, { ...ports, machines: (_, owner) => driverOf(owner) }))
      .then(work)
      .finally(cluster.close);
    done.catch((error: unknown) => this.guard.judge.tell((judge) => judge.text("an error", String(error))));
    return { connection, done, kill: connection.kill, stop: () => stopping.abort() };
  }

  /** Edits the program, and starts `pulumi up`. */
  startUp(changes: Partial<PoolInput> = {}) {
    const input = (this.input = { ...this.input, ...changes });
    return this.runner("pulumi", (session) => update(session, input, this.print, this.guard.judge.tell));
  }

  up = (changes?: Partial<PoolInput>) => this.sim.run(this.startUp(changes).done);

  /** Gives the error that `pulumi up` ends with. */
  failingUp = (changes?: Partial<PoolInput>) => this.failure(this.startUp(changes));

  async failure({ done }: { done: Promise<unknown> }): Promise<string> {
    const error = await this.sim.run(
      done.then(
        () => undefined,
        (error: Error) => error,
      ),
    );
    assert.ok(error, `it should have failed:\n${this.text}`);
    if (!(error instanceof UserError)) throw error;
    return error.message;
  }

  /** Serves every pool of the cluster. */
  startController(skew = 0) {
    const state = { leading: false };
    const onLead = (leading: boolean) => void (state.leading = leading);
    return Object.assign(
      state,
      this.runner("controller", (session) => control(session, this.supervisor, { onLead }), skew),
    );
  }

  /** As `nodepools run --once`. */
  once = () => this.sim.run(this.runner("cli", (it) => runManager(it, this.supervisor, { once: true })).done, 3 * HOUR);

  /** The loops that have given up. */
  readonly failures: string[] = [];

  readonly supervisor: Supervisor = {
    pool: (name) => ({
      onStatus: (_, decision) => decision?.events.forEach((event) => this.print(`${name}: ${describe(event)}`)),
    }),
    group: (name = "autoscaler") => ({ onScaling: (_, lines) => lines.forEach((it) => this.print(`${name}: ${it}`)) }),
    onFailure: (name, message) => void this.failures.push(`${name}: ${message}`),
  };

  startCommand = (verb: Verb, remarks?: Remarks) =>
    this.runner("cli", (session) => steerPool(session, this.input.name, verb, this.print, remarks));

  command = (verb: Verb, remarks?: Remarks) => this.sim.run(this.startCommand(verb, remarks).done);

  /** As `nodepools hold`, `unhold` and `force`. Their writes are an operator's, and no runner's. */
  commandNode(verb: NodeCommand["verb"], name: string, reason?: string) {
    const nodes = this.nodes.filter((node) => node.name === name);
    const cluster = this.sim.plane.client(() => {});
    cluster.patchNode = async (node, patch) => this.sim.editNode(node.name, patch);
    return commandNodes(cluster, nodes, verb, reason);
  }

  startDestroy(teardown = false) {
    return this.runner("pulumi", async (session) => {
      const pool = this.input.name;
      await deletePool(session, pool, OWNERSHIP, teardown, this.print);
      this.guard.judge.outcome({ pool, command: "destroy", result: "succeeded" });
    });
  }

  startAbandon = () => this.runner("pulumi", (session) => abandonPool(session, this.input.name, OWNERSHIP, this.print));

  /** A pool that is yet to be created, and that adopts these nodes once they have been handed back. */
  async successor(changes: Partial<PoolInput> = {}) {
    await this.sim.run(this.startAbandon().done);
    const adopt = { nodeSelector: { [Label.machineType]: this.input.nodeConfig.machineType } };
    return new Scene({ ...this.input, name: "next", adopt, ...changes }, { sim: this.sim });
  }

  destroy = (teardown?: boolean) => this.sim.run(this.startDestroy(teardown).done);

  untilPhase = (phase: string) =>
    this.sim.until(() => asPool(this.sim.pools.get(this.input.name))?.status?.phase === phase);

  /** A Deployment with a budget that lets one pod go at a time, once its pods are ready. */
  async app(name: string, replicas: number, more: Partial<Parameters<Simulator["deploy"]>[0]> = {}) {
    this.sim.deploy({ name, replicas, ...more });
    this.sim.addBudget({ name });
    await this.sim.until(() => this.sim.podsOf(name).every((pod) => pod.ready));
  }
}
