/** Orders what a class may use: its rules' existing pools, and the pools that it could create for them. */
import { type Catalogue, gpusOf } from "../../spec/catalogue.js";
import type { Rule } from "../../spec/compute-class.js";
import { SECOND } from "../../spec/duration.js";
import { featuresOfPoolConfig, featuresOfRule, mergeFeatures } from "../../spec/features.js";
import { Label } from "../../spec/names.js";
import { type Taint, taintId } from "../../spec/node-config.js";
import { digest, isSameData } from "../../spec/revision.js";
import { affinitiesOf, configOf } from "../../spec/rules.js";
import type { Origin } from "../../spec/stored.js";
import { applyOffering, machinesFor } from "../provisioning/offerings.js";
import { listPriceOf } from "./cost.js";
import { classTaint, DEFAULT_CLASS, type Group, type GroupPool, type PoolTemplate } from "./group.js";

/** One way to get a node. */
export interface Offer {
  kind: PoolTemplate | GroupPool;
  zone: string;
  price: number;
  rank: number;
  /** Its place in `priorities`. Absent for what `ScaleUpAnyway` adds. */
  rule?: number;
}

/** With `priorityDefaults` filled in. What `ScaleUpAnyway` adds has no index. */
export interface IndexedRule {
  rule: Rule;
  index?: number;
}

export interface Tier {
  rules: IndexedRule[];
  offers: Offer[];
}

/** The rule that `ScaleUpAnyway` adds. */
const ANYWAY: Rule = {};

/** Smaller types have no room left once the system has taken its share. */
const LEAST_MEMORY_GB = 3;

/** An unpriced type still needs a place in the order. */
const priceOf = (kind: PoolTemplate) =>
  listPriceOf(kind) ?? kind.catalogue.shapeOf(kind.template.nodeConfig.machineType)?.vcpus ?? 1;

/** The family of the pools that are created for the rule. */
const familyFor = ({ defaultFamily }: Catalogue, rule: Rule) =>
  rule.machineFamily ?? (rule.machineType || rule.gpu ? undefined : defaultFamily);

const allows = (wanted: unknown, found: unknown) => wanted === undefined || isSameData(wanted, found);

function meetsMachineRule({ catalogue, template, origin }: PoolTemplate, rule: Rule, zone: string): boolean {
  const config = { spot: false, flexStart: false, ...template.nodeConfig };
  const shape = catalogue.shapeOf(config.machineType);
  const gpu = gpusOf(catalogue, config);
  // A rule that is silent on Spot means on-demand. Only `ScaleUpAnyway` takes any pool that a user has made.
  const takesAny = rule === ANYWAY && !origin;
  const wanted = configOf(takesAny ? rule : { spot: false, ...(origin && { flexStart: { enabled: false } }), ...rule });
  const { consumeReservationType = "ANY_RESERVATION", values } = config.reservationAffinity ?? {};
  const usesReservation = affinitiesOf(rule, zone).some(
    (it) => allows(it?.consumeReservationType, consumeReservationType) && allows(it?.values, values),
  );
  return (
    allows(rule.machineType, config.machineType) &&
    allows(origin ? familyFor(catalogue, rule) : rule.machineFamily, catalogue.familyOf(config.machineType)) &&
    (shape?.vcpus ?? 0) >= (rule.minCores ?? 0) &&
    (shape?.memoryGb ?? 0) >= (rule.minMemoryGb ?? 0) &&
    allows(rule.gpu?.type, gpu?.type) &&
    allows(rule.gpu?.count || undefined, gpu?.count) &&
    Object.entries(wanted).every(([field, value]) => allows(value, config[field as keyof typeof wanted])) &&
    usesReservation
  );
}

/** Any other field than `spot` that the rule leaves out matches every pool that a user has made. */
export function meets(pool: PoolTemplate, rule: Rule, zone: string): boolean {
  if (rule.nodepools) return rule.nodepools.includes(pool.pool);
  const hasTaint = (taint: Taint) =>
    pool.taints.some((it) => taintId(it) === taintId(taint) && it.value === taint.value);
  return (
    (rule.location?.zones?.includes(zone) ?? true) &&
    meetsMachineRule(pool, rule, zone) &&
    allows(rule.maxPodsPerNode, pool.template.maxPodsPerNode) &&
    Object.entries(featuresOfRule(rule) ?? {}).every(([name, value]) =>
      allows(value, pool.template.features?.[name]),
    ) &&
    Object.entries(rule.nodeLabels ?? {}).every(([key, value]) => pool.labels[key] === value) &&
    (rule.taints ?? []).every(hasTaint)
  );
}

/** The pool that the class makes for one origin, from the class as it is now. */
export function poolTemplateOf(
  group: Pick<Group, "name" | "settings" | "base" | "catalogue">,
  origin: Origin,
): PoolTemplate | undefined {
  const { name = "", settings, base, catalogue } = group;
  if (!base || !settings.nodeLocations) return undefined;
  const { nodeLabels, taints = [], serviceAccount } = settings.nodePoolConfig ?? {};
  const { diskType, ...rest } = base.nodeConfig;
  const boots = diskType && catalogue.canBootFrom(origin.overrides.machineType ?? "", diskType);
  const nodeConfig = {
    ...rest,
    ...(boots && { diskType }),
    ...(serviceAccount && { serviceAccount }),
    machineType: "",
  };
  const features = mergeFeatures(featuresOfPoolConfig(settings.nodePoolConfig), origin.features);
  const all = [...taints, ...(origin.taints ?? []), ...(name === DEFAULT_CLASS ? [] : [classTaint(name)])];
  return {
    pool: `${name.replace(/^(?=\d)/, "c").slice(0, 31)}-${digest([name, origin], 8)}`,
    template: applyOffering({ ...base, nodeConfig, maxPodsPerNode: origin.maxPodsPerNode, features }, origin),
    labels: { ...nodeLabels, ...origin.nodeLabels, [Label.computeClass]: name },
    taints: [...new Map(all.map((taint) => [taintId(taint), taint])).values()],
    zones: settings.nodeLocations,
    catalogue,
    origin,
  };
}

function creatable(group: Group, rule: Rule, zone: string): PoolTemplate[] {
  if (rule.nodepools || !group.settings.nodePoolAutoCreation.enabled) return [];
  const shapes = (group.shapes.get(zone) ?? []).filter((shape) => shape.memoryGb >= LEAST_MEMORY_GB);
  const { maxPodsPerNode, nodeLabels, taints, capacityCheckWaitTimeSeconds: wait } = rule;
  const common = {
    maxPodsPerNode,
    nodeLabels,
    taints,
    features: featuresOfRule(rule),
    queueTimeout: wait && wait * SECOND,
  };
  const { catalogue } = group;
  const machines = machinesFor({ catalogue, zone, shapes }, { ...rule, machineFamily: familyFor(catalogue, rule) });
  return machines.flatMap(({ shape, overrides }) => {
    // A reservation that was found nowhere is still asked for, so that the cloud's refusal names the mistake.
    const held = group.reserved.get(overrides.reservationAffinity?.values?.[0] ?? "");
    if (held?.size && held.get(zone) !== shape.machineType) return [];
    const given = Object.entries(overrides).filter(([, value]) => value !== null && value !== false);
    return poolTemplateOf(group, { overrides: Object.fromEntries(given), ...common }) ?? [];
  });
}

/** Lazy, since most decisions never look past the first tier, and many at none. */
export class Tiers {
  private readonly byRank: IndexedRule[][];
  private readonly built = new Map<number, Tier>();

  constructor(private readonly group: Group) {
    const { priorities, priorityDefaults, whenUnsatisfiable } = group.settings;
    const placeOf = (rule: Rule, index: number) => (rule.priorityScore ? -rule.priorityScore : index);
    const places = [...new Set(priorities.map(placeOf))].sort((a, b) => a - b);
    const rules = priorities.map((rule, index) => ({
      rule: rule.nodepools ? rule : { ...priorityDefaults, ...rule },
      index,
    }));
    this.byRank = places.map((place) => rules.filter(({ rule, index }) => placeOf(rule, index) === place));
    if (whenUnsatisfiable === "ScaleUpAnyway") this.byRank.push([{ rule: ANYWAY }]);
  }

  get length() {
    return this.byRank.length;
  }

  get rules() {
    return this.byRank.flat();
  }

  /** The best rule that the pool meets. */
  ruleOf = (pool: GroupPool, zone: string) => this.rules.find(({ rule }) => meets(pool, rule, zone));

  /** A pool belongs to the first tier that it meets, and after them all if it meets none. */
  rankOf(pool: GroupPool, zone: string): number {
    const rank = this.byRank.findIndex((tier) => tier.some(({ rule }) => meets(pool, rule, zone)));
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
    const rules = this.byRank[rank] ?? [];
    for (const { rule, index } of rules) {
      const add = (kind: PoolTemplate, zone: string) => {
        const key = `${kind.pool} ${zone}`;
        if (!offers.has(key)) offers.set(key, { kind, zone, rank, price: priceOf(kind), rule: index });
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
    return { rules, offers: [...offers.values()] };
  }
}
