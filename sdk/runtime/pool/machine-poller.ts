import { placeOf } from "../../engine/nodes/metadata.js";
import type { PoolRecord } from "../../engine/model/pool-record.js";
import { MachineCache } from "./machine-cache.js";
import type { Machines } from "../ports.js";
import type { Session } from "../session.js";
import { asPool } from "./resource.js";

/** Lists come this many times as often while a machine may be changing without our doing: by default every 15 s. */
const ATTENTIVE = 20;

/** Clouds have no watch. This lists a pool's machines slowly, and at once when a node suggests that one has gone. */
export class MachinePoller {
  readonly cache = new MachineCache();
  /** Why the last list failed. */
  error?: Error;
  /** When the last good list began. */
  listedAt?: number;
  private triedAt = -Infinity;
  private listing = false;
  private suspects = "";

  constructor(
    private readonly session: Session,
    private readonly pool: string,
    private readonly onChange: () => void,
  ) {}

  /** Lists in the background if it is due, or if the last list is older than `since`. Gives the time of the next. */
  poll(machines: Machines, record: PoolRecord | undefined, since = -Infinity): number {
    const { clock, resync, watch } = this.session;
    if (this.listing) return Infinity;
    const known = this.cache.all();
    const planned = [...(record?.launches ?? []), ...(record?.retirements ?? [])];
    const busy = new Set(planned.map(({ name }) => name));
    const silent = known.filter(
      (it) => !busy.has(it.name) && watch.view.nodes.by("providerId", it.providerId)[0]?.ready !== "True",
    );
    const suspects = String(silent.map(({ name }) => name));
    const attentive = this.error !== undefined || silent.length || planned.length;
    const soon = this.triedAt + resync / ATTENTIVE;
    const expiries = known.map(({ expiresAt = Infinity }) => Math.max(expiresAt, soon));
    const due = Math.min(attentive ? soon : this.triedAt + resync, ...expiries);
    const urgent = (suspects && suspects !== this.suspects) || this.triedAt < since;
    this.suspects = suspects;
    if (!urgent && clock.now() < due) return due;

    const { session, pool } = this;
    const wanted = asPool(watch.pools.get(pool))?.spec.settings.nodeLocations ?? [];
    const zones = [...wanted, ...Object.keys(record?.sizes ?? {})];
    const owner = { pool, ownerId: session.ownerOf(pool).id };
    const places = watch.view.nodes.by("pool", pool).flatMap((node) => placeOf(node, owner, zones) ?? []);
    void this.list(machines, [...places, ...planned], zones);
    return Infinity;
  }

  private async list(...args: Parameters<MachineCache["refresh"]>) {
    this.listing = true;
    const startedAt = (this.triedAt = this.session.clock.now());
    try {
      await this.cache.refresh(...args);
      this.listedAt = startedAt;
      this.error = undefined;
    } catch (error) {
      this.error = error as Error;
    }
    this.listing = false;
    this.onChange();
  }
}
