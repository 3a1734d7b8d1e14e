/** One compute class in the simulator, worked by the real runtime. */
import { applyClass, deleteClass, serveClass } from "../../sdk/runtime/class-operations.js";
import { asClass } from "../../sdk/runtime/stored-class.js";
import { narrating, supervise } from "../../sdk/runtime/supervise.js";
import type { WorkloadSpec } from "../../sdk/simulator/index.js";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import { Label } from "../../sdk/spec/names.js";
import { A, Scene, type SceneOptions } from "./scene.js";

export class ClassScene {
  /** Lends its runners and its output. Its own pool exists only if the test brings it up. */
  readonly scene: Scene;
  readonly sim: Scene["sim"];
  input: ClassInput;

  constructor(input: Partial<ClassInput> = {}, options: SceneOptions = {}) {
    this.scene = new Scene({}, options);
    this.sim = this.scene.sim;
    const cloud = this.scene.input.cloud;
    this.input = { name: "batch", cloud, nodeLocations: [A], nodePoolAutoCreation: { enabled: true }, ...input };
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
      await applyClass(session, input, { owner: "test" });
      await serveClass(session, input.name, this.scene.print);
    });
  }

  up = (changes?: Partial<ClassInput>) => this.sim.run(this.startUp(changes).done);

  startController = () =>
    this.scene.runner("controller", (session) =>
      supervise(session, narrating(session, this.scene.print, this.scene.print)),
    );

  destroy(teardown = false) {
    const { name } = this.input;
    return this.sim.run(
      this.scene.runner("pulumi", (session) =>
        deleteClass(session, name, { owner: "test" }, teardown, this.scene.print),
      ).done,
    );
  }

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

  isServed = (workload: string) => this.sim.podsOf(workload).every((pod) => pod.ready);
}
