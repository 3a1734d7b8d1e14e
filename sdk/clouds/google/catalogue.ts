/**
 * What is known of Google's machine types without asking a cloud. The rules for disks and GPUs are from
 * GoogleCloudPlatform/cluster-autoscaler (Copyright Google LLC, Apache-2.0).
 */
import { type Prices, SERIES, SINGLES } from "./catalogue-data.js";
import { estimateAllocatable } from "../../spec/allocatable.js";
import type { Catalogue } from "../../spec/catalogue.js";
import { archOf, familyOf, regionOf } from "../../spec/google-names.js";
import type { Gpu, Shape } from "../../spec/shape.js";

const known = new Map<string, { shape: Shape; prices: Prices }>();

function define(machineType: string, vcpus: number, memoryGb: number, prices: Prices, gpu?: Gpu) {
  const shape = { machineType, vcpus, memoryGb, arch: archOf(machineType), ...(gpu && { gpu }) };
  known.set(machineType, { shape, prices });
}

for (const [prefix, sizes, memoryGb, onDemand, spot] of SERIES) {
  for (const vcpus of sizes) {
    const prices: Prices = [onDemand && onDemand * vcpus, spot && spot * vcpus];
    define(`${prefix}-${vcpus}`, vcpus, Math.round(memoryGb * vcpus * 100) / 100, prices);
  }
}
for (const [name, vcpus, memoryGb, prices, gpu] of SINGLES) {
  define(name, vcpus, memoryGb, prices, gpu && { type: gpu[0], count: gpu[1] });
}

export const shapes: Shape[] = [...known.values()].map(({ shape }) => shape);

/** Also reads custom types, as `n2-custom-6-24576`, and local SSD variants of the catalogue's types. */
export function shapeOf(machineType: string): Shape | undefined {
  const [, vcpus, mebibytes] = /^(?:[a-z0-9]+-)?custom-([1-9]\d*)-([1-9]\d*)(?:-ext)?$/.exec(machineType) ?? [];
  if (vcpus) {
    return { machineType, vcpus: Number(vcpus), memoryGb: Number(mebibytes) / 1024, arch: archOf(machineType) };
  }
  const shape = known.get(machineType.replace(/-(no|high|standard)?lssd$/, ""))?.shape;
  return shape && { ...shape, machineType };
}

const BOOT_DISKS: [families: string, types: string[]][] = [
  ["a2 c2 c2d ct3 ct3p e2 ek n1 n2 n2d t2a t2d", ["pd-balanced", "pd-ssd", "pd-standard"]],
  ["a3 c3 c3d z3", ["pd-balanced", "pd-ssd", "hyperdisk-balanced"]],
  ["a4 a4x c4 c4a c4d c4n ct6e e4 e4a g4 h4d m4 n4 n4a n4d tpu7 tpu7x z4d", ["hyperdisk-balanced"]],
  ["ct4l ct4p m1 m2 m3", ["pd-balanced", "pd-ssd", "pd-standard", "hyperdisk-balanced"]],
  ["ct5l ct5lp ct5p g2", ["pd-balanced", "pd-ssd"]],
  ["h3", ["pd-balanced", "hyperdisk-balanced"]],
];
const disksByFamily = new Map(BOOT_DISKS.flatMap(([names, types]) => names.split(" ").map((it) => [it, types])));
const DISK_TYPES = ["pd-balanced", "pd-ssd", "pd-standard", "hyperdisk-balanced"];

const knownBootDisks = (typeOrFamily: string) =>
  typeOrFamily.startsWith("a3-ultragpu") ? ["hyperdisk-balanced"] : disksByFamily.get(familyOf(typeOrFamily));

/** A family that we do not know is given every type. */
export const bootDiskTypes = (typeOrFamily: string): readonly string[] => knownBootDisks(typeOrFamily) ?? DISK_TYPES;

/** Undefined for a family that we do not know, for which Google then chooses. */
export const defaultBootDisk = (machineType: string) => knownBootDisks(machineType)?.[0];

/** True where the family or the disk type is unknown. */
export const canAttach = (typeOrFamily: string, diskType: string) =>
  !DISK_TYPES.includes(diskType) || bootDiskTypes(typeOrFamily).includes(diskType);

const DOUBLING = [1, 2, 4, 8, 16, 24];
/** By family: the counts of local SSDs, and for sizes from so many vCPUs up, the fewest. The largest size comes first. */
const LOCAL_SSDS = new Map<string, { counts: number[]; fewest?: [vcpus: number, count: number][] }>([
  ["n1", { counts: [1, 2, 3, 4, 5, 6, 7, 8, 16, 24] }],
  [
    "n2",
    {
      counts: DOUBLING,
      fewest: [
        [82, 16],
        [42, 8],
        [22, 4],
        [12, 2],
      ],
    },
  ],
  [
    "n2d",
    {
      counts: DOUBLING,
      fewest: [
        [96, 8],
        [64, 4],
        [32, 2],
      ],
    },
  ],
  [
    "c2",
    {
      counts: [1, 2, 4, 8],
      fewest: [
        [60, 8],
        [30, 4],
        [16, 2],
      ],
    },
  ],
  [
    "c2d",
    {
      counts: [1, 2, 4, 8],
      fewest: [
        [112, 8],
        [56, 4],
        [32, 2],
      ],
    },
  ],
  ...["e2", "h3", "n4", "n4a", "n4d", "t2a", "t2d"].map((family): [string, { counts: number[] }] => [
    family,
    { counts: [] },
  ]),
]);

/** True where the family's counts are unknown. */
export function canAttachLocalSsds(machineType: string, count: number): boolean {
  const rule = LOCAL_SSDS.get(familyOf(machineType));
  const vcpus = shapeOf(machineType)?.vcpus ?? 0;
  const [, fewest = 0] = rule?.fewest?.find(([from]) => vcpus >= from) ?? [];
  return !count || !rule || (rule.counts.includes(count) && count >= fewest);
}

/** Google cannot move these to another host while they run, and refuses them unless they are set to terminate. */
export const cannotMigrate = (machineType: string) =>
  /^(a\d|g[2-9]|h4d|z4d|ct\d|tpu|z3-highmem-(88|176))|-metal$/.test(machineType);

/** GPUs for N1: the most vCPUs that each count allows, and a rough hourly price that serves only to rank choices. */
const ATTACHABLE = new Map<string, { maxVcpus: Record<number, number>; price: number }>([
  ["nvidia-tesla-t4", { maxVcpus: { 1: 48, 2: 48, 4: 96 }, price: 0.35 }],
  ["nvidia-tesla-p4", { maxVcpus: { 1: 24, 2: 48, 4: 96 }, price: 0.6 }],
  ["nvidia-tesla-v100", { maxVcpus: { 1: 12, 2: 24, 4: 48, 8: 96 }, price: 2.48 }],
  ["nvidia-tesla-p100", { maxVcpus: { 1: 16, 2: 32, 4: 64 }, price: 1.46 }],
  ["nvidia-tesla-k80", { maxVcpus: { 1: 8, 2: 16, 4: 32, 8: 64 }, price: 0.45 }],
]);

/** Whether these GPUs can be added to the type. Those that come with a type are in `Shape.gpu` instead. */
export function attachableGpu(machineType: string, { type, count }: Gpu): boolean {
  const vcpus = /^(n1|custom)-/.test(machineType) ? shapeOf(machineType)?.vcpus : undefined;
  return vcpus !== undefined && vcpus <= (ATTACHABLE.get(type)?.maxVcpus[count] ?? 0);
}

/** US dollars in us-central1, or undefined where unknown. `gpu` is charged unless the type comes with GPUs. */
export function hourlyPrice(shape: Shape, { spot, gpu }: { spot?: boolean; gpu?: Gpu } = {}): number | undefined {
  const [onDemand, discounted] = known.get(shape.machineType)?.prices ?? [];
  const price = spot ? discounted : onDemand;
  if (!gpu || shape.gpu || !price || !onDemand) return price;
  const each = ATTACHABLE.get(gpu.type)?.price;
  return each && price + each * gpu.count * (price / onDemand);
}

/** How the names start of the machine types that cannot attach this type of Persistent Disk. */
export const machineTypesRefusing = (diskType: string) =>
  [...disksByFamily.keys()].filter((family) => !canAttach(family, diskType)).map((family) => `${family}-`);

/** GKE reserves this much of a machine whose cores are shared. */
const SHARED_CORE_RESERVE = 1060;

export const googleCatalogue: Catalogue = {
  shapeOf,
  familyOf,
  archOf,
  regionOf,
  hourlyPrice,
  allocatable(shape, options) {
    const estimate = estimateAllocatable(shape, options);
    const hasSharedCores = /^e2-(micro|small|medium)$/.test(shape.machineType);
    return hasSharedCores ? { ...estimate, cpu: shape.vcpus * 1000 - SHARED_CORE_RESERVE } : estimate;
  },
  canBootFrom: canAttach,
  canAttachLocalSsds,
  canAttachGpu: attachableGpu,
  defaultFamily: "e2",
  permanentTaints: ["cloud.google.com/gke-", "google.com/tpu", "sandbox.gke.io/"],
  zoneLabels: ["topology.gke.io/zone"],
};
