/** Stock, quota and reservations, in the terms of Compute Engine's API. */
import { Capacity as Model, type Demand, type Refusal, type Reserved as Held } from "../../simulator/capacity.js";
import { familyOf, regionOf } from "../../spec/google-names.js";
import type { ErrorChannel, Reservation } from "../api.js";
import { invalid, quotaExceeded, reservationUnusable, type Shortage, stockout } from "./errors.js";
import type { InstanceSpec } from "./instance.js";
import { lastSegment, PROJECT } from "./names.js";

export type Reserved = Held<ErrorChannel>;

const pathOf = ({ body }: InstanceSpec) => body.reservationAffinity?.values?.[0] ?? "";

function reservationOf(machine: InstanceSpec): Demand["reservation"] {
  const { consumeReservationType = "ANY_RESERVATION" } = machine.body.reservationAffinity ?? {};
  if (consumeReservationType === "NO_RESERVATION") return "none";
  if (consumeReservationType === "ANY_RESERVATION") return machine.reservedOnly ? "openOnly" : "open";
  return { project: /projects\/([^/]+)\//.exec(pathOf(machine))?.[1] ?? PROJECT, name: lastSegment(pathOf(machine)) };
}

function demandOf(machine: InstanceSpec): Demand {
  const { zone, gpu, spot, flexStart } = machine;
  const { machineType, vcpus } = machine.shape;
  const place = { zone, region: regionOf(zone), reservation: reservationOf(machine) };
  return { ...place, machineType, family: familyOf(machineType), vcpus, gpu, spot, flexStart };
}

function shortageOf(refusal: Refusal<ErrorChannel>, machine: InstanceSpec): Shortage {
  const { channel = "operation" } = refusal;
  if (refusal.kind === "stockout") return stockout(machine.zone, machine.shape.machineType, channel);
  if (refusal.kind === "quota") return quotaExceeded(refusal.metric, refusal.limit, regionOf(machine.zone), channel);
  const named = pathOf(machine);
  if (refusal.why === "notSpecific")
    throw invalid(`Reservation '${named}' cannot be targeted: specificReservationRequired is not set.`);
  const messages = {
    missing: `Specified reservations [${named}] do not exist.`,
    noMatch: "No available resources in specified reservations.",
    full: `Specified reservation '${named}' does not have available resources for the request.`,
  };
  return reservationUnusable(messages[refusal.why], channel);
}

export class Capacity extends Model<ErrorChannel> {
  private readonly demands = new Map<InstanceSpec, Demand>();

  override reserve({ project = PROJECT, specific = true, ...rest }: Reservation) {
    super.reserve({ ...rest, project, specific });
  }

  /** Takes what the machine needs until `releaseFor`, or says what is short and takes nothing. */
  claimFor(machine: InstanceSpec): Shortage | undefined {
    const demand = demandOf(machine);
    const refusal = this.claim(demand);
    if (!refusal) this.demands.set(machine, demand);
    return refusal && shortageOf(refusal, machine);
  }

  releaseFor(machine: InstanceSpec) {
    const demand = this.demands.get(machine);
    if (demand) this.release(demand);
    this.demands.delete(machine);
  }

  reservationUsedBy = (machine: InstanceSpec) => this.reservationOf(this.demands.get(machine));
}
