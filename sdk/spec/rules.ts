/** Priority rules, with the names of Google's ComputeClass. */
import { z } from "zod";
import { crossCheck, type Refuse } from "./cross-check.js";
import { MINUTE, SECOND } from "./duration.js";
import { LIMITS } from "./limits.js";
import { kmsKey, type MachineConfig, machineFamily, machineType, RESERVATION_KEY, slug, zone } from "./node-config.js";

export const zones = z
  .array(zone)
  .min(1)
  .max(LIMITS.zones)
  .refine((all) => new Set(all).size === all.length, "must not repeat a zone");

export const affinity = z.enum(["Specific", "AnyBestEffort", "AnyThenFail", "None"]);
export const bootDiskType = z.enum(["pd-balanced", "pd-standard", "pd-ssd", "hyperdisk-balanced"]);
export const locationPolicy = z.enum(["ANY", "BALANCED"]);
export const priorityScore = z.int().min(1).max(1000);

export const namesItsReservations = z.refine<{ affinity: string; specific?: unknown[] }>(
  ({ affinity, specific }) => (affinity === "Specific") === Boolean(specific?.length),
  { path: ["specific"], message: "must name a reservation with affinity Specific, and none otherwise" },
);

const reservations = z
  .strictObject({
    /** `Specific` and `AnyThenFail` pass to the next rule when full. `AnyBestEffort` tries on-demand first. */
    affinity,
    /** The reservations for `Specific`. `project` names the owner of a shared one. */
    specific: z
      .array(z.strictObject({ name: slug, project: z.string().min(1).optional(), zones: zones.optional() }))
      .max(100)
      .optional(),
  })
  .check(namesItsReservations);

/** The fields of a rule that describe a machine. */
export const machineRuleFields = {
  /** A machine series, such as `n2`. The cheapest type that is large enough is taken. */
  machineFamily: machineFamily.optional(),
  /** An exact machine type, in place of a family. */
  machineType: machineType.optional(),
  /** The fewest vCPUs, with `machineFamily`. */
  minCores: z.int().min(0).optional(),
  /** The least memory, with `machineFamily`. */
  minMemoryGb: z.int().min(0).optional(),
  /** Use Spot machines. Default: false. */
  spot: z.boolean().optional(),
  /** Use flex-start machines. Default: off. */
  flexStart: z.strictObject({ enabled: z.boolean() }).optional(),
  /** How long a machine runs before the cloud deletes it. */
  maxRunDurationSeconds: z
    .int()
    .min((10 * MINUTE) / SECOND)
    .max(LIMITS.longestWait / SECOND)
    .optional(),
  /** The boot disk and local SSDs. */
  storage: z
    .strictObject({
      bootDiskType: bootDiskType.optional(),
      bootDiskSize: z.int().min(10).max(65536).optional(),
      bootDiskKMSKey: kmsKey.optional(),
      localSSDCount: z.int().min(1).max(32).optional(),
    })
    .optional(),
  /** The GPUs of each machine. */
  gpu: z.strictObject({ type: slug.optional(), count: z.int().min(0).max(16).optional() }).optional(),
  /** Which reservations to use. */
  reservations: reservations.optional(),
  /** Limits the rule to some zones. */
  location: z.strictObject({ zones: zones.optional() }).optional(),
};

export type MachineRule = z.output<z.ZodObject<typeof machineRuleFields>>;

const AFFINITIES = {
  AnyBestEffort: "ANY_RESERVATION",
  AnyThenFail: "ANY_RESERVATION_THEN_FAIL",
  None: "NO_RESERVATION",
} as const;

/** The rule's reservations as `nodeConfig` spells them: one entry for each that it may use in the zone. */
export function affinitiesOf({ reservations }: MachineRule, zone: string): MachineConfig["reservationAffinity"][] {
  if (!reservations) return [undefined];
  if (reservations.affinity !== "Specific") return [{ consumeReservationType: AFFINITIES[reservations.affinity] }];
  return (reservations.specific ?? [])
    .filter(({ zones }) => zones?.includes(zone) ?? true)
    .map(({ name, project }) => ({
      consumeReservationType: "SPECIFIC_RESERVATION",
      key: RESERVATION_KEY,
      values: [project ? `projects/${project}/reservations/${name}` : name],
    }));
}

/** The fields of `nodeConfig` that the rule sets directly. Both creating a machine and matching a pool go by these. */
export function configOf({ spot, flexStart, maxRunDurationSeconds, storage = {} }: MachineRule) {
  return {
    spot,
    flexStart: flexStart?.enabled,
    maxRunDuration: maxRunDurationSeconds && maxRunDurationSeconds * SECOND,
    diskType: storage.bootDiskType,
    diskSizeGb: storage.bootDiskSize,
    bootDiskKmsKey: storage.bootDiskKMSKey,
    localSsdCount: storage.localSSDCount,
  } satisfies Partial<MachineConfig>;
}

export function checkMachineRule(rule: MachineRule, refuse: Refuse) {
  if (!Object.keys(rule).length) refuse("", "must set at least one field, such as machineFamily");
  for (const field of ["machineFamily", "minCores", "minMemoryGb"] as const) {
    if (rule.machineType && rule[field] !== undefined) refuse(field, "cannot go with machineType: remove one of them");
  }
  if (rule.spot && rule.flexStart?.enabled) refuse("spot", "cannot go with flexStart: remove one of them");
}

/** A rule that names pools says nothing of machines. */
export function checkPoolsRule(rule: { nodepools?: string[] }, refuse: Refuse) {
  for (const field of rule.nodepools ? Object.keys(rule) : []) {
    if (!["nodepools", "priorityScore", "allocationStrategy"].includes(field))
      refuse(field, "cannot go with nodepools: make it a rule of its own");
  }
}

/** A class's list of rules. */
export const priorities = <Rule extends z.ZodType<{ priorityScore?: number }>>(rule: Rule) =>
  z
    .array(rule)
    .max(LIMITS.rules)
    .superRefine((rules, context) => {
      const scores = rules.flatMap((it) => it.priorityScore ?? []).sort();
      if (scores.length && scores.length < rules.length)
        context.addIssue("must have priorityScore on every rule or on none");
      if (scores.some((score, index) => score === scores[index + 3]))
        context.addIssue("must have at most three rules with the same priorityScore");
    })
    .default([]);

export const fallbackRule = z.strictObject(machineRuleFields).check(crossCheck(checkMachineRule));
