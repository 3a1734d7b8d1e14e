// Run `nodepools sandbox stock n2 1 --spot`, then `pulumi up` and `nodepools sandbox machines`.
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

const workers = new NodePool("workers", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  nodeCount: 3,
  version: "1.34.1",
  nodeConfig: { machineType: "n2-standard-4", spot: true },
  fallback: [
    { machineFamily: "n2d", spot: true },
    { machineFamily: "n2", spot: false },
  ],
  health: { stableFor: "1s" },
});

export const { phase, nodes } = workers;
