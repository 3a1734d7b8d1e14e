/** The machines of the emulated cloud and their lives, apart from any API that asks for them. */
import { EventEmitter } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { systemClock } from "../../runtime/clock.js";
import type { MachineEvent, SandboxMachine } from "../api.js";
import type { Delays } from "../timings.js";
import { Capacity } from "./capacity.js";
import { ApiError, type OperationError, type Shortage } from "./errors.js";
import type { Instance, InstanceSpec } from "./instance.js";
import { instancePath, nextId } from "./names.js";

/** Resolves when the work ends: with the error, if it failed. */
export type Outcome = Promise<OperationError | undefined>;

const INTERRUPTED: OperationError = {
  status: 400,
  code: "UNSUPPORTED_OPERATION",
  message: "The instance was stopped before it had started.",
};

/** Emits `poweredOn` once a machine runs, `poweredOff` when it no longer does, and `recorded` for its history. */
export class MachineStore extends EventEmitter<{
  poweredOn: [Instance];
  poweredOff: [Instance];
  recorded: [MachineEvent];
}> {
  readonly capacity = new Capacity();
  readonly history: MachineEvent[] = [];
  private readonly instances = new Map<string, Instance>();
  /** Flex-start machines that wait for capacity, in order, each with the function that ends its wait. */
  private readonly queue = new Map<Instance, (failure?: OperationError) => void>();

  constructor(private readonly delays: Pick<Delays, "operation">) {
    super();
  }

  /** In order of id. */
  list(): Instance[] {
    return [...this.instances.values()];
  }

  get(zone: string, name: string): Instance | undefined {
    return this.instances.get(instancePath({ zone, name }));
  }

  describe(instance: Instance): SandboxMachine {
    const { id, name, zone, shape, spot, flexStart, image, status, createdAt, body } = instance;
    return {
      ...{ id, name, zone, machineType: shape.machineType, spot, flexStart, image, status, createdAt },
      labels: body.labels ?? {},
      reservation: this.capacity.reservationUsedBy(instance),
    };
  }

  /** Throws what Google reports in the HTTP reply. */
  create(spec: InstanceSpec): { id: string; outcome: Outcome } {
    const path = instancePath(spec);
    if (this.instances.has(path)) throw new ApiError(409, "alreadyExists", `The resource '${path}' already exists`);

    const instance: Instance = { ...spec, id: nextId(), status: "PENDING", createdAt: Date.now() };
    const shortage = this.capacity.claimFor(instance);
    if (shortage && !spec.queueFor) {
      if (shortage.channel === "http") throw new ApiError(shortage.status, shortage.reason, shortage.message);
      const isSoldOut = shortage.code.includes("RESOURCE_POOL_EXHAUSTED");
      return {
        id: instance.id,
        outcome: isSoldOut ? this.showDoomed(instance, shortage) : delay(this.delays.operation, shortage),
      };
    }
    this.instances.set(path, instance);
    this.record("created", instance);
    return { id: instance.id, outcome: shortage ? this.enqueue(instance, shortage) : this.start(instance) };
  }

  async delete(instance: Instance): Outcome {
    this.powerOff(instance, "STOPPING");
    await delay(this.delays.operation);
    this.remove(instance);
    return undefined;
  }

  /** What the cloud does on preemption, and when a machine's time is up. */
  async reclaim(instance: Instance) {
    if (instance.status === "STOPPING") return;
    if (instance.body.scheduling?.instanceTerminationAction === "DELETE") return void (await this.delete(instance));
    this.powerOff(instance, "TERMINATED");
    this.release(instance);
  }

  /** Starts the queued machines that now fit. Call it after changing `capacity`. */
  serveQueue() {
    for (const [instance, endWait] of this.queue) if (!this.capacity.claimFor(instance)) endWait();
  }

  /** As reported of real stockouts, the instance appears, stops and vanishes, and only then does its operation fail. */
  private async showDoomed(instance: Instance, shortage: Shortage): Outcome {
    this.instances.set(instancePath(instance), Object.assign(instance, { isDoomed: true, status: "PROVISIONING" }));
    await delay(this.delays.operation * 0.8);
    instance.status = "STOPPING";
    await delay(this.delays.operation * 0.2);
    this.remove(instance);
    return shortage;
  }

  private enqueue(instance: Instance, shortage: Shortage): Outcome {
    return new Promise((resolve) => {
      const endWait = (failure?: OperationError) => {
        cancelExpiry();
        this.queue.delete(instance);
        resolve(failure ?? this.start(instance));
      };
      const cancelExpiry = systemClock.after(instance.queueFor, () => {
        endWait(shortage);
        this.remove(instance);
      });
      this.queue.set(instance, endWait);
    });
  }

  private async start(instance: Instance): Outcome {
    instance.status = "PROVISIONING";
    instance.startedAt = Date.now();
    if (instance.runFor) setTimeout(() => void this.reclaim(instance), instance.runFor).unref();
    await delay(this.delays.operation);
    if (instance.status !== "PROVISIONING") return INTERRUPTED;
    instance.status = "RUNNING";
    this.emit("poweredOn", instance);
    return undefined;
  }

  private powerOff(instance: Instance, status: "STOPPING" | "TERMINATED") {
    this.queue.get(instance)?.(INTERRUPTED);
    if (instance.status === "RUNNING") this.emit("poweredOff", instance);
    instance.status = status;
  }

  private remove(instance: Instance) {
    if (this.get(instance.zone, instance.name) !== instance) return;
    this.instances.delete(instancePath(instance));
    this.record("deleted", instance);
    this.release(instance);
  }

  private release(instance: Instance) {
    this.capacity.releaseFor(instance);
    this.serveQueue();
  }

  private record(type: MachineEvent["type"], { id, name, zone, isDoomed }: Instance) {
    if (isDoomed) return;
    const event = { type, at: Date.now(), id, name, zone };
    this.history.push(event);
    this.emit("recorded", event);
  }
}
