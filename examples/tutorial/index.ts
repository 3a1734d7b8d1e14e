// docs/tutorial.md says what to run.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

new NodePool("web", {
  ...sandbox({ kind: "gke" }),
  adopt: { nodeSelector: { "cloud.google.com/gke-nodepool": "legacy" } },
  deletionPolicy: "ABANDON",
  nodeLocations: ["us-central1-a"],
  nodeCount: 3,
  version: new pulumi.Config().get("version") ?? "1.33.4",
  nodeConfig: { machineType: "n2-standard-4" },
  health: { stableFor: "2s" },
});
