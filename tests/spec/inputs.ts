import type { PoolInput } from "../../sdk/spec/pool.js";

export const VALID = {
  name: "web",
  cloud: { kind: "gce", project: "example" },
  nodeLocations: ["us-central1-a"],
  nodeCount: 3,
  version: "1.34.1",
  nodeConfig: { machineType: "n2-standard-4" },
} satisfies PoolInput;

export const withConfig = (config: object) => ({ nodeConfig: { ...VALID.nodeConfig, ...config } });
