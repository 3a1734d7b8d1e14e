// Run `pulumi up`, then `pulumi up --config version=1.34.1`.
// Old nodes take no new pods, and running jobs get three days to finish. `nodepools run` then ends the rollout.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

const batch = new NodePool("batch", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  autoscaling: { minNodeCount: 1, maxNodeCount: 10 },
  version: new pulumi.Config().get("version") ?? "1.33.5",
  nodeConfig: { machineType: "n2-standard-8" },
  upgradeSettings: {
    strategy: "BLUE_GREEN",
    blueGreenSettings: { autoscaledRolloutPolicy: { waitForDrainDuration: "3d" } },
  },
  health: { stableFor: "1s" },
  detach: true,
});

export const { phase, nodes, waitingUntil } = batch;
