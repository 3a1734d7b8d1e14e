// Run `pulumi up`, then `pulumi up --config version=1.34.1`.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

const web = new NodePool("web", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  nodeCount: 5,
  version: new pulumi.Config().get("version") ?? "1.33.5",
  nodeConfig: { machineType: "n2-standard-4" },
  upgradeSettings: { strategy: "SURGE", maxSurge: 2, maxUnavailable: 1 },
  health: { stableFor: "2s" },
});

export const { phase, nodes } = web;
