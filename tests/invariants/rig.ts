/** A pool of two proven nodes in the simulator, and a runner that a test steers by hand, well or badly. */
import assert from "node:assert/strict";
import { Simulator, type WorkloadSpec } from "../../sdk/simulator/index.js";
import { DAY, HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { SimulatorJudge } from "./adapters/simulator.js";

const NAMES = ["a", "b", "c", "d", "e"];

export class Rig {
  readonly sim = new Simulator();
  readonly judge = new SimulatorJudge(this.sim);
  private readonly connection = this.sim.connect();
  readonly cluster = this.connection.cluster;
  private readonly cloud = this.connection.machines(OWNER);

  static async ready(settings: object = {}, nodes = ["a", "b"]) {
    const rig = new Rig();
    rig.judge.watchRunner(rig.connection);
    await rig.cluster.leases.create("pool-web", { holder: "rig", renewedAt: 0, duration: DAY });
    await rig.cluster.pools.create("web", {
      revision: "r1",
      settings: { nodeLocations: [ZONE], nodeCount: nodes.length, ...settings },
    });
    await rig.report("Creating");
    for (const name of nodes) await rig.create(name);
    await rig.pass();
    await rig.report("Ready", { state: "settled" });
    return rig;
  }

  /** The same, with a new revision asked for. */
  static async rolling(...args: Parameters<typeof Rig.ready>) {
    const rig = await Rig.ready(...args);
    await rig.ask({ revision: "r2" });
    await rig.report("Surging");
    return rig;
  }

  private get doc() {
    return this.sim.pools.get("web") ?? assert.fail("there is no pool");
  }

  /** Long enough for a machine to boot and prove itself, and for a pod to start or stop. */
  pass = (ms = 2 * MINUTE) => this.sim.advance(ms);

  ask = (changes: object) => this.cluster.pools.replaceSpec(this.doc, { ...(this.doc.spec as object), ...changes });

  report(phase: string, more: object = {}) {
    const status = {
      phase,
      state: "working",
      message: "",
      observedGeneration: this.doc.generation,
      intents: NAMES,
      ...more,
    };
    return this.cluster.pools.replaceStatus(this.doc, status);
  }

  async run(spec: WorkloadSpec) {
    this.sim.deploy(spec);
    await this.pass();
  }

  async create(name: string, image?: string) {
    const { revision } = this.doc.spec as { revision: string };
    const join = await this.cluster.issueJoinToken(name, HOUR);
    await this.sim.run(this.cloud.create({ ...requestFor(name, { image }), revision, join }));
  }

  /** Creates a machine, and lets it prove itself. */
  async add(name: string, image?: string) {
    await this.create(name, image);
    await this.pass();
  }

  async remove(name: string) {
    await this.sim.run(this.cloud.delete((await this.cloud.get({ name, zone: ZONE })) ?? assert.fail(`no ${name}`)));
  }

  node = (name: string) => this.sim.plane.nodes.get(name);
  cordon = (name: string, unschedulable = true) => this.cluster.patchNode(this.node(name), { unschedulable });
  readyPod = (workload: string) => this.sim.podsOf(workload).find((it) => it.ready && !it.deletingAt) ?? assert.fail();
  evict = (workload: string) => this.cluster.evict(this.readyPod(workload));

  /** The steps break the rule. */
  async breaks(rule: RegExp, steps: () => unknown) {
    await assert.rejects(async () => {
      await steps();
      await this.pass(1);
    }, rule);
  }
}
