/** What a scenario's own data says of its end. It claims only what holds wherever the scheduler puts the pods. */
import type { App, Scenario } from "./scenario.js";

/** The millicores that pods may request on an n2-standard-4, and on an n2-standard-2. */
const ALLOCATABLE = { usual: 3920, smaller: 1930 };

export const sizeAfter = ({ nodeCount, change }: Scenario) =>
  change.kind === "shrink" ? Math.max(1, nodeCount - change.by) : nodeCount;

const needsNoPlace = (app: App) => app.filler || app.pinned || app.kind === "DaemonSet";

/** Its pods never leave unless they are forced to. */
const staysPut = ({ kind, budget, data, safeToEvict }: App) =>
  budget === 0 || ((kind === "Pod" || data !== undefined) && !safeToEvict);

/** The fewest nodes that are open to a pod of the app while it moves. */
function nodesOpenTo({ apart, replicas }: App, scenario: Scenario) {
  const { maxUnavailable = 0 } = scenario.upgradeSettings;
  const inZone = sizeAfter(scenario) - (maxUnavailable === "auto" ? 0 : maxUnavailable);
  const cordoned = scenario.cordoned ? 1 : 0;
  const nodes = inZone * scenario.zones - cordoned;
  if (apart === "zones") return inZone - cordoned;
  if (apart === "untaintedHosts") return Math.min(nodes, Math.max(1, nodes - replicas + 1));
  return apart ? nodes - replicas + 1 : nodes;
}

/** A pod lacks room only if every node that is open to it is too full, and the other pods are too few for that. */
function hasRoom(scenario: Scenario) {
  const { apps, change } = scenario;
  const daemons = apps.filter((app) => app.kind === "DaemonSet").reduce((sum, app) => sum + app.cpu, 0);
  const room = (change.kind === "smallerMachines" ? ALLOCATABLE.smaller : ALLOCATABLE.usual) - daemons;
  const tenants = apps.filter((app) => !app.filler && app.kind !== "DaemonSet");
  const total = tenants.reduce((sum, app) => sum + app.cpu * app.replicas, 0);
  return tenants.every((app) => {
    const nodes = nodesOpenTo(app, scenario);
    return needsNoPlace(app) || (nodes > 0 && app.cpu <= room && total - app.cpu <= nodes * (room - app.cpu));
  });
}

/** A drain will wait until its timeout, unless it happens to spare that app's nodes. */
export const meetsTimeout = ({ apps }: Scenario) => apps.some(staysPut);

export function canFinish(scenario: Scenario) {
  const { apps, change, onTimeout } = scenario;
  const recycles = scenario.faults.some(({ what }) => what === "a recycle");
  if (change.kind === "relabel" && !recycles) return true;
  if (change.kind === "badRevision") return false;
  if (change.kind === "destroy") return apps.every(needsNoPlace);
  const isHopeless = (app: App) =>
    app.admission === "refused" ||
    // A pod whose volume is lost never comes back, so the next would be the last ready one.
    (app.data === "localVolume" && (app.replicas > 1 || !app.safeToEvict)) ||
    (staysPut(app) && (onTimeout !== "force" || recycles));
  return !apps.some(isHopeless) && hasRoom(scenario);
}

/** No machine of the new revision will ever serve. */
export const cannotFinish = ({ change }: Scenario) => change.kind === "badRevision" && change.image === "never-joins";
