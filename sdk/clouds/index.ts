import { type Machines, type Owner, readCatalogue } from "../runtime/ports.js";
import { type Catalogue, catalogueOf } from "../spec/catalogue.js";
import type { Cloud } from "../spec/cloud.js";
import { googleCatalogue } from "./google/catalogue.js";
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
export async function catalogueFor(
  cloud: Cloud,
  owner: Owner,
  zones: readonly string[],
  drivers?: readonly string[],
): Promise<Catalogue> {
  if (cloud.kind !== "module") return googleCatalogue;
  return loadMachines(cloud, owner, drivers)
    .then((machines) => readCatalogue(machines, zones))
    .catch(() => catalogueOf([]));
}

/** The driver modules that a resource's own inputs choose. */
export const driversOf = (cloud: Cloud) => (cloud.kind === "module" ? [cloud.module] : []);
