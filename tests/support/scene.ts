/** One pool in the simulator, worked by the real runtime as `pulumi up` and the CLI would, with the guarantees watched. */
import assert from "node:assert/strict";
import { describe } from "../../sdk/runtime/describe.js";
import { drive, failureOf } from "../../sdk/runtime/drive.js";
import { applyPool, deletePool, steerPool } from "../../sdk/runtime/operations.js";
import type { Probe } from "../../sdk/runtime/probe.js";
import { openSession, type Session } from "../../sdk/runtime/session.js";
import { asPool } from "../../sdk/runtime/stored-pool.js";
import { control, supervise, type Supervisor } from "../../sdk/runtime/supervise.js";
import { type Settings, Simulator } from "../../sdk/simulator/index.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { UserError } from "../../sdk/spec/errors.js";
import { Label } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Verb } from "../../sdk/spec/stored.js";
import { watchGuarantees } from "./guarantees.js";

export const [A, B, C] = ["us-central1-a", "us-central1-b", "us-central1-c"] as const;

export interface SceneOptions extends Partial<Settings> {
  /** Share another scene's cluster. */
  sim?: Simulator;
  /** Days of virtual time go faster with a long one. */
  leaseDuration?: number;
  /** The time between lists of the machines while nothing changes. Days go faster with a long one too. */
  resync?: number;
  probe?: Probe;
}

let serial = 0;

export class Scene {
  readonly sim: Simulator;
  readonly guard: ReturnType<typeof watchGuarantees>;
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
      cloud: { kind: "gce", project: "simulated" },
      nodeLocations: [A],
      nodeCount: input.autoscaling ? undefined : 3,
      version: "1.33.1",
      nodeConfig: { machineType: "n2-standard-4" },
      ...input,
    };
    this.guard = watchGuarantees(this.sim, { pool: this.input.name, size: 0, maxSurge: 0, maxUnavailable: 0 });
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

  print = (line: string) => void this.output.push(`${(this.sim.elapsed / 1000).toFixed(0).padStart(6)}s ${line}`);

  /** Starts a runner in the background. `done` stays pending for ever if the runner is killed. */
  runner<T>(kind: string, work: (session: Session) => Promise<T>, skew = 0) {
    const connection = this.sim.connect({ skew });
    const stopping = new AbortController();
    const { cluster, clock } = connection;
    const { leaseDuration = 15_000, resync, probe } = this.options;
    const ports = {
      cluster,
      clock,
      leaseDuration,
      signal: stopping.signal,
      unique: () => String(++serial),
      ...(resync && { resync }),
      ...(probe && { probe }),
    };
    const done = Promise.resolve()
      .then(() => openSession(kind, { ...ports, machines: (_, owner) => connection.machines(owner) }))
      .then(work)
      .finally(cluster.close);
    done.catch(() => undefined);
    return { connection, done, kill: connection.kill, stop: () => stopping.abort() };
  }

  /** Edits the program, and starts `pulumi up`. The watched limits follow the program, and stay wide during a change. */
  startUp(changes: Partial<PoolInput> = {}) {
    const input = (this.input = { ...this.input, ...changes });
    this.followLimits();
    return this.runner("pulumi", async (session) => {
      await applyPool(session, input, { owner: "test" });
      const status = await drive(session, input.name, {
        print: this.print,
        detach: input.detach,
        linger: !input.detach,
      });
      const failure = status && failureOf(input.name, status);
      if (failure) throw new UserError(failure);
      if (status?.state === "settled") this.followLimits(true);
    });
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
  once = () => this.sim.run(this.runner("cli", (it) => supervise(it, this.supervisor, { once: true })).done, 3 * HOUR);

  /** The loops that have given up. */
  readonly failures: string[] = [];

  readonly supervisor: Supervisor = {
    pool: (name) => ({
      onStatus: (_, decision) => decision?.events.forEach((event) => this.print(`${name}: ${describe(event)}`)),
    }),
    group: (name = "autoscaler") => ({ onScaling: (_, lines) => lines.forEach((it) => this.print(`${name}: ${it}`)) }),
    onFailure: (name, message) => void this.failures.push(`${name}: ${message}`),
  };

  startCommand = (verb: Verb) => this.runner("cli", (session) => steerPool(session, this.input.name, verb, this.print));

  command = (verb: Verb) => this.sim.run(this.startCommand(verb).done);

  startDestroy(teardown = false) {
    Object.assign(this.guard.limits, { size: 0, maxSurge: Infinity }, teardown && { force: true });
    return this.runner("pulumi", (session) =>
      deletePool(session, this.input.name, { owner: "test" }, teardown, this.print),
    );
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

  private followLimits(settled = false) {
    const { nodeLocations, nodeCount, autoscaling, upgradeSettings = {}, drain, recycleDeletesFirst } = this.input;
    const { limits } = this.guard;
    // Autoscaled blue-green cordons all of blue before green has a node.
    const fromZero = !settled && upgradeSettings.blueGreenSettings?.autoscaledRolloutPolicy;
    const size = fromZero ? 0 : (nodeCount ?? autoscaling?.minNodeCount ?? 0);
    const most = nodeCount ?? autoscaling?.maxNodeCount ?? autoscaling?.totalMaxNodeCount ?? 0;
    const surge = upgradeSettings.strategy === "BLUE_GREEN" ? most : (upgradeSettings.maxSurge ?? 1);
    const before = settled
      ? 0
      : Math.max(0, ...nodeLocations.map((zone) => this.machines.filter((it) => it.zone === zone).length));
    limits.size = Object.fromEntries(nodeLocations.map((zone) => [zone, size]));
    // A pool that shrinks while it rolls is measured from the size that it had.
    const shrinking = !settled && (this.most > most || (this.shrinking && before > most));
    limits.maxSurge = surge + (shrinking ? Math.max(this.most, before) : most) - size;
    const { maxUnavailable = 0, maxParallel = 20 } = upgradeSettings;
    limits.recycleDeletesFirst = recycleDeletesFirst;
    limits.maxUnavailable = Math.max(
      maxUnavailable === "auto" ? maxParallel - surge : maxUnavailable,
      Number(recycleDeletesFirst ?? 0),
    );
    limits.force = drain?.onTimeout === "force";
    limits.deleteUnhealthyPods = drain?.deleteUnhealthyPods;
    [this.most, this.shrinking] = [most, shrinking];
  }

  private most = 0;
  private shrinking = false;
}
