/** An organisation's own limits. Each does nothing until it is given its setting, or a level. */
import { z } from "zod";
import { duration, formatDuration } from "../sdk/spec/duration.js";
import { eachChoice, policy } from "./policy.js";
import { upgradeOf } from "./upgrades.js";
import { type ClassView, largestSize, type PoolView, type View } from "./views.js";

const enforcementLevel = "mandatory";
const count = z.int().min(0).optional();
const allowed = z.array(z.string()).optional();
const listOf = (names: string[]) => names.join(", ") || "none";

export const peakExtraMachines = policy(
  {
    name: "peak-extra-machines",
    description: "A rollout must not add more machines to a pool than the limit.",
    enforcementLevel,
    settings: { maxMachines: count },
  },
  function* (view, { maxMachines }) {
    const upgrade = upgradeOf(view);
    if (maxMachines === undefined || view.kind !== "pool" || !upgrade) return;
    const size = largestSize(view);
    const isBlueGreen = upgrade.strategy === "BLUE_GREEN";
    // GKE surges in one zone at a time, and our budget is for each zone.
    const zones = view.engine === "gke" ? 1 : view.zones();
    const extra = isBlueGreen ? size : Math.min(size, upgrade.maxSurge * zones);
    if (extra > maxMachines)
      yield `upgradeSettings can add ${extra} machines, and the limit is ${maxMachines}: ${isBlueGreen ? "use SURGE, or a smaller pool" : "lower maxSurge"}`;
  },
);

export const poolSize = policy(
  {
    name: "pool-size",
    description: "A pool must not be able to have more nodes than the limit.",
    enforcementLevel,
    settings: { maxNodes: count },
  },
  function* (view, { maxNodes }) {
    if (maxNodes === undefined || view.kind !== "pool") return;
    const size = largestSize(view);
    if (size > maxNodes)
      yield `${view.props.autoscaling ? "autoscaling" : "nodeCount"} allows ${size} nodes in all zones, and the limit is ${maxNodes}: lower it`;
  },
);

export const allowedFamilies = policy(
  {
    name: "allowed-families",
    description: "Machines must be of the allowed families.",
    enforcementLevel,
    settings: { families: allowed },
  },
  (view, { families }) =>
    eachChoice(view, (choice) => {
      const family = choice.family();
      if (!families || (family && families.includes(family))) return;
      // Such a rule keeps the pool's own machine type, or gets the one that has its GPU.
      if (!family && (view.kind === "pool" || choice.gpu())) return;
      return `${choice.field} ${family ? `asks for the family ${family}` : "leaves the family open"}: choose one that is allowed (${listOf(families)})`;
    }),
);

export const allowedGpus = policy(
  {
    name: "allowed-gpus",
    description: "GPUs must be of the allowed types.",
    enforcementLevel,
    settings: { types: allowed },
  },
  (view, { types }) =>
    eachChoice(view, (choice) => {
      const gpu = choice.gpu();
      if (!types || !gpu || types.includes(gpu)) return;
      // Any other text could be a secret in the wrong place.
      const named = /^nvidia-[-a-z0-9]+$/.test(gpu) ? `the GPU ${gpu}` : "another GPU";
      return `${choice.field} asks for ${named}: choose one that is allowed (${listOf(types)})`;
    }),
);

export const encryptedBootDisks = policy(
  {
    name: "encrypted-boot-disks",
    description: "Boot disks must use a Cloud KMS key of yours.",
    enforcementLevel: "disabled",
  },
  (view) =>
    eachChoice(view, ({ kmsKey }) =>
      kmsKey.isSet() ? undefined : `${kmsKey.field} is required: name a Cloud KMS key`,
    ),
);

export const noForcedDrain = policy(
  {
    name: "no-forced-drain",
    description: "A drain must never override a PodDisruptionBudget.",
    enforcementLevel: "disabled",
  },
  function* (view) {
    const { props } = view;
    if (props.drain?.onTimeout === "force")
      yield 'drain.onTimeout is "force", which ignores budgets: use "pause" or "skip"';
    if (props.drain?.deleteUnhealthyPods) yield "drain.deleteUnhealthyPods deletes pods past their budgets: remove it";
    if (props.drain?.rules?.some(({ behavior }) => behavior === "skip"))
      yield 'drain.rules has a "skip" rule, whose pods go with their node past any budget: remove it';
    if (view.kind !== "defaults" && view.props.teardown) yield "teardown deletes machines without a drain: remove it";
  },
);

/** For our own pools. GKE's have none of these settings. */
const requiring = <const Name extends string>(
  name: Name,
  what: string,
  field: string,
  lacks: (view: View) => unknown,
) =>
  policy({ name, description: `A pool must have ${what}.`, enforcementLevel: "disabled" }, function* (view) {
    if (view.engine === "nodepools" && lacks(view)) yield `${field} is required: give the ${view.kind} ${what}`;
  });

/** A class passes its settings on to the pools that it creates. */
const setsUpPools = (view: View): view is PoolView | ClassView =>
  view.kind === "pool" || (view.kind === "class" && view.props.nodePoolAutoCreation?.enabled === true);

export const requireNotification = requiring(
  "require-notification",
  "somewhere to post its news",
  "notify",
  (view) => setsUpPools(view) && !view.props.notify,
);

export const requireWindow = requiring(
  "require-window",
  "a maintenance window",
  "maintenanceWindows",
  (view) => setsUpPools(view) && !view.props.maintenanceWindows?.length,
);

export const requireHealthCheck = requiring(
  "require-health-check",
  "a health check",
  "health.http or health.prometheus",
  (view) => view.kind === "pool" && !view.props.health?.http && !view.props.health?.prometheus,
);

export const minimumSoak = policy(
  {
    name: "minimum-soak",
    description: "A blue-green rollout must keep blue for long enough to roll back.",
    enforcementLevel,
    settings: {
      duration: z
        .string()
        .refine((text) => duration().safeParse(text).success, 'must be such as "1h"')
        .optional(),
    },
  },
  function* (view, settings) {
    const upgrade = upgradeOf(view);
    if (!settings.duration || upgrade?.strategy !== "BLUE_GREEN" || upgrade.waitForDrain !== undefined) return;
    const least = duration().parse(settings.duration);
    if (upgrade.poolSoak < least)
      yield `upgradeSettings.blueGreenSettings.nodePoolSoakDuration is ${formatDuration(upgrade.poolSoak)}, and the minimum is ${formatDuration(least)}: lengthen it`;
  },
);
