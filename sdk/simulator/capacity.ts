/** Stock, quota and reservations, as Compute Engine has them. The simulator and the sandbox word the refusals. */
import type { Gpu } from "../spec/shape.js";

/** What one machine asks for. The same object must be used to release it. */
export interface Demand {
  zone: string;
  region: string;
  machineType: string;
  family: string;
  vcpus: number;
  gpu?: Gpu;
  spot: boolean;
  flexStart: boolean;
  /** `open` takes a reservation that matches and otherwise stock, and `openOnly` takes no stock. */
  reservation: "none" | "open" | "openOnly" | { project: string; name: string };
}

/** `channel` is the sandbox's choice of how to report a shortage. */
interface Supply<Channel> {
  /** A count below the number of holders refuses newcomers, and takes nothing back. */
  count: number;
  holders: Set<Demand>;
  channel?: Channel;
}

export interface ReservationSpec {
  project: string;
  zone: string;
  name: string;
  machineType: string;
  count: number;
  /** Only a machine that names it can use it. */
  specific: boolean;
}

export type Reserved<Channel> = ReservationSpec & Supply<Channel> & { serial: number };

export type Refusal<Channel> = { channel?: Channel } & (
  | { kind: "stockout" }
  | { kind: "quota"; metric: string; limit: number }
  | { kind: "reservation"; why: "missing" | "notSpecific" | "noMatch" | "full" }
);

const EVERYWHERE = "*";
const roomIn = ({ count, holders }: Supply<unknown>) => Math.max(0, count - holders.size);
const stockKey = (name: string, spot: boolean, zone: string) => `${name}/${spot}/${zone}`;

export const cpuMetricOf = (family: string) =>
  ["e2", "n1", "custom"].includes(family) ? "CPUS" : `${family.toUpperCase()}_CPUS`;

/** A setting for everywhere replaces those for single places. */
function setScoped<Value>(settings: Map<string, Value>, key: string, value: Value) {
  if (key.endsWith(EVERYWHERE)) {
    for (const other of settings.keys()) if (other.startsWith(key.slice(0, -1))) settings.delete(other);
  }
  settings.set(key, value);
}

export class Capacity<Channel = never> {
  private readonly stocks = new Map<string, Supply<Channel>>();
  private readonly quotas = new Map<string, { metric: string; limit: number; channel?: Channel }>();
  private readonly reservations = new Map<string, Reserved<Channel>>();
  private readonly claims = new Map<Demand, Supply<Channel> | Reserved<Channel> | undefined>();

  /** `name` is a family, or one machine type. */
  setStock(name: string, count: number, where: { spot?: boolean; zone?: string; channel?: Channel }) {
    const { spot = false, zone = EVERYWHERE, channel } = where;
    setScoped(this.stocks, stockKey(name, spot, zone), { count, channel, holders: new Set<Demand>() });
  }

  setQuota(metric: string, limit: number, { region = EVERYWHERE, channel }: { region?: string; channel?: Channel }) {
    setScoped(this.quotas, `${metric}/${region}`, { metric, limit, channel });
  }

  reserve(spec: ReservationSpec & { channel?: Channel }) {
    const { project, zone, name } = spec;
    const { serial = this.reservations.size + 1, holders = new Set<Demand>() } =
      this.reservation(project, zone, name) ?? {};
    this.reservations.set(`${project}/${zone}/${name}`, { ...spec, serial, holders });
  }

  reservation = (project: string, zone: string, name: string) => this.reservations.get(`${project}/${zone}/${name}`);

  reservationsIn = (project: string, zone: string) =>
    [...this.reservations.values()].filter((it) => it.project === project && it.zone === zone);

  /** The name of the reservation that the machine uses. */
  reservationOf(demand: Demand | undefined): string | undefined {
    const supply = demand && this.claims.get(demand);
    return supply && "name" in supply ? supply.name : undefined;
  }

  /** Only the metrics that have a limit. */
  quotasIn(region: string) {
    const metrics = new Set(this.quotas.values().map(({ metric }) => metric));
    return [...metrics].flatMap((metric) => {
      const quota = this.quota(metric, region);
      if (!quota) return [];
      const holders = this.claims.keys().filter((demand) => demand.region === region);
      return { ...quota, usage: holders.reduce((sum, demand) => sum + (this.charges(demand)[metric] ?? 0), 0) };
    });
  }

  /** The quota that allows the fewest more such machines, with their number. */
  tightestQuota(demand: Demand) {
    const charges = this.charges(demand);
    const rooms = this.quotasIn(demand.region).flatMap((quota) => {
      const charge = charges[quota.metric];
      return charge ? { ...quota, room: Math.max(0, Math.floor((quota.limit - quota.usage) / charge)) } : [];
    });
    return rooms.sort((a, b) => a.room - b.room)[0];
  }

  /** Takes what the machine needs until `release`, or says what is short and takes nothing. */
  claim(demand: Demand): Refusal<Channel> | undefined {
    const reserved = this.reservationFor(demand);
    if (reserved && "kind" in reserved) return reserved;
    const quota = this.tightestQuota(demand);
    if (quota?.room === 0) return { kind: "quota", metric: quota.metric, limit: quota.limit, channel: quota.channel };
    const supply = reserved ?? this.stockFor(demand);
    if (supply && !roomIn(supply)) return { kind: "stockout", channel: supply.channel };
    supply?.holders.add(demand);
    this.claims.set(demand, supply);
    return undefined;
  }

  release(demand: Demand) {
    this.claims.get(demand)?.holders.delete(demand);
    this.claims.delete(demand);
  }

  private quota(metric: string, region: string) {
    const quota = this.quotas.get(`${metric}/${region}`) ?? this.quotas.get(`${metric}/${EVERYWHERE}`);
    return quota?.limit === Infinity ? undefined : quota;
  }

  private stockFor({ machineType, family, spot, zone }: Demand) {
    const keys = [machineType, family].flatMap((name) => [
      stockKey(name, spot, zone),
      stockKey(name, spot, EVERYWHERE),
    ]);
    return keys.map((key) => this.stocks.get(key)).find((stock) => stock !== undefined);
  }

  /** Spot and flex-start machines use a preemptible quota where the region has one, and otherwise the ordinary one. */
  private charges({ family, vcpus, gpu, spot, flexStart, region }: Demand): Record<string, number> {
    const choose = (ordinary: string, preemptible: string) =>
      (spot || flexStart) && this.quota(preemptible, region) ? preemptible : ordinary;
    const gpus = `${gpu?.type.replace("tesla-", "").replaceAll("-", "_").toUpperCase()}_GPUS`;
    return {
      INSTANCES: 1,
      [choose(cpuMetricOf(family), "PREEMPTIBLE_CPUS")]: vcpus,
      ...(gpu && { [choose(gpus, `PREEMPTIBLE_${gpus}`)]: gpu.count }),
    };
  }

  private reservationFor(demand: Demand): Reserved<Channel> | Refusal<Channel> | undefined {
    const { zone, machineType, spot, flexStart, reservation } = demand;
    const matches = (it: ReservationSpec) => it.zone === zone && it.machineType === machineType && !spot && !flexStart;
    if (reservation === "none") return undefined;
    if (typeof reservation === "string") {
      const open = this.reservations.values().find((it) => !it.specific && matches(it) && roomIn(it) > 0);
      return open ?? (reservation === "openOnly" ? { kind: "reservation", why: "noMatch" } : undefined);
    }

    const named = this.reservation(reservation.project, zone, reservation.name);
    if (!named) return { kind: "reservation", why: "missing" };
    if (!named.specific) return { kind: "reservation", why: "notSpecific" };
    if (matches(named) && roomIn(named) > 0) return named;
    return { kind: "reservation", why: matches(named) ? "full" : "noMatch", channel: named.channel };
  }
}
