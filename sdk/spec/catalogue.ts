/** All that the engine knows of a cloud's machine types and zones. It comes from the pool's driver. */
import { estimateAllocatable, type NodeOptions } from "./allocatable.js";
import type { MachineConfig } from "./node-config.js";
import type { Gpu, Resources, Shape } from "./shape.js";

export interface Catalogue {
  shapeOf(machineType: string): Shape | undefined;
  familyOf(machineType: string): string;
  archOf(machineType: string): Shape["arch"] | undefined;
  regionOf(zone: string): string | undefined;
  allocatable(shape: Shape, options?: NodeOptions): Resources;
  /** `gpu` is one that is attached to the machine, and does not come with its type. */
  hourlyPrice(shape: Shape, options: { spot?: boolean; gpu?: Gpu }): number | undefined;
  canBootFrom(machineType: string, diskType: string): boolean;
  canAttachGpu(machineType: string, gpu: Gpu): boolean;
  canAttachLocalSsds(machineType: string, count: number): boolean;
  /** For a class's rule that names no family. Absent, such a rule takes any. */
  defaultFamily?: string;
  /** How the keys start of the taints that the cloud puts on its nodes for good. */
  permanentTaints: readonly string[];
  /** The keys under which the cloud's storage driver repeats a node's zone. */
  zoneLabels: readonly string[];
}

/** The catalogue of a driver that only lists its shapes. */
export function catalogueOf(shapes: readonly Shape[], regionOf: Catalogue["regionOf"] = () => undefined): Catalogue {
  const byType = new Map(shapes.map((shape) => [shape.machineType, shape]));
  return {
    shapeOf: (machineType) => byType.get(machineType),
    familyOf: (machineType) => byType.get(machineType)?.family ?? machineType.replace(/[-.].*/, ""),
    archOf: (machineType) => byType.get(machineType)?.arch,
    regionOf,
    allocatable: (shape, options = {}) => ({
      ...estimateAllocatable(shape, options),
      ...shape.allocatable,
      ...(options.maxPods && { pods: options.maxPods }),
    }),
    hourlyPrice: ({ hourlyPrice }, { spot }) => (spot ? hourlyPrice?.spot : hourlyPrice?.onDemand),
    canBootFrom: (machineType, diskType) => byType.get(machineType)?.diskTypes?.includes(diskType) ?? true,
    canAttachGpu: () => false,
    canAttachLocalSsds: () => true,
    permanentTaints: [],
    zoneLabels: [],
  };
}

/** A cloud may sell types that are newer than its driver's catalogue. */
export const withShapes = (catalogue: Catalogue, sold: readonly Shape[]): Catalogue => ({
  ...catalogue,
  shapeOf: (machineType) => catalogue.shapeOf(machineType) ?? sold.find((shape) => shape.machineType === machineType),
});

/** The GPUs that a machine has, whether they are attached or come with its type. */
export const gpusOf = (catalogue: Catalogue, { guestAccelerators, machineType }: MachineConfig) =>
  guestAccelerators?.[0] ?? catalogue.shapeOf(machineType)?.gpu;
