// Run `pulumi up`, start `nodepools run`, and then run `nodepools recycle NODE`.
// The sandbox runs no containers. On a real cluster, `--config image=IMAGE` installs the controller there.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { NodePoolController } from "pulumi-nodepools/components";
import { sandbox } from "pulumi-nodepools/sandbox";

const apps = new NodePool("apps", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  nodeCount: 2,
  version: "1.34.1",
  nodeConfig: { machineType: "n2-standard-4" },
  health: { stableFor: "1s" },
});

const image = new pulumi.Config().get("image");
if (image) new NodePoolController("controller", { image }, { dependsOn: [apps] });

export const { phase, nodes } = apps;
