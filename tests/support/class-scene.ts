/** One compute class in the simulator, worked by the real runtime, with the guarantees watched in all its pools. */
import { applyClass, deleteClass, serveClass } from "../../sdk/runtime/class/operations.js";
import { asClass, classOwner } from "../../sdk/runtime/class/resource.js";
import { asPool } from "../../sdk/runtime/pool/resource.js";
import { printing, runManager } from "../../sdk/runtime/run/manager.js";
import type { WorkloadSpec } from "../../sdk/simulator/index.js";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { Label } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { A, Scene, type SceneOptions } from "./scene.js";
import { OWNERSHIP } from "./update.js";

export class ClassScene {
  /** Lends its runners and its output. Its own pool exists only if the test brings it up. */
  readonly scene: Scene;
  readonly sim: Scene["sim"];
  input: ClassInput;

  constructor(
    input: Partial<ClassInput> = {},
    private readonly options: SceneOptions = {},
  ) {
    this.scene = new Scene({}, options);
    this.sim = this.scene.sim;
    const cloud = this.scene.input.cloud;
    this.input = { name: "batch", cloud, nodeLocations: [A], nodePoolAutoCreation: { enabled: true }, ...input };
  }

  get createdPools() {
    const owner = classOwner(this.input.name);
    return [...this.sim.pools.values()].flatMap((doc) => (asPool(doc)?.spec.owner === owner ? doc.name : []));
  }

  /** The machines' families, as `spot n2`, each once. */
  get families() {
    return [...new Set(this.machines.map((it) => it.replace(/-.*/, "")))];
  }

  get status() {
    return asClass(this.sim.plane.classes.all.get(this.input.name))?.status;
  }

  /** As `spot n2-standard-4`, sorted. */
  get machines() {
    return this.sim.cloud.machines.map(({ spot, machineType }) => `${spot ? "spot " : ""}${machineType}`).sort();
  }

  startUp(changes: Partial<ClassInput> = {}) {
    const input = (this.input = { ...this.input, ...changes });
    return this.scene.runner("pulumi", async (session) => {
      await applyClass(session, input, OWNERSHIP);
      await serveClass(session, input.name, this.scene.print);
    });
  }

  up = (changes?: Partial<ClassInput>) => this.sim.run(this.startUp(changes).done, 6 * HOUR);

  startController = () =>
    this.scene.runner("controller", (session) =>
      runManager(session, printing(session, this.scene.print, this.scene.print)),
    );

  startDestroy = (teardown = false) =>
    this.scene.runner("pulumi", (session) =>
      deleteClass(session, this.input.name, OWNERSHIP, teardown, this.scene.print),
    );

  destroy = (teardown?: boolean) => this.sim.run(this.startDestroy(teardown).done);

  /** Pods that ask for the class, with the toleration that the admission policy adds. */
  ask(name: string, replicas: number, cpu = 1000, more: Partial<WorkloadSpec> = {}) {
    const placement = {
      requests: { cpu, memory: 2 ** 30 },
      tolerations: [{ key: Label.computeClass, value: this.input.name }],
      ...more.placement,
      nodeSelector: { [Label.computeClass]: this.input.name, ...more.placement?.nodeSelector },
    };
    this.sim.deploy({ name, replicas, ...more, placement });
  }

  /** Brings up a pool of the user's own that carries the class's label and taint. */
  tie(name: string, machineType: string, more: Partial<PoolInput> = {}) {
    const [key, value] = [Label.computeClass, this.input.name];
    const tie = { labels: { [key]: value }, taints: [{ key, value, effect: "NO_SCHEDULE" as const }] };
    const nodeConfig = { machineType, ...tie, ...more.nodeConfig };
    const input = { name, autoscaling: { maxNodeCount: 5 }, ...more, nodeConfig };
    return Scene.ready(input, { ...this.options, sim: this.sim });
  }

  /** Asks for pods, runs `pulumi up`, and waits until they are ready. */
  async serve(...args: Parameters<ClassScene["ask"]>) {
    this.ask(...args);
    await this.up();
    await this.untilServed(args[0]);
  }

  untilServed = (workload: string) => this.sim.until(() => this.isServed(workload), HOUR);

  isServed = (workload: string) => this.sim.podsOf(workload).every((pod) => pod.ready);
}
