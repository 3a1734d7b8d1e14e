/** The only writer of the zones' sizes, from which their budgets are measured. */
import { countOf, isActive, type PoolMember, wantsRecycling } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import type { PoolRecord, Rollout } from "../model/pool-record.js";
import { begunRulesIn, rulesIn } from "../rollout/strategies/rules.js";

export type Sizes = Record<string, number>;

/** The size that each zone should have. An autoscaled pool keeps its live size, within its limits. */
export function wantedSizes(context: ReconcileContext): Sizes {
  const { nodeLocations, nodeCount = 0, autoscaling } = context.settings;
  const sizes: Sizes = Object.fromEntries(context.zones().map((zone) => [zone, 0]));
  if (context.spec.deleting) return sizes;
  if (!autoscaling) return { ...sizes, ...Object.fromEntries(nodeLocations.map((zone) => [zone, nodeCount])) };

  const { maxNodeCount = Infinity, totalMaxNodeCount = Infinity } = autoscaling;
  const hasMinimum = begunRulesIn(context.record)?.boughtBy !== "autoscaler";
  const { minNodeCount = 0, totalMinNodeCount = 0 } = hasMinimum ? autoscaling : {};
  const zones = nodeLocations.map((zone) => {
    const live = context.record.sizes[zone] ?? countOf(context.inZone(zone), (member) => !member.termination);
    return { zone, size: Math.min(Math.max(live, minNodeCount), maxNodeCount) };
  });
  const total = zones.reduce((sum, { size }) => sum + size, 0);
  const smallest = () => zones.reduce((a, b) => (b.size < a.size ? b : a));
  const largest = () => zones.reduce((a, b) => (b.size >= a.size ? b : a));
  for (let count = total; count < totalMinNodeCount; count++) smallest().size++;
  for (let count = total; count > totalMaxNodeCount; count--) largest().size--;
  return { ...sizes, ...Object.fromEntries(zones.map(({ zone, size }) => [zone, size])) };
}

/**
 * Growth counts at once. A zone that shrinks while its machines change keeps its old size until the new machines are
 * there, and a zone that is removed until the other zones are whole.
 */
export function recordSizes(context: ReconcileContext, wanted: Sizes) {
  const { record, settings } = context;
  const isWhole = (zone: string) =>
    countOf(context.inZone(zone), (member) => isActive(member) && !context.isOutdated(member)) >= (wanted[zone] ?? 0);
  const replaces = rulesIn(record)?.boughtBy === "rollout";
  const mayShrink = (zone: string) =>
    settings.nodeLocations.includes(zone) ? !replaces || isWhole(zone) : settings.nodeLocations.every(isWhole);
  record.sizes = Object.fromEntries(
    Object.entries(wanted).map(([zone, size]) => {
      const held = record.sizes[zone] ?? countOf(context.inZone(zone), isActive);
      return [zone, held > size && !mayShrink(zone) ? held : size];
    }),
  );
}

/** A zone that has yet to shrink when a rollout begins would otherwise have no place in its budget for a new machine. */
export function measureFromPresentSize(context: ReconcileContext, { from }: Rollout) {
  for (const zone of context.zones()) {
    const old = context.inZone(zone).filter((member) => isActive(member) && member.revision === from);
    // The machine that an interrupted recycle has added is a surge, and no part of the zone's size.
    const present = old.length - (old.some(({ node }) => wantsRecycling(node)) ? 1 : 0);
    if (present > (context.record.sizes[zone] ?? Infinity)) context.record.sizes[zone] = present;
  }
}

/** In blue-green, only green counts toward the pool's size. */
export const hasColours = (record: PoolRecord) => begunRulesIn(record)?.hasColours === true;

/** Green starts from the new machines that there are, which is usually none. */
export function startGreenEmpty(context: ReconcileContext) {
  for (const zone of context.zones())
    context.record.sizes[zone] = countOf(context.inZone(zone), (it) => !it.termination && !context.isOutdated(it));
}

/** Where a rollout that began with green empty is dropped, blue would otherwise be removed as a surplus. */
export function countBlueAgain(context: ReconcileContext) {
  const stays = (it: PoolMember) => !it.termination && (it.initialized || !context.isOutdated(it));
  for (const zone of context.zones()) context.record.sizes[zone] = countOf(context.inZone(zone), stays);
}

export function grow({ record }: ReconcileContext, zone: string, count: number) {
  record.sizes[zone] = (record.sizes[zone] ?? 0) + count;
}

export function resize(context: ReconcileContext, member: PoolMember, by: 1 | -1) {
  if (!hasColours(context.record) || !context.isOutdated(member)) grow(context, member.zone, by);
}

/** Growth that the cloud refuses is given up, so that the autoscaler can look elsewhere. A replacement never is. */
export function abandonScaleUp(context: ReconcileContext, member: PoolMember) {
  const { recycling, sizes } = context.record;
  const replacing = recycling?.started ?? rulesIn(context.record)?.boughtBy === "rollout";
  if (!context.settings.autoscaling || replacing) return;
  const counts = (it: PoolMember) =>
    (it.machine ?? it.launch) && !it.termination && (!hasColours(context.record) || !context.isOutdated(it));
  sizes[member.zone] = Math.min(sizes[member.zone] ?? 0, countOf(context.inZone(member.zone), counts));
}
