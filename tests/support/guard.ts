/** One pool's share of the judge that watches its cluster, with the measurements that tests assert on. */
import type { Node } from "../../sdk/engine/model/cluster.js";
import type { SimulatedMachine, Simulator } from "../../sdk/simulator/index.js";
import { Annotation } from "../../sdk/spec/names.js";
import { SimulatorJudge } from "../invariants/adapters/simulator.js";
import type { Rule } from "../invariants/judge.js";
import { Moves } from "./moves.js";

const judges = new WeakMap<Simulator, SimulatorJudge>();

export class Guard {
  /** Judges every pool of the cluster, so a waiver holds for them all. */
  readonly judge: SimulatorJudge;
  /** Over all zones, with those being created or deleted. */
  peakMachines = 0;
  /** Admitted nodes over all zones, since the pool was first settled, whoever caused the dip. */
  fewestUsable = Infinity;
  moves: Moves;

  /** Machines that a runner has asked to delete. */
  private readonly condemned = new Set<SimulatedMachine>();
  private measured = "";
  private readonly stops: (() => void)[];

  constructor(
    private readonly sim: Simulator,
    private readonly pool: string,
  ) {
    this.judge = judges.get(sim) ?? new SimulatorJudge(sim);
    judges.set(sim, this.judge);
    this.moves = new Moves(sim.view);
    this.stops = [
      this.judge.stop,
      sim.onStep(() => this.measure()),
      sim.onEffect((effect) => {
        if (effect.kind === "deleteMachine") this.condemned.add(effect.machine);
        if ("pod" in effect && this.hostOf(sim.view.nodes.get(effect.pod.node ?? ""))) this.moves.count(effect.pod);
      }),
    ];
  }

  /** From now on. Say in the test why the guarantee does not apply. */
  waive = (...rules: Rule[]) => this.judge.waive(...rules);

  /** For a pool at rest: every machine has its Node, every Node its machine, and no join token still works. */
  assertNoLeak = () => this.judge.atRest(this.pool);

  /** Starts the measurements afresh, as between creating a pool and upgrading it. */
  reset() {
    [this.peakMachines, this.fewestUsable, this.measured] = [0, Infinity, ""];
    this.moves = new Moves(this.sim.view);
    this.measure();
  }

  stop() {
    for (const stop of this.stops) stop();
  }

  private hostOf(node: Node | undefined) {
    const host = this.sim.cloud.hosts.get(node?.name ?? "");
    return host?.owner.pool === this.pool && host.providerId === node?.providerId ? host : undefined;
  }

  private isUsable(node: Node) {
    const host = this.hostOf(node);
    if (!host || node.ready !== "True" || node.unschedulable) return false;
    return node.annotations[Annotation.admitted] === host.id && !this.condemned.has(host);
  }

  private measure() {
    const { view, cloud, pools } = this.sim;
    this.moves.follow();
    const machines = cloud.machines.filter(({ owner }) => owner.pool === this.pool);
    this.peakMachines = Math.max(this.peakMachines, machines.length);

    const status = pools.get(this.pool)?.status as { state: string } | undefined;
    const state = `${view.nodes.version} ${this.condemned.size}`;
    if (state === this.measured || (this.fewestUsable === Infinity && status?.state !== "settled")) return;
    this.measured = state;
    this.fewestUsable = Math.min(this.fewestUsable, view.nodes.all().filter((node) => this.isUsable(node)).length);
  }
}
