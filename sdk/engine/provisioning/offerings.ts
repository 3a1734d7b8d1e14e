/** Turns priority rules into the machines to ask for, in order. */
import { type Catalogue, gpusOf } from "../../spec/catalogue.js";
import type { MachineConfig, Template } from "../../spec/node-config.js";
import { affinitiesOf, configOf, type MachineRule } from "../../spec/rules.js";
import type { Shape } from "../../spec/shape.js";
import type { Overrides } from "../../spec/stored.js";
import type { Offering } from "../model/pool-record.js";

/** A family is usually sold out as a whole, so a few of its types are enough to try. */
const SHAPES_PER_RULE = 3;

/** How a machine is bought is never inherited from `nodeConfig`. */
const NOT_INHERITED: Overrides = { spot: null, flexStart: null, maxRunDuration: null };

/** What one zone sells. */
export interface Market {
  catalogue: Catalogue;
  zone: string;
  shapes: readonly Shape[];
}

export function applyOffering(template: Template, { overrides }: Pick<Offering, "overrides">): Template {
  const fields = Object.entries({ ...template.nodeConfig, ...overrides }).filter(([, value]) => value !== null);
  return { ...template, nodeConfig: Object.fromEntries(fields) as MachineConfig };
}

/** Whether the shape has the rule's GPUs of its own, or can have them attached. */
export function offersGpus(catalogue: Catalogue, shape: Shape, { gpu }: MachineRule): boolean {
  if (!gpu) return true;
  const { type = shape.gpu?.type, count } = gpu;
  if (shape.gpu) return shape.gpu.type === type && shape.gpu.count === (count || shape.gpu.count);
  return type !== undefined && catalogue.canAttachGpu(shape.machineType, { type, count: count || 1 });
}

function shapesFor({ catalogue, shapes }: Market, rule: MachineRule): Shape[] {
  const { machineType, machineFamily, minCores = 0, minMemoryGb = 0 } = rule;
  // A type that the catalogue lacks is still asked for, as the cloud may know it.
  if (machineType) return [catalogue.shapeOf(machineType) ?? { machineType, vcpus: 0, memoryGb: 0, arch: "amd64" }];
  const isOfFamily = (shape: Shape) => !machineFamily || catalogue.familyOf(shape.machineType) === machineFamily;
  return shapes.filter((shape) => isOfFamily(shape) && shape.vcpus >= minCores && shape.memoryGb >= minMemoryGb);
}

/** Every machine that meets the rule in the zone, cheapest first. */
export function machinesFor(market: Market, rule: MachineRule) {
  const { catalogue, zone } = market;
  if (rule.location?.zones && !rule.location.zones.includes(zone)) return [];
  const given = Object.entries(configOf(rule)).filter(([, value]) => value !== undefined);
  return shapesFor(market, rule)
    .filter((shape) => offersGpus(catalogue, shape, rule))
    .filter(({ machineType }) => catalogue.canAttachLocalSsds(machineType, rule.storage?.localSSDCount ?? 0))
    .flatMap((shape) => {
      const gpu = rule.gpu?.type && !shape.gpu ? { type: rule.gpu.type, count: rule.gpu.count || 1 } : undefined;
      const price = catalogue.hourlyPrice(shape, { spot: rule.spot, gpu }) ?? Infinity;
      return affinitiesOf(rule, zone).map((affinity) => {
        const overrides: Overrides = {
          ...NOT_INHERITED,
          ...Object.fromEntries(given),
          machineType: shape.machineType,
          guestAccelerators: gpu ? [gpu] : null,
          reservationAffinity: affinity ?? null,
        };
        return { shape, price, overrides };
      });
    })
    .sort((a, b) => a.price - b.price || a.shape.vcpus - b.shape.vcpus || a.shape.memoryGb - b.shape.memoryGb);
}

/** A fallback rule inherits the machine type or family, the size and the GPUs of `nodeConfig`, unless it sets them. */
function withInherited(catalogue: Catalogue, rule: MachineRule, base: MachineConfig): MachineRule {
  const bringsOwnGpus = rule.machineType !== undefined && catalogue.shapeOf(rule.machineType)?.gpu !== undefined;
  const gpu = rule.gpu ?? (bringsOwnGpus ? undefined : gpusOf(catalogue, base));
  if (rule.machineType) return { ...rule, gpu };
  const hasSize = (rule.minCores ?? rule.minMemoryGb) !== undefined;
  if (!rule.machineFamily && !rule.gpu && !hasSize) return { ...rule, gpu, machineType: base.machineType };
  const own = catalogue.shapeOf(base.machineType);
  const size = hasSize ? {} : { minCores: own?.vcpus, minMemoryGb: own?.memoryGb };
  const machineFamily = rule.machineFamily ?? (rule.gpu ? undefined : catalogue.familyOf(base.machineType));
  return { ...size, ...rule, machineFamily, gpu };
}

export function poolOfferings(market: Market, base: MachineConfig, fallback: MachineRule[]): Offering[] {
  const { catalogue } = market;
  const arch = catalogue.archOf(base.machineType);
  // The pool's images may not run on another architecture.
  const hasSameArch = ({ machineType }: Shape) => !arch || (catalogue.archOf(machineType) ?? arch) === arch;
  const later = fallback.flatMap((rule, index) => {
    const machines = machinesFor(market, withInherited(catalogue, rule, base)).filter(
      ({ shape, overrides }) =>
        hasSameArch(shape) &&
        catalogue.canAttachLocalSsds(shape.machineType, overrides.localSsdCount ?? base.localSsdCount ?? 0),
    );
    const types = [...new Set(machines.map(({ shape }) => shape.machineType))].slice(0, SHAPES_PER_RULE);
    return machines
      .filter(({ shape }) => types.includes(shape.machineType))
      .map(({ shape, overrides }, rank) => {
        const boots = !base.diskType || catalogue.canBootFrom(shape.machineType, base.diskType);
        const dropped = { ...(!boots && { diskType: null }), ...(base.preemptible && { preemptible: null }) };
        return { rule: index + 1, rank, overrides: { ...dropped, ...overrides } };
      });
  });
  return [{ rule: 0, rank: 0, overrides: {} }, ...later];
}
