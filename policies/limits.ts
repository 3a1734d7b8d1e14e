/** The hard limits of a pool. The schemas of sdk/spec judge, and each policy reports its own fields. */
import { z } from "zod";
import { crossCheck } from "../sdk/spec/cross-check.js";
import { formatDuration } from "../sdk/spec/duration.js";
import { LIMITS } from "../sdk/spec/limits.js";
import { machineConfig } from "../sdk/spec/node-config.js";
import { autoscaling, checkStrategy } from "../sdk/spec/pool.js";
import { batchSize } from "../sdk/spec/upgrade.js";
import { policy } from "./policy.js";
import { faultsOf } from "./unknowns.js";
import { upgradeFaults, upgradeOf, withUpgrade } from "./upgrades.js";
import { largestSize, type PoolView, type View } from "./views.js";

const enforcementLevel = "mandatory";
const isOfBlueGreen = (fault: string) => fault.startsWith("upgradeSettings.blueGreenSettings");

export const surgeSettings = policy(
  {
    name: "surge-settings",
    description: "A surge must replace at least one node at a time, and no more than the limit.",
    enforcementLevel,
    settings: { maxParallel: z.int().min(1).max(LIMITS.maxParallel).default(LIMITS.maxParallel) },
  },
  function* (view, { maxParallel }) {
    yield* upgradeFaults(view).filter((fault) => !isOfBlueGreen(fault));
    const upgrade = upgradeOf(view);
    if (!upgrade) return;
    const window = upgrade.maxSurge + upgrade.maxUnavailable;
    const atOnce = view.engine === "gke" ? window : Math.min(window, upgrade.maxParallel);
    if (atOnce > maxParallel)
      yield `upgradeSettings replaces ${atOnce} nodes at once, and the limit is ${maxParallel}: lower maxSurge or maxUnavailable`;
  },
);

export const blueGreenSettings = policy(
  {
    name: "blue-green-settings",
    description: "Batches, soaks and the wait before a drain must be in range, and go with the strategy.",
    enforcementLevel,
  },
  (view) => upgradeFaults(view).filter(isOfBlueGreen),
);

export const totalSoak = policy(
  { name: "total-soak", description: "The pool soak and all batch soaks must fit in seven days.", enforcementLevel },
  function* (view) {
    const upgrade = upgradeOf(view);
    if (upgrade?.strategy !== "BLUE_GREEN" || upgrade.waitForDrain !== undefined) return;
    const nodes = view.kind === "pool" ? largestSize(view) : 1;
    const size = batchSize(upgrade, nodes);
    const batches = size && Math.ceil(nodes / size);
    const total = upgrade.poolSoak + batches * upgrade.batches.batchSoakDuration;
    if (total > LIMITS.longestWait)
      yield `upgradeSettings.blueGreenSettings soaks for ${formatDuration(total)} in all (batches: ${batches}), and the limit is ${formatDuration(LIMITS.longestWait)}: shorten a soak, or make the batches larger`;
  },
);

/** Google's provider writes "none" as UNSPECIFIED. */
function reservationOf({ props }: PoolView) {
  const given = props.nodeConfig?.reservationAffinity;
  return (given?.consumeReservationType as string) === "UNSPECIFIED" ? undefined : given;
}

const strategyNeeds = withUpgrade
  .extend({
    autoscaling: z.boolean(),
    nodeConfig: machineConfig
      .pick({ flexStart: true, spot: true })
      .extend({ reservationAffinity: z.object({ consumeReservationType: z.string() }).optional() }),
  })
  .check(crossCheck(checkStrategy));

function strategyFaults(view: View, fields: RegExp) {
  if (view.kind !== "pool" || !upgradeOf(view)) return [];
  const { upgradeSettings, nodeConfig } = view.props;
  const consumeReservationType = reservationOf(view)?.consumeReservationType;
  // Google's provider fills in SURGE by itself, so that is no choice of the user's.
  const isFilledIn = view.engine === "gke" && upgradeSettings?.strategy === "SURGE";
  return faultsOf(strategyNeeds, {
    upgradeSettings: isFilledIn ? undefined : upgradeSettings,
    autoscaling: "autoscaling" in view.props,
    nodeConfig: {
      flexStart: nodeConfig?.flexStart,
      spot: nodeConfig?.spot || nodeConfig?.preemptible,
      reservationAffinity: consumeReservationType && { consumeReservationType },
    },
  }).filter((fault) => fields.test(fault));
}

export const autoscaledBlueGreen = policy(
  { name: "autoscaled-blue-green", description: "Autoscaled blue-green needs autoscaling.", enforcementLevel },
  (view) => strategyFaults(view, /^autoscaling/),
);

export const flexStart = policy(
  {
    name: "flex-start",
    description: "Flex-start goes with short-lived upgrades, and with neither Spot nor a reservation.",
    enforcementLevel,
  },
  function* (view) {
    if (view.kind !== "pool") return;
    yield* strategyFaults(view, /^(nodeConfig|upgradeSettings)/);
    const { nodeConfig } = view.props;
    if (!nodeConfig?.flexStart) return;
    const schema = z.object({ nodeConfig: machineConfig.pick({ maxRunDuration: true }) });
    yield* faultsOf(schema, { nodeConfig: { maxRunDuration: nodeConfig.maxRunDuration } });
  },
);

export const autoscalingLimits = policy(
  {
    name: "autoscaling-limits",
    description: "Autoscaling needs a maximum, at or above its minimum, for each zone or in total.",
    enforcementLevel,
  },
  (view) => {
    if (view.kind !== "pool" || !view.props.autoscaling) return [];
    // To Google's provider, 0 is the same as absent.
    const counts = Object.entries(view.props.autoscaling).filter(
      ([field, count]) => field.endsWith("NodeCount") && (count || view.engine !== "gke"),
    );
    return counts.length ? faultsOf(z.object({ autoscaling }), { autoscaling: Object.fromEntries(counts) }) : [];
  },
);

const withReservation = z.object({ nodeConfig: machineConfig.pick({ reservationAffinity: true }) });

export const reservationAffinity = policy(
  {
    name: "reservation-affinity",
    description: "A pool names a reservation exactly when it asks for a specific one.",
    enforcementLevel,
  },
  (view) =>
    view.kind === "pool" ? faultsOf(withReservation, { nodeConfig: { reservationAffinity: reservationOf(view) } }) : [],
);

export const gkeApplyErrors = policy(
  {
    name: "gke-apply-errors",
    description: "Google's provider refuses these settings, most of them only at apply.",
    enforcementLevel,
  },
  function* (view) {
    if (view.engine !== "gke" || view.kind !== "pool") return;
    const { props } = view;
    if ("name" in props && "namePrefix" in props) yield "namePrefix cannot go with name: remove one of them";
    if (props.nodeCount && props.initialNodeCount)
      yield "initialNodeCount cannot go with nodeCount: remove one of them";
    if (props.upgradeSettings?.strategy === "SHORT_LIVED")
      yield 'upgradeSettings.strategy must be "SURGE" or "BLUE_GREEN" (given: "SHORT_LIVED"): remove it, as flexStart implies it';
  },
);
