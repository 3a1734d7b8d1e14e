// Run `pulumi up`, `kubectl apply -f quorum.yaml`, and then `pulumi up --config version=1.34.1`.
// The sandbox runs no containers, so there each Job only pretends to move the leader.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

const data = new NodePool("data", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  nodeCount: 3,
  version: new pulumi.Config().get("version") ?? "1.33.5",
  nodeConfig: { machineType: "n2-standard-4" },
  hooks: { beforeDrain: [{ cronJob: "default/move-leader", timeout: "5m" }] },
  health: { stableFor: "1s" },
});

export const { phase, nodes } = data;
