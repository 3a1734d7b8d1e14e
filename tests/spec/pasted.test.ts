/** The fields that public GKE node pools set, by repository. Our own values stand in for their variables and names. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { nodeConfigOf } from "../../sdk/clouds/gke/node-config.js";
import { GKE_NODE_FIELDS } from "../../sdk/spec/gke-fields.js";
import { problemsOf } from "../../sdk/spec/parse.js";
import { poolSchema } from "../../sdk/spec/pool.js";
import { revisionOf } from "../../sdk/spec/revision.js";
import { skewOf } from "../../sdk/spec/skew.js";
import { CHECKOUT } from "../support/environment.js";

const machineType = "e2-medium";
const home = { cluster: "main", location: "us-central1" };
const management = { autoRepair: true, autoUpgrade: true };
const autoscaling = { minNodeCount: 1, maxNodeCount: 4 };
const metadata = { "disable-legacy-endpoints": "true" };
const scopes = (...names: string[]) => ({ oauthScopes: names.map((it) => `https://www.googleapis.com/auth/${it}`) });
const exported = {
  ...{ ...home, project: "my-project", management, autoscaling, nodeCount: 2, maxPodsPerNode: 110 },
  upgradeSettings: { maxSurge: 1, maxUnavailable: 0 },
};
const exportedConfig = {
  ...{
    diskSizeGb: 100,
    diskType: "pd-ssd",
    imageType: "COS_CONTAINERD",
    labels: { tier: "a" },
    localSsdCount: 0,
    metadata,
  },
  ...{ preemptible: false, serviceAccount: "default" },
  shieldedInstanceConfig: { enableIntegrityMonitoring: true, enableSecureBoot: false },
};

const PUBLIC: Record<string, object> = {
  "pulumi/examples": {
    ...{ ...home, initialNodeCount: 3, management: { autoRepair: true } },
    nodeConfig: {
      machineType,
      preemptible: true,
      ...scopes("compute", "devstorage.read_only", "logging.write", "monitoring"),
    },
  },
  "hashicorp-education/learn-terraform-provision-gke-cluster": {
    ...{ ...home, nodeCount: 2 },
    nodeConfig: {
      machineType: "n1-standard-1",
      diskSizeGb: 50,
      tags: ["gke-node"],
      labels: { env: "a" },
      metadata,
      ...scopes("logging.write", "monitoring"),
    },
  },
  "anonklub/anonklub": {
    ...{ cluster: "main", nodeCount: 1 },
    nodeConfig: { serviceAccount: "nodes@my-project.iam.gserviceaccount.com", ...scopes("cloud-platform") },
  },
  "jayadeep3/Terraform-GCP-Modules": {
    ...{ ...home, project: "my-project", nodeCount: 2 },
    nodeConfig: { machineType, labels: { env: "a" }, preemptible: true, ...scopes("cloud-platform") },
  },
  "j-lrx/module": {
    ...{ ...home, project: "my-project", initialNodeCount: 1, autoscaling, management },
    nodeConfig: { machineType, preemptible: false },
  },
  "BrunoSantos88/techday-cloud-devops-experience": {
    ...{ ...home, nodeCount: 3, autoscaling, management },
    nodeConfig: { machineType, preemptible: true },
  },
  "mustafaglr/terraform-kubernetes": { ...exported, nodeConfig: { ...exportedConfig, machineType: "n1-standard-1" } },
  "bridgecrewio/checkov": {
    ...{ ...exported, initialNodeCount: 2, zone: "us-west1" },
    nodeConfig: { ...exportedConfig, machineType: "custom-32-65536", ...scopes("cloud-platform") },
  },
  "almog27/iac-mega-repo": {
    ...{ location: "us-central1", nodeCount: 1 },
    nodeConfig: {
      machineType,
      preemptible: true,
      workloadMetadataConfig: { nodeMetadata: "GKE_METADATA_SERVER" },
      serviceAccount: "nodes@example.com",
      ...scopes("cloud-platform"),
    },
  },
  "GoogleCloudPlatform/ai-infra-cluster-provisioning": {
    ...{ nodeCount: 1, placementPolicy: { type: "COMPACT" } },
    nodeConfig: { machineType: "a2-highgpu-1g", guestAccelerators: [{ type: "nvidia-tesla-a100", count: 1 }] },
  },
};

const OURS = {
  name: "web",
  cloud: { kind: "gke", project: "my-project", ...home },
  nodeLocations: ["us-central1-a"],
  version: "1.34.1-gke.1000",
};
const faultsOf = (changes: object) =>
  problemsOf(poolSchema, { ...OURS, nodeCount: 1, ...changes }).map(({ field, message }) => `${field} ${message}`);

describe("a pasted GKE node pool", () => {
  for (const [repository, pasted] of Object.entries(PUBLIC))
    it(`of ${repository} is taken, or told what to change`, () => {
      for (const { field, message } of problemsOf(poolSchema, { ...OURS, ...pasted }))
        assert.match(`${field} ${message}`, /write |remove it|give the zones|is required/);
    });

  it("keeps each nodeConfig but those with a field that is missing or renamed", () => {
    const faults = Object.values(PUBLIC).flatMap((it) =>
      faultsOf({ nodeConfig: (it as { nodeConfig: object }).nodeConfig }),
    );
    assert.deepEqual(
      faults.map((it) => it.split(" ")[0]),
      ["nodeConfig.machineType", "nodeConfig.workloadMetadataConfig.nodeMetadata"],
    );
  });

  it("reaches GKE with every field under a name that its API has", () => {
    const typings = readFileSync(join(CHECKOUT, "node_modules/@googleapis/container/build/v1.d.ts"), "utf8");
    const filled = (field: unknown): unknown => {
      if (typeof field === "string") return { string: "x", number: 1, boolean: true, map: {} }[field];
      if (Array.isArray(field)) return field.map(filled);
      return Object.fromEntries(Object.entries(field as object).map(([name, it]) => [name, filled(it)]));
    };
    function unknownIn(value: unknown, schema: string): string[] {
      if (Array.isArray(value)) return value.flatMap((it) => unknownIn(it, schema));
      const [body = ""] = new RegExp(`interface Schema\\$${schema} \\{.*?\\n    \\}`, "s").exec(typings) ?? [];
      return Object.entries(value as object).flatMap(([name, it]) => {
        const [found, inner] = new RegExp(`\\n {8}${name}\\?: (?:Schema\\$(\\w+))?`).exec(body) ?? [];
        if (it === undefined) return [];
        return found ? (inner ? unknownIn(it, inner) : []) : `${schema}.${name}`;
      });
    }
    const { hostMaintenancePolicy: _refused, ...all } = filled(GKE_NODE_FIELDS) as Record<string, unknown>;
    assert.deepEqual(unknownIn(nodeConfigOf({ machineType, ...all }), "NodeConfig"), []);
  });

  it("has another revision for each such field, even one that is false", () => {
    const configs = [
      {},
      { imageType: "UBUNTU_CONTAINERD" },
      { gcfsConfig: { enabled: true } },
      { gcfsConfig: { enabled: false } },
    ];
    const templates = [
      ...configs.map((it) => ({ version: "1.34.1", nodeConfig: { machineType, ...it } })),
      { version: "1.34.1", nodeConfig: { machineType }, networkConfig: { enablePrivateNodes: "cluster" as const } },
    ];
    assert.equal(new Set(templates.map(revisionOf)).size, templates.length);
  });

  it("is told on Compute Engine what to write for the fields that only GKE has", () => {
    const nodeConfig = { machineType, preemptible: true, shieldedInstanceConfig: { enableSecureBoot: true } };
    const [fault = "", ...others] = faultsOf({ cloud: { kind: "gce", project: "my-project" }, nodeConfig });
    assert.deepEqual([/^nodeConfig.preemptible .*write spot/.test(fault), others], [true, []]);
  });

  it("is held to GKE's limits and versions", () => {
    const labels = Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`key-${at}`, "v".repeat(60)]));
    assert.match(String(faultsOf({ nodeConfig: { machineType, labels } })), /at most \d+ characters/);
    assert.match(String(faultsOf({ nodeConfig: { machineType }, nodeCount: 1001 })), /at most 1000 on GKE/);
    const skews = ["1.32.1-gke.5", "1.31.9-gke.5", "1.34.1", "1.34.1-gke.1100"].map((it) => skewOf(it, OURS.version));
    assert.deepEqual(
      skews.map((it) => it?.split(" ").slice(0, 4).join(" ")),
      [undefined, "must be 1.32 to", "must name one of", "must not be newer"],
    );
  });
});
