import type { Machines, Owner } from "../runtime/ports.js";
import { catalogueOf } from "../spec/catalogue.js";
import type { Cloud } from "../spec/cloud.js";
import { googleCatalogue, shapes } from "./google/catalogue.js";
import { withoutSecrets } from "./secrets.js";

/** Drivers load on demand, as a cloud's client library takes longer to import than most commands take to run. */
async function loadDriver(cloud: Cloud, owner: Owner, drivers: readonly string[]): Promise<Machines> {
  switch (cloud.kind) {
    case "module":
      return (await import("./module.js")).loadModule(cloud, owner, drivers);
    case "gke": {
      const { GkeMachines } = await import("./gke/machines.js");
      return new GkeMachines(cloud, owner);
    }
    case "gce": {
      const { GceMachines } = await import("./gce/machines.js");
      return new GceMachines(cloud, owner);
    }
  }
}

/** Every runner gets its driver here, so none sees a secret that the cloud has quoted. */
export const loadMachines = (cloud: Cloud, owner: Owner, drivers: readonly string[] = []): Promise<Machines> =>
  withoutSecrets(cloud, () => loadDriver(cloud, owner, drivers));

/** For a forecast, which must work without the cloud. If a module cannot be asked, the pool's own nodes are all that it knows. */
export async function marketFor(cloud: Cloud, owner: Owner, zones: readonly string[], drivers?: readonly string[]) {
  if (cloud.kind !== "module") return { catalogue: googleCatalogue, shapes };
  try {
    const machines = await loadMachines(cloud, owner, drivers);
    const sold = (await Promise.all(zones.map((zone) => machines.shapes(zone)))).flat();
    return { catalogue: catalogueOf(sold, machines.regionOf), shapes: sold };
  } catch {
    return { catalogue: catalogueOf([]), shapes: [] };
  }
}

export const catalogueFor = async (...args: Parameters<typeof marketFor>) => (await marketFor(...args)).catalogue;

/** The driver modules that a resource's own inputs choose. */
export const driversOf = (cloud: Cloud) => (cloud.kind === "module" ? [cloud.module] : []);
