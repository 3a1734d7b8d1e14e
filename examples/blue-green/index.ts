// Run `pulumi up --config healthUrl=URL`, then `pulumi up --config version=1.34.1`.
// If the URL stops answering 2xx before the soak ends, the pods move back to the old nodes.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

const config = new pulumi.Config();

const shop = new NodePool("shop", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  nodeCount: 2,
  version: config.get("version") ?? "1.33.5",
  nodeConfig: { machineType: "n2-standard-4" },
  upgradeSettings: {
    strategy: "BLUE_GREEN",
    // Seconds, so that you can watch it. In production, soak for as long as a fault takes to show.
    blueGreenSettings: {
      standardRolloutPolicy: { batchPercentage: 0.5, batchSoakDuration: "1s" },
      nodePoolSoakDuration: "3s",
    },
  },
  health: { stableFor: "1s", http: { url: config.require("healthUrl") }, failAfter: "2s", onFailure: "rollback" },
});

export const { phase, nodes } = shop;
