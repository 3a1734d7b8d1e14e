import type { Machines, Owner } from "../runtime/ports.js";
import type { Cloud } from "../spec/cloud.js";

/** Drivers load on demand, as a cloud's client library takes longer to import than most commands take to run. */
export async function loadMachines(cloud: Cloud, owner: Owner): Promise<Machines> {
  switch (cloud.kind) {
    case "gce": {
      const { GceMachines } = await import("./gce/machines.js");
      return new GceMachines(cloud, owner);
    }
  }
}
