import type { Machines, Owner } from "../runtime/ports.js";
import type { Cloud } from "../spec/cloud.js";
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

/** The driver modules that a resource's own inputs choose. */
export const driversOf = (cloud: Cloud) => (cloud.kind === "module" ? [cloud.module] : []);
