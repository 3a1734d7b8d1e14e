/** What a zone offers, and how much of it the project may have. */
import type { container_v1 } from "@googleapis/container/build/v1.js";
import type { Headroom } from "../../runtime/ports.js";
import { defaultBootDisk, shapeOf } from "../google/catalogue.js";
import { archOf, familyOf, regionOf } from "../../spec/google-names.js";
import type { MachineConfig, Template } from "../../spec/node-config.js";
import type { Shape } from "../../spec/shape.js";
import { ignoring } from "../google/calls.js";
import { type Compute, lastSegment, type Reservation, segmentAfter } from "./compute.js";
import { DISK_SIZE_GB, podPrefixOf } from "./instance.js";

/** These draw on the plain CPUS quota. Other families have their own, or none that a region lists. */
const SHARED_QUOTA_FAMILIES = ["custom", "e2", "f1", "g1", "n1"];

const DISK_QUOTAS: Record<string, string> = {
  "pd-balanced": "SSD_TOTAL_GB",
  "pd-ssd": "SSD_TOTAL_GB",
  "pd-standard": "DISKS_TOTAL_GB",
};
const LOCAL_SSD_GB = 375;

export const tightest = (rooms: (Headroom | undefined)[]) =>
  rooms.flatMap((it) => it ?? []).sort((a, b) => a.count - b.count)[0];

/** How many more nodes get addresses for their pods from the cluster's own range. GKE does not give another's size. */
export function podRangeRoom(
  { ipAllocationPolicy, defaultMaxPodsConstraint }: container_v1.Schema$Cluster,
  template: Template,
) {
  const { clusterIpv4CidrBlock: block, defaultPodIpv4RangeUtilization: used } = ipAllocationPolicy ?? {};
  if (!block || !used || template.networkConfig?.podRange) return undefined;
  const maxPods = template.maxPodsPerNode ?? (Number(defaultMaxPodsConstraint?.maxPodsPerNode) || undefined);
  const places = 2 ** (podPrefixOf(maxPods) - Number(lastSegment(block)));
  return { count: Math.round(places * (1 - used)), limit: `the cluster's pod range ${block}` };
}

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

export function headroomIn(compute: Compute, zone: string, template: Template) {
  const [reservation] = template.nodeConfig.reservationAffinity?.values ?? [];
  // A reservation was charged to the quota when it was made.
  return reservation ? reservationRoom(compute, zone, reservation) : quotaRoom(compute, regionOf(zone), template);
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

async function quotaRoom(compute: Compute, region: string, { nodeConfig: config, networkConfig }: Template) {
  const { quotas = [] } = await compute.read(() => compute.api.regions.get({ project: compute.project, region }));
  // Spot and flex-start use a preemptible quota once the project has been granted one.
  const choose = (ordinary: string, preemptible: string) =>
    (config.spot || config.preemptible || config.flexStart) &&
    quotas.some(({ metric, limit }) => metric === preemptible && limit)
      ? preemptible
      : ordinary;

  const shape = shapeOf(config.machineType);
  const family = familyOf(config.machineType);
  const cpus = SHARED_QUOTA_FAMILIES.includes(family) ? "CPUS" : `${family.toUpperCase()}_CPUS`;
  const gpu = config.guestAccelerators?.[0] ?? shape?.gpu;
  const gpus = `${gpu?.type.replace("tesla-", "").replaceAll("-", "_").toUpperCase()}_GPUS`;
  // An instance template has a boot disk of its own.
  const diskType =
    config.diskType ??
    config.bootDisk?.diskType ??
    (config.instanceTemplate ? "" : defaultBootDisk(config.machineType));
  const needs = new Map([
    [
      DISK_QUOTAS[diskType ?? ""],
      config.diskSizeGb ?? config.bootDisk?.sizeGb ?? (config.instanceTemplate ? 0 : DISK_SIZE_GB),
    ],
    [choose("LOCAL_SSD_TOTAL_GB", "PREEMPTIBLE_LOCAL_SSD_GB"), (config.localSsdCount ?? 0) * LOCAL_SSD_GB],
    ["IN_USE_ADDRESSES", networkConfig?.enablePrivateNodes === false ? 1 : 0],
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
  return tightest(rooms);
}
