import assert from "node:assert/strict";
import { underMocks } from "../support/mocks.js";

const CLASS = "cloud.google.com/compute-class";
const GOOGLE_POOL = "gcp:container/nodePool:NodePool";

const run = (program: string, preview = false) =>
  underMocks(
    `import * as gcp from "@pulumi/gcp";
    import * as pulumi from "@pulumi/pulumi";
    import { GceNodePool, GkeComputeClass, GkeNodePool } from "pulumi-nodepools/components";
    const providers = [new gcp.Provider("mine")];
    const nodeConfig = { machineType: "n2-standard-4" };
    const common = { nodeLocations: ["us-central1-a"], nodeCount: 2, nodeConfig };
    const gke = (name, args) => new GkeNodePool(name, { cluster: "main", ...common, ...args }, { providers });
    const cloud = { kind: "gce", project: "my-project" };
    const gce = (name, args) => new GceNodePool(name, { cloud, version: "1.34.1", ...common, ...args }, { providers });
    ${program}`,
    { preview },
  );

describe("GkeNodePool", () => {
  it("respells our settings for Google, marks the class, and outlasts each soak", async () => {
    const { find } = await run(`
      const taints = [{ key: "a", effect: "PreferNoSchedule" }];
      gke("surge", { computeClass: pulumi.output("web"), nodeConfig: { ...nodeConfig, labels: { a: "b" }, taints } });
      const blueGreen = (blueGreenSettings) => ({ upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings } });
      const scaled = { nodeCount: undefined, autoscaling: { maxNodeCount: 3 } };
      gke("soak", blueGreen({ nodePoolSoakDuration: "2d" }));
      gke("batches", blueGreen({ standardRolloutPolicy: { batchPercentage: 0.5, batchSoakDuration: "1m" } }));
      gke("scaled", { ...scaled, ...blueGreen({ autoscaledRolloutPolicy: {} }) });
      gke("flex", { ...scaled, nodeConfig: { machineType: "g2-standard-8", flexStart: true, maxRunDuration: "1.5h" } });
    `).resources();

    const { inputs, options, provider } = find(GOOGLE_POOL, "surge");
    assert.equal(options.parent, "nodepools:index:GkeNodePool");
    assert.match(provider ?? "", /::mine::/);
    assert.deepEqual(inputs, {
      cluster: "main",
      nodeLocations: ["us-central1-a"],
      nodeCount: 2,
      nodeConfig: {
        machineType: "n2-standard-4",
        labels: { a: "b", [CLASS]: "web" },
        taints: [
          { key: "a", value: "", effect: "PREFER_NO_SCHEDULE" },
          { key: CLASS, value: "web", effect: "NO_SCHEDULE" },
        ],
      },
      upgradeSettings: { strategy: "SURGE", maxSurge: 1, maxUnavailable: 0 },
      nodeDrainConfigs: [{ respectPdbDuringNodePoolDeletion: true }],
    });
    assert.deepEqual(find(GOOGLE_POOL, "soak").inputs.upgradeSettings, {
      strategy: "BLUE_GREEN",
      blueGreenSettings: {
        nodePoolSoakDuration: "172800s",
        standardRolloutPolicy: { batchNodeCount: 1, batchSoakDuration: "0s" },
      },
    });
    assert.deepEqual(find(GOOGLE_POOL, "scaled").inputs.upgradeSettings.blueGreenSettings, {
      autoscaledRolloutPolicy: { waitForDrainDuration: "259200s" },
    });
    const timeouts = ["surge", "soak", "batches", "scaled"].map(
      (it) => find(GOOGLE_POOL, it).options.customTimeouts?.update,
    );
    assert.deepEqual(timeouts, ["24h", "72h", "192h", "96h"]);
    const flex = find(GOOGLE_POOL, "flex").inputs;
    assert.deepEqual(
      [flex.upgradeSettings, flex.management, flex.nodeConfig.maxRunDuration, flex.nodeConfig.reservationAffinity],
      [undefined, { autoRepair: false }, "5400s", { consumeReservationType: "NO_RESERVATION" }],
    );
  });

  const withAccount = (args: string) => `
    const { email } = new gcp.serviceaccount.Account("nodes", { accountId: "nodes-1" });
    gke("web", { name: "web", nodeConfig: { ...nodeConfig, serviceAccount: email }, ${args} });
  `;

  it("keeps the other inputs known in a preview where the service account is not", async () => {
    const { inputs } = (await run(withAccount(""), true).resources()).find(GOOGLE_POOL);
    assert.deepEqual([inputs.name, inputs.nodeConfig.machineType], ["web", "n2-standard-4"]);
  });

  it("refuses bad settings in such a preview", async () => {
    const refusal = await run(withAccount("nodeCount: pulumi.output(-1)"), true).refusal();
    assert.match(refusal, /GkeNodePool "web" is not valid:\n +nodeCount must be at least 0/);
  });

  it("refuses by name a setting that only our engine has", async () => {
    const refusal = await run(`gke("web", { upgradeSettings: { maxParallel: 5 } })`).refusal();
    assert.match(refusal, /upgradeSettings.maxParallel is not a known field/);
  });
});

describe("GceNodePool", () => {
  it("puts a pool on a template and an account of its own, all under its provider", async () => {
    const { all, find } = await run(`
      gce("web", { networkConfig: { subnetwork: "nodes" }, template: { description: "Mine" } });
      gce("a-name-that-is-too-long-for-an-account", { roles: [], detach: true });
    `).resources();
    const children = all.filter(({ type }) => /^gcp:|dynamic/.test(type));
    assert.equal(children.length, 10);
    for (const { type, options, provider } of children) {
      assert.equal(options.parent, "nodepools:index:GceNodePool");
      if (type.startsWith("gcp:")) assert.match(provider ?? "", /::mine::/);
    }
    for (const { inputs } of all.filter(({ type }) => type.endsWith(":Account"))) {
      assert.match(inputs.accountId, /^[a-z][-a-z0-9]{4,28}[a-z0-9]$/);
    }
    const template = find(":InstanceTemplate", "web");
    const { serviceAccount, networkInterfaces, region, project, description } = template.inputs;
    assert.deepEqual(
      [networkInterfaces, region, project, description],
      [[{ subnetwork: "nodes" }], "us-central1", "my-project", "Mine"],
    );
    assert.equal(find(":IAMMember").inputs.member, `serviceAccount:${serviceAccount.email}`);
    assert.deepEqual(find("nodepools:NodePool", "web").inputs.nodeConfig, {
      machineType: "n2-standard-4",
      instanceTemplate: "web-id",
    });
    assert.deepEqual(
      all.filter(({ options }) => options.retainOnDelete).map(({ name }) => name),
      ["a-name-that-is-too-long-for-an-account"],
    );
  });

  it("tells the pool's claim of its `deletedWith` and `retainOnDelete`, and keeps it from inheriting the first", async () => {
    const { find } = await run(`
      const args = { cloud, version: "1.34.1", ...common };
      new GceNodePool("web", args, { deletedWith: new pulumi.ComponentResource("test:index:Cluster", "main") });
      new GceNodePool("kept", args, { retainOnDelete: true });
    `).resources();
    const apart = find("NodePoolClaim", "nodepools:index:GceNodePool/web-claim");
    assert.deepEqual([apart.inputs.deletedWith, apart.options.parent], [true, undefined]);
    const kept = find("NodePoolClaim", "kept-claim");
    assert.deepEqual([kept.inputs.retained, kept.options.retainOnDelete], [true, false]);
  });

  it("refuses a service account of the user's, which would leave its own unused", async () => {
    const refusal = await run(
      `gce("web", { nodeConfig: { ...nodeConfig, serviceAccount: "a@example.com" } })`,
    ).refusal();
    assert.match(refusal, /nodeConfig.serviceAccount is made by this component/);
  });
});

describe("GkeComputeClass", () => {
  const TYPE = "kubernetes:cloud.google.com/v1:ComputeClass";

  it("passes on what only GKE has, and leaves out only what the server owns", async () => {
    const spec = { autopilot: { enabled: true }, priorities: [{ podFamily: "general-purpose" }] };
    const { find } = await run(`
      const spec = ${JSON.stringify(spec)};
      new GkeComputeClass("fields", { ...spec, autopilot: pulumi.output(spec.autopilot), labels: { a: "b" } });
      const metadata = { name: "saved", labels: { a: "b" }, resourceVersion: "7", managedFields: [] };
      const manifest = { apiVersion: "cloud.google.com/v1", kind: "ComputeClass", metadata, spec, status: {} };
      new GkeComputeClass("saved", { manifest });
    `).resources();
    for (const name of ["fields", "saved"]) {
      assert.equal(find(TYPE, name).options.parent, "nodepools:index:GkeComputeClass");
      assert.deepEqual(find(TYPE, name).inputs, {
        apiVersion: "cloud.google.com/v1",
        kind: "ComputeClass",
        metadata: { name, labels: { a: "b" } },
        spec: { ...spec, whenUnsatisfiable: "DoNotScaleUp" },
      });
    }
  });

  it("names every fault of a class at once", async () => {
    const refusal = await run(`new GkeComputeClass("web", { name: "Web", priorities: [{ spott: true }] })`).refusal();
    assert.match(refusal, /metadata.name must be lowercase.*\n +spec.priorities\[0\].spott is not a known field/);
  });
});
