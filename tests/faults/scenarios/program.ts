/** The pool's inputs before and after a scenario's change. */
import type { Duration } from "../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { canFinish, meetsTimeout, sizeAfter } from "./prospects.js";
import type { Scenario } from "./scenario.js";

const ZONES = ["us-central1-a", "us-central1-b", "us-central1-c"];

export interface Durations {
  stableFor: Duration;
  soak: Duration;
  failAfter: Duration;
  /** For a timeout that the scenario may well reach. */
  short: Duration;
  /** For one that it must not reach, however slow the host is. */
  long: Duration;
}

export function programsOf(scenario: Scenario, cloud: PoolInput["cloud"], durations: Durations) {
  const { zones, nodeCount, onTimeout, surgeReplicas, surgeSingleReplicas, change } = scenario;
  const { stableFor, soak, failAfter, short, long } = durations;
  const { batchNodeCount, ...surge } = scenario.upgradeSettings;
  const blueGreenSettings = { nodePoolSoakDuration: soak, standardRolloutPolicy: { batchNodeCount } };
  const before: PoolInput = {
    name: "web",
    cloud,
    nodeLocations: ZONES.slice(0, zones),
    nodeCount,
    version: "1.33.1",
    nodeConfig: { machineType: "n2-standard-4" },
    upgradeSettings: batchNodeCount ? { strategy: "BLUE_GREEN", blueGreenSettings } : surge,
    health: { stableFor },
  };

  const neverJoins = change.kind === "badRevision" && change.image === "never-joins";
  const patience = canFinish(scenario) ? long : short;
  const after: PoolInput = {
    ...before,
    nodeCount: sizeAfter(scenario),
    version: change.kind === "upgrade" || (change.kind === "shrink" && change.upgrade) ? "1.34.1" : before.version,
    nodeConfig: {
      machineType: change.kind === "smallerMachines" ? "n2-standard-2" : "n2-standard-4",
      ...(change.kind === "badRevision" && { image: `projects/images/global/images/${change.image}` }),
      ...(change.kind === "relabel" && { labels: { team: "blue" } }),
    },
    drain: { onTimeout, surgeReplicas, surgeSingleReplicas, timeout: meetsTimeout(scenario) ? short : patience },
    health: { stableFor, failAfter, readyTimeout: patience, joinTimeout: neverJoins ? short : long },
  };
  // A destroy obeys the settings of the last update.
  return { before: change.kind === "destroy" ? after : before, after };
}
