/** The simulated cloud's stock, quota and reservations, in the terms of the `Machines` port. */
import type { Failure } from "../engine/model/cluster.js";
import type { Headroom } from "../runtime/ports.js";
import { type Catalogue, gpusOf } from "../spec/catalogue.js";
import type { MachineConfig } from "../spec/node-config.js";
import type { Capacity, Demand, Refusal } from "./capacity.js";
import { shapeOrGuess } from "./nodes.js";

/** The simulator has one project, which owns every reservation. */
export const PROJECT = "simulated";

function reservationOf({ reservationAffinity }: MachineConfig): Demand["reservation"] {
  const name = reservationAffinity?.values?.[0]?.split("/").at(-1);
  if (name) return { project: PROJECT, name };
  if (reservationAffinity?.consumeReservationType === "NO_RESERVATION") return "none";
  return reservationAffinity?.consumeReservationType === "ANY_RESERVATION_THEN_FAIL" ? "openOnly" : "open";
}

export function demandOf(catalogue: Catalogue, zone: string, config: MachineConfig): Demand {
  const { machineType, spot = false, flexStart = false } = config;
  return {
    zone,
    region: catalogue.regionOf(zone) ?? "",
    machineType,
    family: catalogue.familyOf(machineType),
    vcpus: shapeOrGuess(catalogue, machineType).vcpus,
    gpu: gpusOf(catalogue, config),
    spot,
    flexStart,
    reservation: reservationOf(config),
  };
}

export function failureOf(refusal: Refusal<never>, { zone, region, machineType, reservation }: Demand): Failure {
  if (refusal.kind === "stockout")
    return { kind: "stockout", scope: "zone", message: `${zone} is out of ${machineType}` };
  if (refusal.kind === "quota")
    return { kind: "quota", scope: "region", message: `quota ${refusal.metric} in ${region} is used up` };
  if (typeof reservation === "string")
    return { kind: "reservation", scope: "zone", message: `no reservation has a free ${machineType}` };
  const named = `reservation ${reservation.name}`;
  if (refusal.why === "missing")
    return { kind: "invalid", scope: "all", message: `${named} does not exist in ${zone}` };
  if (refusal.why === "notSpecific") return { kind: "invalid", scope: "all", message: `${named} cannot be named` };
  return { kind: "reservation", scope: "zone", message: `${named} has no free ${machineType}` };
}

export function headroomOf(capacity: Capacity, demand: Demand): Headroom | undefined {
  const { reservation, zone, region } = demand;
  if (typeof reservation === "string") {
    const quota = capacity.tightestQuota(demand);
    return quota && { count: quota.room, limit: `quota ${quota.metric} in ${region}` };
  }
  const found = capacity.reservation(PROJECT, zone, reservation.name);
  const limit = `reservation ${reservation.name}`;
  if (!found) return { count: 0, limit };
  return { count: Math.max(0, found.count - found.holders.size), limit, machineType: found.machineType };
}
