import { randomUUID } from "node:crypto";
import type { MachineRequest, Owner } from "../../sdk/runtime/ports.js";
import type { Simulator } from "../../sdk/simulator/index.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { Label } from "../../sdk/spec/names.js";
import type { MachineConfig } from "../../sdk/spec/node-config.js";

export const OWNER: Owner = { pool: "web", id: "0123456789abcdef" };
export const ZONE = "us-central1-a";

export function requestFor(name: string, nodeConfig: Partial<MachineConfig> = {}): MachineRequest {
  return {
    name,
    requestId: randomUUID(),
    zone: ZONE,
    revision: "r1",
    template: { version: "1.34.1", nodeConfig: { machineType: "n2-standard-4", ...nodeConfig } },
    labels: { [Label.pool]: OWNER.pool },
    taints: [],
    join: {
      token: "abcdef.0123456789abcdef",
      apiServer: "127.0.0.1:6443",
      caCertHash: `sha256:${"0".repeat(64)}`,
      clusterVersion: "1.34.1",
    },
  };
}

/** Creates a machine in the simulator as a runner would, with a token of its own. */
export async function launch(sim: Simulator, name: string, nodeConfig: Partial<MachineConfig> = {}) {
  const { cluster, machines } = sim.connect();
  const join = await cluster.issueJoinToken(name, HOUR);
  return sim.run(machines(OWNER).create({ ...requestFor(name, nodeConfig), join }));
}
