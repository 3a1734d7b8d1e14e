import { type Clock, type Cluster, type Machines, type Owner, Unreachable } from "../runtime/ports.js";
import type { SimulatedCloud } from "./cloud.js";
import type { ControlPlane } from "./control-plane.js";
import type { World } from "./world.js";

export interface Call {
  port: "cluster" | "pools" | "classes" | "leases" | "secrets" | "machines";
  method: string;
  args: unknown[];
  /** It has a side effect. */
  writes: boolean;
}

/** Stands between a runner and a port. The call takes effect only through `proceed`. */
export type Interceptor = (call: Call, proceed: () => Promise<unknown>) => Promise<unknown>;

const READS = new Set([
  "identify",
  "watch",
  "nodes",
  "podsOn",
  "whoAmI",
  "podRefusalOf",
  "close",
  "get",
  "list",
  "shapes",
  "headroom",
]);

/** A dead process is told nothing, so that none of its error handling runs. */
const never = () => new Promise<never>(() => {});

/** One runner's ports, which can be cut off or frozen as its process could be. */
export class Connection {
  readonly cluster: Cluster;
  readonly clock: Clock;
  /** Resolves on `kill`. The runner's own promises never settle after that. */
  readonly killed: Promise<void>;

  private alive = true;
  private onKill = () => {};
  /** While suspended: what will happen on resuming. */
  private held?: (() => void)[];
  private readonly interceptors = new Set<Interceptor>();
  private readonly direct: Cluster;

  constructor(
    private readonly world: World,
    private readonly plane: ControlPlane,
    private readonly cloud: SimulatedCloud,
    skew: number,
  ) {
    this.killed = new Promise((resolve) => (this.onKill = resolve));
    this.clock = {
      now: () => world.now() + skew,
      after: (ms, callback) => {
        let wanted = true;
        const cancel = world.timeline.after(ms, () => this.whenRunning(() => wanted && callback()));
        return () => {
          wanted = false;
          cancel();
        };
      },
    };
    this.direct = plane.client((notice) => this.clock.after(0, notice));
    this.cluster = {
      ...this.wrap("cluster", this.direct),
      now: world.now,
      pools: this.wrap("pools", this.direct.pools),
      classes: this.wrap("classes", this.direct.classes),
      leases: this.wrap("leases", this.direct.leases),
      secrets: this.wrap("secrets", this.direct.secrets),
    };
  }

  machines = (owner: Owner): Machines => {
    const machines = this.cloud.machinesOf(owner);
    return { ...machines, ...this.wrap("machines", machines) };
  };

  /** As `kill -9`. What the cloud has already accepted carries on. */
  kill = () => {
    if (this.alive) this.world.note("runner killed");
    this.alive = false;
    void this.direct.close();
    this.onKill();
  };

  /** Holds its timers, calls and replies, as a laptop's lid does. Returns the function that lets it continue. */
  suspend = () => {
    this.held ??= [];
    return () => {
      const held = this.held ?? [];
      this.held = undefined;
      for (const work of held) this.whenRunning(work);
    };
  };

  /** The first one added is the outermost. Returns a function that removes it. */
  intercept = (interceptor: Interceptor) => {
    this.interceptors.add(interceptor);
    return () => void this.interceptors.delete(interceptor);
  };

  private whenRunning(work: () => void) {
    if (this.held) this.held.push(work);
    else if (this.alive) work();
  }

  private running = () => new Promise<void>((resolve) => this.whenRunning(resolve));

  private wrap<Port extends object>(port: Call["port"], target: Port): Port {
    const methods = Object.entries(target).filter(([, value]) => typeof value === "function");
    return Object.fromEntries(
      methods.map(([method, run]: [string, (...args: unknown[]) => Promise<unknown>]) => [
        method,
        (...args: unknown[]) => this.call({ port, method, args, writes: !READS.has(method) }, () => run(...args)),
      ]),
    ) as Port;
  }

  private async call(call: Call, run: () => Promise<unknown>): Promise<unknown> {
    const { timeline, settings } = this.world;
    const perform = async () => {
      if (this.held || !this.alive) await this.running();
      if (settings.latency) await new Promise<void>((resolve) => timeline.after(settings.latency, resolve));
      if (!timeline.step()) return never();
      if (this.plane.outage?.unreachable && call.port !== "machines" && call.method !== "close") {
        throw new Unreachable("the API server does not answer");
      }
      return run();
    };
    if (!this.alive) return never();
    try {
      return await [...this.interceptors].reduceRight<typeof run>((next, outer) => () => outer(call, next), perform)();
    } finally {
      await this.running();
    }
  }
}
