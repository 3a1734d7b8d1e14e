// GKE runs these rollouts. It has run only under Pulumi's mocks.
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { GkeComputeClass, GkeNodePool } from "pulumi-nodepools/components";

const config = new pulumi.Config();
const provider = new k8s.Provider("cluster", { kubeconfig: config.requireSecret("kubeconfig") });

const pool = (name: string, spot: boolean) =>
  new GkeNodePool(name, {
    project: config.require("project"),
    location: "us-central1",
    cluster: config.require("cluster"),
    nodeLocations: ["us-central1-a", "us-central1-b"],
    autoscaling: { maxNodeCount: 5 },
    nodeConfig: { machineType: "n2-standard-4", spot },
    upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "4h" } },
    computeClass: "web",
  });

const web = new GkeComputeClass(
  "web",
  {
    priorities: [{ nodepools: [pool("web-spot", true).name] }, { nodepools: [pool("web-standard", false).name] }],
    activeMigration: { optimizeRulePriority: true },
  },
  { providers: [provider] },
);

export const computeClass = web.name;
