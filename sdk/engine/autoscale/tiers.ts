/** Orders what a class may use: its rules' existing pools, and the pools that it could create for them. */
import { canAttach, hourlyPrice, shapeOf } from "../../spec/catalogue.js";
import type { Rule } from "../../spec/compute-class.js";
import { familyOf, Label } from "../../spec/names.js";
import { type MachineConfig, taintId } from "../../spec/node-config.js";
import { canonical, digest } from "../../spec/revision.js";
import type { Origin } from "../../spec/stored.js";
import { applyChoice, gpusOf, machinesFor } from "../choices.js";
import { classTaint, DEFAULT_CLASS, type Group, type GroupPool, type Kind } from "./group.js";

/** One way to get a node. */
export interface Offer {
  kind: Kind | GroupPool;
  zone: string;
  price: number;
  rank: number;
  /** Its place in `priorities`. Absent for what `ScaleUpAnyway` adds. */
  rule?: number;
}

export interface Tier {
  rules: (number | undefined)[];
  offers: Offer[];
}

const DEFAULT_FAMILY = "e2";
/** Smaller types have no room left once the system has taken its share. */
const LEAST_MEMORY_GB = 3;

function priceOf({ machineType, spot, guestAccelerators }: MachineConfig) {
  const shape = shapeOf(machineType);
  // An unpriced type still needs a place in the order.
  return (shape && (hourlyPrice(shape, { spot, gpu: guestAccelerators?.[0] }) ?? shape.vcpus)) ?? 0;
}

/** Of the pools that are created for it. */
const familyFor = (rule: Rule) => rule.machineFamily ?? (rule.machineType || rule.gpu ? undefined : DEFAULT_FAMILY);

/** A field that the rule leaves out matches any pool that a user made, `spot` included. */
function meets(pool: GroupPool, rule: Rule, zone: string): boolean {
  if (rule.nodepools) return rule.nodepools.includes(pool.pool);
  const config = pool.template.nodeConfig;
  const shape = shapeOf(config.machineType);
  const gpu = gpusOf(config);
  // A created pool ranks with the rule that would create it.
  const unsaid = pool.origin ? false : undefined;
  const same = (wanted: unknown, found: unknown) => wanted === undefined || canonical(wanted) === canonical(found);
  const [sample, ...others] = machinesFor(
    { machineType: config.machineType, reservations: rule.reservations },
    zone,
    [],
  );
  const affinities = [sample, ...others].map((it) => it?.overrides.reservationAffinity);
  const { consumeReservationType = "ANY_RESERVATION", values } = config.reservationAffinity ?? {};
  return (
    (rule.location?.zones?.includes(zone) ?? true) &&
    same(rule.machineType, config.machineType) &&
    same(pool.origin ? familyFor(rule) : rule.machineFamily, familyOf(config.machineType)) &&
    (shape?.vcpus ?? 0) >= (rule.minCores ?? 0) &&
    (shape?.memoryGb ?? 0) >= (rule.minMemoryGb ?? 0) &&
    same(rule.spot ?? unsaid, config.spot ?? false) &&
    same(rule.flexStart?.enabled ?? unsaid, config.flexStart ?? false) &&
    same(rule.maxRunDurationSeconds, config.maxRunDuration && config.maxRunDuration / 1000) &&
    same(rule.maxPodsPerNode, pool.template.maxPodsPerNode) &&
    same(rule.gpu?.type, gpu?.type) &&
    same(rule.gpu?.count || undefined, gpu?.count) &&
    same(rule.storage?.bootDiskType, config.diskType) &&
    same(rule.storage?.bootDiskSize, config.diskSizeGb) &&
    same(rule.storage?.bootDiskKMSKey, config.bootDiskKmsKey) &&
    same(rule.storage?.localSSDCount, config.localSsdCount) &&
    (!rule.reservations ||
      affinities.some((it) => it?.consumeReservationType === consumeReservationType && same(it.values, values))) &&
    Object.entries(rule.nodeLabels ?? {}).every(([key, value]) => pool.labels[key] === value) &&
    (rule.taints ?? []).every((taint) =>
      pool.taints.some((it) => taintId(it) === taintId(taint) && it.value === taint.value),
    )
  );
}

/** The pool that the class makes for one origin, from the class as it is now. */
export function kindOf({ name = "", settings, base }: Group, origin: Origin): Kind | undefined {
  if (!base || !settings.nodeLocations) return undefined;
  const { nodeLabels, taints = [], serviceAccount } = settings.nodePoolConfig ?? {};
  const { diskType, ...rest } = base.nodeConfig;
  const boots = diskType && canAttach(familyOf(origin.overrides.machineType ?? ""), diskType);
  const nodeConfig = {
    ...rest,
    ...(boots && { diskType }),
    ...(serviceAccount && { serviceAccount }),
    machineType: "",
  };
  const all = [...taints, ...(origin.taints ?? []), ...(name === DEFAULT_CLASS ? [] : [classTaint(name)])];
  return {
    pool: `${name.replace(/^(?=\d)/, "c").slice(0, 31)}-${digest([name, origin], 8)}`,
    template: applyChoice({ ...base, nodeConfig, maxPodsPerNode: origin.maxPodsPerNode }, origin),
    labels: { ...nodeLabels, ...origin.nodeLabels, [Label.computeClass]: name },
    taints: [...new Map(all.map((taint) => [taintId(taint), taint])).values()],
    zones: settings.nodeLocations,
    origin,
  };
}

function creatable(group: Group, rule: Rule, zone: string): Kind[] {
  if (rule.nodepools || !group.settings.nodePoolAutoCreation.enabled) return [];
  const shapes = (group.shapes.get(zone) ?? []).filter((shape) => shape.memoryGb >= LEAST_MEMORY_GB);
  const { maxPodsPerNode, nodeLabels, taints } = rule;
  return machinesFor({ ...rule, machineFamily: familyFor(rule) }, zone, shapes).flatMap(({ shape, overrides }) => {
    // A reservation that was found nowhere is still asked for, so that the cloud's refusal names the mistake.
    const held = group.reserved.get(overrides.reservationAffinity?.values?.[0] ?? "");
    if (held?.size && held.get(zone) !== shape.machineType) return [];
    const given = Object.entries(overrides).filter(([, value]) => value !== null && value !== false);
    return kindOf(group, { overrides: Object.fromEntries(given), maxPodsPerNode, nodeLabels, taints }) ?? [];
  });
}

/** Lazy, since most decisions never look past the first tier, and many at none. */
export class Tiers {
  private readonly rules: { rule: Rule; index?: number }[][];
  private readonly built = new Map<number, Tier>();

  constructor(private readonly group: Group) {
    const { priorities, priorityDefaults, whenUnsatisfiable } = group.settings;
    const placeOf = (rule: Rule, index: number) => (rule.priorityScore ? -rule.priorityScore : index);
    const places = [...new Set(priorities.map(placeOf))].sort((a, b) => a - b);
    const rules = priorities.map((rule, index) => ({
      rule: rule.nodepools ? rule : { ...priorityDefaults, ...rule },
      index,
    }));
    this.rules = places.map((place) => rules.filter(({ rule, index }) => placeOf(rule, index) === place));
    if (whenUnsatisfiable === "ScaleUpAnyway") this.rules.push([{ rule: {} }]);
  }

  get length() {
    return this.rules.length;
  }

  /** A pool belongs to the first tier that it meets, and after them all if it meets none. */
  rankOf(pool: GroupPool, zone: string): number {
    const rank = this.rules.findIndex((tier) => tier.some(({ rule }) => meets(pool, rule, zone)));
    return rank < 0 ? this.length : rank;
  }

  at(rank: number): Tier {
    const tier = this.built.get(rank) ?? this.build(rank);
    this.built.set(rank, tier);
    return tier;
  }

  private build(rank: number): Tier {
    const { pools, settings } = this.group;
    const offers = new Map<string, Offer>();
    const rules = this.rules[rank] ?? [];
    for (const { rule, index } of rules) {
      const add = (kind: Kind, zone: string) => {
        const key = `${kind.pool} ${zone}`;
        if (!offers.has(key))
          offers.set(key, { kind, zone, rank, price: priceOf(kind.template.nodeConfig), rule: index });
      };
      for (const pool of pools) {
        // A created pool serves only the rule that would create it, so that `spot` omitted never buys Spot.
        const zones = pool.origin ? [] : pool.zones;
        for (const zone of zones) if (this.rankOf(pool, zone) === rank && meets(pool, rule, zone)) add(pool, zone);
      }
      for (const zone of settings.nodeLocations ?? []) {
        for (const kind of creatable(this.group, rule, zone))
          add(pools.find((it) => it.pool === kind.pool) ?? kind, zone);
      }
    }
    return { rules: rules.map(({ index }) => index), offers: [...offers.values()] };
  }
}
