import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import type { Cloud } from "../spec/cloud.js";
import { MINUTE, SECOND } from "../spec/duration.js";
import { digest } from "../spec/revision.js";
import { systemClock } from "./clock.js";
import type { Clock, Cluster, Machines, Owner, Watch } from "./ports.js";
import { type Post, post, type Probe, probe } from "./pool/probe.js";

/** What a runner is made of. Only the first two have no default. */
export interface Ports {
  cluster: Cluster;
  machines(cloud: Cloud, owner: Owner): Promise<Machines> | Machines;
  clock?: Clock;
  probe?: Probe;
  post?: Post;
  /** Gives a new unique text at each call. */
  unique?: () => string;
  /** Ends all work when it aborts. */
  signal?: AbortSignal;
  /** Kubernetes' own controllers use 15 seconds. */
  leaseDuration?: number;
  /** The least time between two decisions for one pool. A forecast trades a little accuracy for speed with it. */
  pace?: number;
  /** How often an idle pool lists its machines. */
  resync?: number;
}

/** Lets a loop sleep until something has changed, and miss nothing that changed while it was awake. */
export class WakeSignal {
  /** When it was first notified for the loop's present round. */
  wokenAt: number;
  private notifiedAt?: number;
  private wake?: () => void;

  constructor(private readonly clock: Clock) {
    this.wokenAt = clock.now();
  }

  notify = () => {
    this.notifiedAt ??= this.clock.now();
    this.wake?.();
  };

  async until(time: number) {
    if (this.notifiedAt === undefined) {
      const woken = new Promise<void>((resolve) => (this.wake = resolve));
      const cancel = Number.isFinite(time)
        ? this.clock.after(Math.max(0, time - this.clock.now()), this.notify)
        : undefined;
      await woken;
      cancel?.();
    }
    this.wokenAt = this.notifiedAt ?? this.clock.now();
    this.notifiedAt = undefined;
    this.wake = undefined;
  }
}

/** A runner's connection to one cluster, which all of its pools share. */
export interface Session extends Required<Ports> {
  /** Names this runner in leases. */
  id: string;
  clusterId: string;
  clusterVersion: string;
  watch: Watch;
  /** Is notified at every change in the cluster and when the session aborts, until it is disposed of. */
  listen(): { wakeup: WakeSignal; dispose(): void };
  ownerOf(pool: string): Owner;
}

/** Machines carry this id, so it must never change for the same pool. */
export const ownerOf = (clusterId: string, pool: string): Owner => ({ pool, id: digest([clusterId, pool], 16) });

/** `kind` tells people who holds a lease, as in `pulumi` or `controller`. */
export async function openSession(kind: string, ports: Ports): Promise<Session> {
  const { cluster, clock = systemClock, unique = randomUUID, signal = new AbortController().signal } = ports;
  const wakeups = new Set<WakeSignal>();
  const notifyAll = () => wakeups.forEach((wakeup) => wakeup.notify());
  signal.addEventListener("abort", notifyAll, { once: true });
  const { id: clusterId, version: clusterVersion } = await cluster.identify();
  return {
    probe,
    post,
    leaseDuration: 15 * SECOND,
    pace: 0,
    resync: 5 * MINUTE,
    ...ports,
    clock,
    unique,
    signal,
    id: `${kind}@${hostname()}/${digest(unique(), 8)}`,
    clusterId,
    clusterVersion,
    watch: await cluster.watch(notifyAll),
    listen() {
      const wakeup = new WakeSignal(clock);
      wakeups.add(wakeup);
      return { wakeup, dispose: () => wakeups.delete(wakeup) };
    },
    ownerOf: (pool) => ownerOf(clusterId, pool),
  };
}

/** The same session, for work that can be ended sooner. */
export function narrowed(outer: Session): { session: Session; abort(): void } {
  const own = new AbortController();
  const abort = () => {
    outer.signal.removeEventListener("abort", abort);
    own.abort();
  };
  outer.signal.addEventListener("abort", abort);
  if (outer.signal.aborted) abort();
  setMaxListeners(0, own.signal);
  const listen = () => {
    const { wakeup, dispose } = outer.listen();
    own.signal.addEventListener("abort", wakeup.notify);
    return {
      wakeup,
      dispose() {
        own.signal.removeEventListener("abort", wakeup.notify);
        dispose();
      },
    };
  };
  return { session: { ...outer, signal: own.signal, listen }, abort };
}
