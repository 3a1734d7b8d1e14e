/** Turns priority rules into the machines to ask for, in order. */
import { attachableGpu, bootDiskTypes, hourlyPrice, shapeOf } from "../spec/catalogue.js";
import { SECOND } from "../spec/duration.js";
import { familyOf } from "../spec/names.js";
import type { MachineConfig, Template } from "../spec/node-config.js";
import type { MachineRule } from "../spec/rules.js";
import type { Shape } from "../spec/shape.js";
import type { Overrides } from "../spec/stored.js";
import type { Choice } from "./record.js";

/** A family is usually sold out as a whole, so a few of its types are enough to try. */
const SHAPES_PER_RULE = 3;

const AFFINITIES = {
  AnyBestEffort: "ANY_RESERVATION",
  AnyThenFail: "ANY_RESERVATION_THEN_FAIL",
  None: "NO_RESERVATION",
} as const;

export function applyChoice(template: Template, { overrides }: Pick<Choice, "overrides">): Template {
  const fields = Object.entries({ ...template.nodeConfig, ...overrides }).filter(([, value]) => value !== null);
  return { ...template, nodeConfig: Object.fromEntries(fields) as MachineConfig };
}

export const gpusOf = ({ guestAccelerators, machineType }: MachineConfig) =>
  guestAccelerators?.[0] ?? shapeOf(machineType)?.gpu;

/** One entry for each reservation that the rule may use in the zone. */
export function affinitiesOf({ reservations }: MachineRule, zone: string): Overrides["reservationAffinity"][] {
  if (!reservations) return [null];
  if (reservations.affinity !== "Specific") return [{ consumeReservationType: AFFINITIES[reservations.affinity] }];
  return (reservations.specific ?? [])
    .filter(({ zones }) => zones?.includes(zone) ?? true)
    .map(({ name, project }) => ({
      consumeReservationType: "SPECIFIC_RESERVATION",
      key: "compute.googleapis.com/reservation-name",
      values: [project ? `projects/${project}/reservations/${name}` : name],
    }));
}

/** The GPUs to attach so that the shape meets the rule: none, some, or undefined if it cannot. */
function acceleratorsFor(shape: Shape, gpu: MachineRule["gpu"]): Overrides["guestAccelerators"] {
  if (!gpu) return null;
  const { type = shape.gpu?.type, count } = gpu;
  if (shape.gpu) return shape.gpu.type === type && shape.gpu.count === (count || shape.gpu.count) ? null : undefined;
  const wanted = type && { type, count: count || 1 };
  return wanted && attachableGpu(shape.machineType, wanted) ? [wanted] : undefined;
}

/** Every machine of these shapes that meets the rule in the zone, cheapest first. */
export function machinesFor(rule: MachineRule, zone: string, shapes: readonly Shape[]) {
  if (rule.location?.zones && !rule.location.zones.includes(zone)) return [];
  const { machineType, machineFamily, minCores = 0, minMemoryGb = 0, storage = {} } = rule;
  const candidates = machineType
    ? [shapeOf(machineType) ?? { machineType, vcpus: 0, memoryGb: 0, arch: "amd64" as const }]
    : shapes.filter(
        (shape) =>
          familyOf(shape.machineType) === (machineFamily ?? familyOf(shape.machineType)) &&
          shape.vcpus >= minCores &&
          shape.memoryGb >= minMemoryGb,
      );
  return candidates
    .flatMap((shape) => {
      const guestAccelerators = acceleratorsFor(shape, rule.gpu);
      if (guestAccelerators === undefined) return [];
      const price = hourlyPrice(shape, { spot: rule.spot, gpu: guestAccelerators?.[0] }) ?? Infinity;
      return affinitiesOf(rule, zone).map((reservationAffinity) => {
        const overrides: Overrides = {
          machineType: shape.machineType,
          spot: rule.spot ?? null,
          flexStart: rule.flexStart?.enabled ?? null,
          maxRunDuration: rule.maxRunDurationSeconds ? rule.maxRunDurationSeconds * SECOND : null,
          guestAccelerators,
          reservationAffinity,
          ...(storage.bootDiskType && { diskType: storage.bootDiskType }),
          ...(storage.bootDiskSize && { diskSizeGb: storage.bootDiskSize }),
          ...(storage.bootDiskKMSKey && { bootDiskKmsKey: storage.bootDiskKMSKey }),
          ...(storage.localSSDCount && { localSsdCount: storage.localSSDCount }),
        };
        return { shape, price, overrides };
      });
    })
    .sort((a, b) => a.price - b.price || a.shape.vcpus - b.shape.vcpus || a.shape.memoryGb - b.shape.memoryGb);
}

/** A fallback rule asks for a machine like the pool's own, as far as it says nothing else. */
function completed(rule: MachineRule, base: MachineConfig): MachineRule {
  const own = shapeOf(base.machineType);
  const gpu = rule.gpu ?? (rule.machineType && shapeOf(rule.machineType)?.gpu ? undefined : gpusOf(base));
  if (rule.machineType) return { ...rule, gpu };
  const sized = (rule.minCores ?? rule.minMemoryGb) !== undefined;
  if (!rule.machineFamily && !rule.gpu && !sized) return { ...rule, gpu, machineType: base.machineType };
  const machineFamily = rule.machineFamily ?? (rule.gpu ? undefined : familyOf(base.machineType));
  return { ...(!sized && { minCores: own?.vcpus, minMemoryGb: own?.memoryGb }), ...rule, machineFamily, gpu };
}

export function poolChoices(base: MachineConfig, fallback: MachineRule[], zone: string, shapes: Shape[]): Choice[] {
  const later = fallback.flatMap((rule, index) => {
    const machines = machinesFor(completed(rule, base), zone, shapes);
    const types = [...new Set(machines.map(({ shape }) => shape.machineType))].slice(0, SHAPES_PER_RULE);
    return machines
      .filter(({ shape }) => types.includes(shape.machineType))
      .map(({ shape, overrides }, rank) => {
        const boots = !base.diskType || bootDiskTypes(familyOf(shape.machineType)).includes(base.diskType);
        return { rule: index + 1, rank, overrides: { ...(!boots && { diskType: null }), ...overrides } };
      });
  });
  return [{ rule: 0, rank: 0, overrides: {} }, ...later];
}
