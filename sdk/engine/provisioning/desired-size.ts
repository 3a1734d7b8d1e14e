/** The only writer of the zones' sizes, from which their budgets are measured. */
import { countOf, isStanding, type Member } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import type { PoolRecord, Rollout } from "../model/pool-record.js";
import { begunRulesIn, rulesIn } from "../rollout/strategies/rules.js";

export type Sizes = Record<string, number>;

/** The size that each zone should have. An autoscaled pool keeps its live size, within its limits. */
export function wantedSizes(pass: Pass): Sizes {
  const { nodeLocations, nodeCount = 0, autoscaling } = pass.settings;
  const sizes: Sizes = Object.fromEntries(pass.zones().map((zone) => [zone, 0]));
  if (pass.spec.deleting) return sizes;
  if (!autoscaling) return { ...sizes, ...Object.fromEntries(nodeLocations.map((zone) => [zone, nodeCount])) };

  const { maxNodeCount = Infinity, totalMaxNodeCount = Infinity } = autoscaling;
  const hasMinimum = begunRulesIn(pass.record)?.boughtBy !== "autoscaler";
  const { minNodeCount = 0, totalMinNodeCount = 0 } = hasMinimum ? autoscaling : {};
  const zones = nodeLocations.map((zone) => {
    const live = pass.record.sizes[zone] ?? countOf(pass.inZone(zone), (member) => !member.retirement);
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
export function recordSizes(pass: Pass, wanted: Sizes) {
  const { record, settings } = pass;
  const isWhole = (zone: string) =>
    countOf(pass.inZone(zone), (member) => isStanding(member) && !pass.isOutdated(member)) >= (wanted[zone] ?? 0);
  const replaces = rulesIn(record)?.boughtBy === "rollout";
  const mayShrink = (zone: string) =>
    settings.nodeLocations.includes(zone) ? !replaces || isWhole(zone) : settings.nodeLocations.every(isWhole);
  record.sizes = Object.fromEntries(
    Object.entries(wanted).map(([zone, size]) => {
      const held = record.sizes[zone] ?? countOf(pass.inZone(zone), isStanding);
      return [zone, held > size && !mayShrink(zone) ? held : size];
    }),
  );
}

/** A zone that has yet to shrink when a rollout begins would otherwise have no place in its budget for a new machine. */
export function measureFromPresentSize(pass: Pass, { from }: Rollout) {
  for (const zone of pass.zones()) {
    const present = countOf(pass.inZone(zone), (member) => isStanding(member) && member.revision === from);
    if (present > (pass.record.sizes[zone] ?? Infinity)) pass.record.sizes[zone] = present;
  }
}

/** In blue-green, only green counts toward the pool's size. */
export const hasColours = (record: PoolRecord) => begunRulesIn(record)?.hasColours === true;

/** Green starts from the new machines that there are, which is usually none. */
export function startGreenEmpty(pass: Pass) {
  for (const zone of pass.zones())
    pass.record.sizes[zone] = countOf(pass.inZone(zone), (it) => !it.retirement && !pass.isOutdated(it));
}

export function grow({ record }: Pass, zone: string, count: number) {
  record.sizes[zone] = (record.sizes[zone] ?? 0) + count;
}

export function resize(pass: Pass, member: Member, by: 1 | -1) {
  if (!hasColours(pass.record) || !pass.isOutdated(member)) grow(pass, member.zone, by);
}

/** Growth that the cloud refuses is given up, so that the autoscaler can look elsewhere. A replacement never is. */
export function giveUp(pass: Pass, member: Member) {
  const { recycling, sizes } = pass.record;
  const replacing = recycling?.started ?? rulesIn(pass.record)?.boughtBy === "rollout";
  if (!pass.settings.autoscaling || replacing) return;
  const counts = (it: Member) =>
    (it.machine ?? it.launch) && !it.retirement && (!hasColours(pass.record) || !pass.isOutdated(it));
  sizes[member.zone] = Math.min(sizes[member.zone] ?? 0, countOf(pass.inZone(member.zone), counts));
}
