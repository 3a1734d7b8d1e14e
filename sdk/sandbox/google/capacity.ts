/** Stock, quota and reservations: whether one more machine can be had. */
import { familyOf, regionOf } from "../../spec/names.js";
import type { ErrorChannel, Reservation } from "../api.js";
import { invalid, quotaExceeded, reservationUnusable, type Shortage, stockout } from "./errors.js";
import type { InstanceSpec } from "./instance.js";
import { lastSegment, nextId, PROJECT } from "./names.js";

/** What a machine draws on. A count below the number of holders refuses newcomers, and takes nothing back. */
interface Supply {
  count: number;
  channel: ErrorChannel;
  holders: Set<InstanceSpec>;
}
export type Reserved = Required<Reservation> & Supply & { id: string };

const NO_MATCH = "No available resources in specified reservations.";
const EVERYWHERE = "*";
const hasRoom = (supply: Supply) => supply.holders.size < supply.count;
const stockKey = (family: string, spot: boolean, zone: string) => `${family}/${spot}/${zone}`;

/** A setting for everywhere replaces those for single places. */
function setScoped<Value>(settings: Map<string, Value>, key: string, value: Value) {
  if (key.endsWith(EVERYWHERE)) {
    for (const other of settings.keys()) if (other.startsWith(key.slice(0, -1))) settings.delete(other);
  }
  settings.set(key, value);
}

export class Capacity {
  private readonly stocks = new Map<string, Supply>();
  private readonly quotas = new Map<string, { metric: string; limit: number; channel: ErrorChannel }>();
  private readonly reservations = new Map<string, Reserved>();
  private readonly claims = new Map<InstanceSpec, Supply | Reserved | undefined>();

  setStock(family: string, count: number, { spot = false, zone = EVERYWHERE, channel = "operation" as ErrorChannel }) {
    setScoped(this.stocks, stockKey(family, spot, zone), { count, channel, holders: new Set() });
  }

  setQuota(metric: string, limit: number, { region = EVERYWHERE, channel = "operation" as ErrorChannel }) {
    setScoped(this.quotas, `${metric}/${region}`, { metric, limit, channel });
  }

  reserve({ project = PROJECT, specific = true, channel = "operation", ...rest }: Reservation) {
    const { id = nextId(), holders = new Set<InstanceSpec>() } = this.reservation(project, rest.zone, rest.name) ?? {};
    this.reservations.set(`${project}/${rest.zone}/${rest.name}`, { ...rest, id, project, specific, channel, holders });
  }

  reservation(project: string, zone: string, name: string) {
    return this.reservations.get(`${project}/${zone}/${name}`);
  }

  reservationsIn = (project: string, zone: string) =>
    [...this.reservations.values()].filter((it) => it.project === project && it.zone === zone);

  reservationOf(machine: InstanceSpec): string | undefined {
    const supply = this.claims.get(machine);
    return supply && "name" in supply ? supply.name : undefined;
  }

  /** Only the metrics that have a limit. */
  quotasIn(region: string) {
    const metrics = new Set([...this.quotas.values()].map(({ metric }) => metric));
    const machines = [...this.claims.keys()].filter(({ zone }) => regionOf(zone) === region);
    return [...metrics].flatMap((metric) => {
      const quota = this.quota(metric, region);
      const usage = machines.reduce((sum, machine) => sum + (this.charges(machine)[metric] ?? 0), 0);
      return quota ? [{ ...quota, usage }] : [];
    });
  }

  /** Takes what the machine needs until `release`, or says what is short and takes nothing. */
  claim(machine: InstanceSpec): Shortage | undefined {
    const reserved = this.reservationFor(machine);
    if (reserved && "code" in reserved) return reserved;

    const region = regionOf(machine.zone);
    const charges = this.charges(machine);
    const over = this.quotasIn(region).find(({ metric, usage, limit }) => {
      return metric in charges && usage + (charges[metric] ?? 0) > limit;
    });
    if (over) return quotaExceeded(over.metric, over.limit, region, over.channel);

    const supply = reserved ?? this.stockFor(machine);
    if (supply && !hasRoom(supply)) return stockout(machine.zone, machine.shape.machineType, supply.channel);
    supply?.holders.add(machine);
    this.claims.set(machine, supply);
    return undefined;
  }

  release(machine: InstanceSpec) {
    this.claims.get(machine)?.holders.delete(machine);
    this.claims.delete(machine);
  }

  private quota(metric: string, region: string) {
    const quota = this.quotas.get(`${metric}/${region}`) ?? this.quotas.get(`${metric}/${EVERYWHERE}`);
    return quota?.limit === Infinity ? undefined : quota;
  }

  private stockFor({ shape, spot, zone }: InstanceSpec) {
    const family = familyOf(shape.machineType);
    return this.stocks.get(stockKey(family, spot, zone)) ?? this.stocks.get(stockKey(family, spot, EVERYWHERE));
  }

  /** Spot and flex-start machines use a preemptible quota where the region has one, and otherwise the ordinary one. */
  private charges({ shape, gpu, spot, flexStart, zone }: InstanceSpec): Record<string, number> {
    const choose = (ordinary: string, preemptible: string) =>
      (spot || flexStart) && this.quota(preemptible, regionOf(zone)) ? preemptible : ordinary;
    const family = familyOf(shape.machineType);
    const cpus = ["e2", "n1", "custom"].includes(family) ? "CPUS" : `${family.toUpperCase()}_CPUS`;
    const gpus = `${gpu?.type.replace("tesla-", "").replaceAll("-", "_").toUpperCase()}_GPUS`;
    return {
      INSTANCES: 1,
      [choose(cpus, "PREEMPTIBLE_CPUS")]: shape.vcpus,
      ...(gpu && { [choose(gpus, `PREEMPTIBLE_${gpus}`)]: gpu.count }),
    };
  }

  private reservationFor(machine: InstanceSpec): Reserved | Shortage | undefined {
    const { body, zone, shape, spot, flexStart, reservedOnly } = machine;
    const { consumeReservationType = "ANY_RESERVATION", values: [named = ""] = [] } = body.reservationAffinity ?? {};
    const matches = (it: Reserved) => it.zone === zone && it.machineType === shape.machineType && !spot && !flexStart;
    if (consumeReservationType === "NO_RESERVATION") return undefined;
    if (consumeReservationType === "ANY_RESERVATION") {
      const open = [...this.reservations.values()].find((it) => !it.specific && matches(it) && hasRoom(it));
      return open ?? (reservedOnly ? reservationUnusable(NO_MATCH) : undefined);
    }

    const owner = /projects\/([^/]+)\//.exec(named)?.[1] ?? PROJECT;
    const reserved = this.reservation(owner, zone, lastSegment(named));
    if (!reserved) return reservationUnusable(`Specified reservations [${named}] do not exist.`);
    const { specific, channel } = reserved;
    if (!specific) throw invalid(`Reservation '${named}' cannot be targeted: specificReservationRequired is not set.`);
    if (!matches(reserved)) return reservationUnusable(NO_MATCH, channel);
    if (hasRoom(reserved)) return reserved;
    const full = `Specified reservation '${named}' does not have available resources for the request.`;
    return reservationUnusable(full, channel);
  }
}
