/** What a zone offers, and how much of it the project may have. */
import { shapeOf } from "../google/catalogue.js";
import { archOf, familyOf, regionOf } from "../../spec/google-names.js";
import type { MachineConfig } from "../../spec/node-config.js";
import type { Shape } from "../../spec/shape.js";
import { ignoring } from "../google/calls.js";
import { type Compute, lastSegment, type Reservation, segmentAfter } from "./compute.js";

/** These draw on the plain CPUS quota. Other families have their own, or none that a region lists. */
const SHARED_QUOTA_FAMILIES = ["custom", "e2", "f1", "g1", "n1"];

export async function shapesIn(compute: Compute, zone: string): Promise<Shape[]> {
  const { api, project } = compute;
  const pages = await compute.pages((pageToken) => api.machineTypes.list({ project, zone, pageToken }));
  return pages
    .flatMap(({ items = [] }) => items)
    .filter(({ deprecated }) => !["OBSOLETE", "DELETED"].includes(deprecated?.state ?? ""))
    .map(({ name, guestCpus, memoryMb, architecture, accelerators }) => {
      const machineType = name ?? "";
      const { guestAcceleratorType: type, guestAcceleratorCount: count } = accelerators?.[0] ?? {};
      const arch = architecture === "ARM64" ? "arm64" : archOf(machineType);
      const gpu = type && count ? { gpu: { type, count } } : {};
      return { machineType, vcpus: guestCpus ?? 0, memoryGb: (memoryMb ?? 0) / 1024, arch, ...gpu };
    });
}

export function headroomIn(compute: Compute, zone: string, config: MachineConfig) {
  const [reservation] = config.reservationAffinity?.values ?? [];
  // A reservation was charged to the quota when it was made.
  return reservation ? reservationRoom(compute, zone, reservation) : quotaRoom(compute, regionOf(zone), config);
}

function unusedIn({ specificReservation }: Reservation) {
  const { count, assuredCount = count, inUseCount } = specificReservation ?? {};
  return Math.max(0, Number(assuredCount ?? 0) - Number(inUseCount ?? 0));
}

async function reservationRoom(compute: Compute, zone: string, path: string) {
  const which = { project: segmentAfter("projects", path) ?? compute.project, zone, reservation: lastSegment(path) };
  const found = await compute.read(() => compute.api.reservations.get(which)).catch(ignoring(404));
  if (!found) return { count: 0, limit: `reservation ${path}, which does not exist in ${zone}` };
  if (!found.specificReservation) return undefined;
  const machineType = found.specificReservation.instanceProperties?.machineType ?? undefined;
  return { count: unusedIn(found), limit: `reservation ${path}`, machineType };
}

/** The places left in the project's reservations that such a machine takes without naming them. */
export async function openReservationRoom(compute: Compute, zone: string, config: MachineConfig) {
  const { api, project } = compute;
  const pages = await compute.pages((pageToken) => api.reservations.list({ project, zone, pageToken }));
  const [gpu] = config.guestAccelerators ?? [];
  const isOpen = ({ status, specificReservationRequired, specificReservation }: Reservation) => {
    const { machineType, guestAccelerators, localSsds } = specificReservation?.instanceProperties ?? {};
    const { acceleratorType, acceleratorCount } = guestAccelerators?.[0] ?? {};
    return (
      status === "READY" &&
      !specificReservationRequired &&
      machineType === config.machineType &&
      (!gpu || (gpu.type === acceleratorType && gpu.count === acceleratorCount)) &&
      (!config.localSsdCount || config.localSsdCount === localSsds?.length)
    );
  };
  return pages.flatMap(({ items = [] }) => items.filter(isOpen)).reduce((sum, it) => sum + unusedIn(it), 0);
}

async function quotaRoom(compute: Compute, region: string, config: MachineConfig) {
  const { quotas = [] } = await compute.read(() => compute.api.regions.get({ project: compute.project, region }));
  // Spot and flex-start use a preemptible quota once the project has been granted one.
  const choose = (ordinary: string, preemptible: string) =>
    (config.spot || config.flexStart) && quotas.some(({ metric, limit }) => metric === preemptible && limit)
      ? preemptible
      : ordinary;

  const shape = shapeOf(config.machineType);
  const family = familyOf(config.machineType);
  const cpus = SHARED_QUOTA_FAMILIES.includes(family) ? "CPUS" : `${family.toUpperCase()}_CPUS`;
  const gpu = config.guestAccelerators?.[0] ?? shape?.gpu;
  const gpus = `${gpu?.type.replace("tesla-", "").replaceAll("-", "_").toUpperCase()}_GPUS`;
  const needs = new Map([
    ["INSTANCES", 1],
    [choose(cpus, "PREEMPTIBLE_CPUS"), shape?.vcpus],
    [choose(gpus, `PREEMPTIBLE_${gpus}`), gpu?.count],
  ]);

  const rooms = quotas.flatMap(({ metric, limit, usage }) => {
    const need = needs.get(metric ?? "");
    // A negative limit means none.
    if (!need || limit == null || limit < 0) return [];
    return { count: Math.max(0, Math.floor((limit - (usage ?? 0)) / need)), limit: `quota ${metric} in ${region}` };
  });
  return rooms.sort((a, b) => a.count - b.count)[0];
}
