import type { Failure } from "../engine/world.js";
import { familyOf, regionOf } from "../spec/names.js";
import type { MachineConfig } from "../spec/node-config.js";
import type { SimulatedMachine } from "./machine.js";
import { shapeOrGuess } from "./nodes.js";

export interface Stock {
  /** A family, or one machine type. */
  family: string;
  count: number;
  zone?: string;
  spot?: boolean;
}

export interface Quota {
  family: string;
  vcpus: number;
  region?: string;
}

export interface Reservation {
  name: string;
  zone: string;
  machineType: string;
  count: number;
}

const namedReservation = ({ reservationAffinity }: MachineConfig) => reservationAffinity?.values?.[0]?.split("/").pop();

/** Stock, quota and reservations. Of several settings that match a machine, the latest holds. */
export class Capacity {
  readonly stocks: Stock[] = [];
  readonly quotas: Quota[] = [];
  readonly reservations: Reservation[] = [];

  constructor(private readonly machines: () => SimulatedMachine[]) {}

  /** Takes what one more machine needs, or says why it cannot be had. */
  take(zone: string, config: MachineConfig): { failure?: Failure; reservation?: string; stock?: Stock } {
    const { machineType, spot = false, flexStart } = config;
    const refuse = (kind: Failure["kind"], scope: Failure["scope"], message: string) => ({
      failure: { kind, scope, message },
    });
    const quota = this.quotaRoom(zone, machineType);
    if (quota && quota.count < 1) return refuse("quota", "region", `${quota.limit} is used up`);

    const name = namedReservation(config);
    const affinity = config.reservationAffinity?.consumeReservationType;
    const candidates = this.reservationsFor(zone, name);
    if (name && !candidates.length) return refuse("invalid", "all", `reservation ${name} does not exist in ${zone}`);
    if (affinity !== "NO_RESERVATION" && !spot && !flexStart) {
      const free = candidates.find((it) => it.machineType === machineType && this.roomIn(it) > 0);
      if (free) return { reservation: free.name };
    }
    if (name || affinity === "ANY_RESERVATION_THEN_FAIL") {
      return refuse(
        "reservation",
        "zone",
        `${name ? `reservation ${name} has no` : "no reservation has a"} free ${machineType}`,
      );
    }

    const stock = this.stocks.findLast(
      (it) =>
        [machineType, familyOf(machineType)].includes(it.family) &&
        (it.zone ?? zone) === zone &&
        (it.spot ?? spot) === spot,
    );
    if (stock && stock.count < 1) return refuse("stockout", "zone", `${zone} is out of ${machineType}`);
    if (stock) stock.count--;
    return { stock };
  }

  headroom(zone: string, config: MachineConfig) {
    const name = namedReservation(config);
    const [reservation] = name ? this.reservationsFor(zone, name) : [];
    const quota = this.quotaRoom(zone, config.machineType);
    if (!name) return quota;
    const reserved = { count: reservation ? this.roomIn(reservation) : 0, limit: `reservation ${name}` };
    const least = quota && quota.count < reserved.count ? quota : reserved;
    return { ...least, ...(reservation && { machineType: reservation.machineType }) };
  }

  private reservationsFor = (zone: string, name: string | undefined) =>
    this.reservations.filter((it) => it.zone === zone && it.name === (name ?? it.name));

  private roomIn = ({ name, zone, count }: Reservation) =>
    Math.max(0, count - this.machines().filter((it) => it.reservation === name && it.zone === zone).length);

  private quotaRoom(zone: string, machineType: string) {
    const [family, region] = [familyOf(machineType), regionOf(zone)];
    const quota = this.quotas.findLast((it) => it.family === family && (it.region ?? region) === region);
    if (!quota) return undefined;
    const used = this.machines()
      .filter((it) => it.state !== "queued" && familyOf(it.machineType) === family && regionOf(it.zone) === region)
      .reduce((sum, it) => sum + shapeOrGuess(it.machineType).vcpus, 0);
    const count = Math.max(0, Math.floor((quota.vcpus - used) / shapeOrGuess(machineType).vcpus));
    return { count, limit: `quota ${family.toUpperCase()}_CPUS in ${region}` };
  }
}
