// Stands in for `gcloud compute reservations create`.
import { openSandbox } from "pulumi-nodepools/sandbox";

const sandbox = openSandbox();
await sandbox.reserve({ name: "inference", zone: "us-central1-a", machineType: "g2-standard-8", count: 2 });
