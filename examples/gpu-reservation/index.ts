// Run `npx tsx reserve.ts`, `pulumi up`, then `pulumi up --config version=1.34.1`.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-nodepools";
import { sandbox } from "pulumi-nodepools/sandbox";

const gpus = new NodePool("gpus", {
  ...sandbox(),
  nodeLocations: ["us-central1-a"],
  nodeCount: 2,
  version: new pulumi.Config().get("version") ?? "1.33.5",
  nodeConfig: {
    machineType: "g2-standard-8", // comes with one L4
    reservationAffinity: {
      consumeReservationType: "SPECIFIC_RESERVATION",
      key: "compute.googleapis.com/reservation-name",
      values: ["inference"],
    },
    taints: [{ key: "nvidia.com/gpu", value: "present", effect: "NO_SCHEDULE" }],
  },
  // The reservation has no room for an extra machine, so each is deleted before its replacement is created.
  upgradeSettings: { maxSurge: 0, maxUnavailable: 1 },
  recycleDeletesFirst: true,
  health: { stableFor: "1s" },
});

export const { phase, nodes } = gpus;
