// Needs a kubeadm cluster that the subnetwork can reach, and Cloud NAT. It has run only under Pulumi's mocks.
import * as pulumi from "@pulumi/pulumi";
import { GceNodePool } from "pulumi-nodepools/components";

const config = new pulumi.Config();

const workers = new GceNodePool("workers", {
  kubeconfig: config.requireSecret("kubeconfig"),
  cloud: { kind: "gce", project: config.require("project") },
  nodeLocations: ["us-central1-a", "us-central1-b"],
  nodeCount: 2,
  version: config.get("version") ?? "1.34.1",
  nodeConfig: { machineType: "n2-standard-4" },
  networkConfig: { subnetwork: config.get("subnetwork") ?? "default" },
  fallback: [{ machineFamily: "n2d" }],
});

export const { phase, nodes } = workers.pool;
export const serviceAccount = workers.serviceAccount.email;
