import assert from "node:assert/strict";
import type { V1CustomResourceDefinition } from "@kubernetes/client-node";
import { connect } from "../../sdk/kubernetes/index.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { defer } from "../support/cleanup.js";
import { Command } from "../support/command.js";
import { pulumiEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { storedPool } from "../support/stored.js";
import { Changes, eventually } from "../support/waiting.js";
import { workloads } from "../support/workloads.js";

const DEFINITION = pathOf("customresourcedefinitions", { name: "nodepools.nodepools.internal" });

async function watching({ install = true } = {}) {
  const sandbox = await testSandbox();
  const cluster = connect({ kubeconfig: sandbox.kubeconfigPath });
  defer(cluster.close);
  if (install) await cluster.install();
  const changes = new Changes();
  const watch = await cluster.watch(changes.notify);
  return { sandbox, client: sandbox.client, cluster, watch, changes };
}

describe("the Kubernetes adapter", () => {
  it("shows a pool's phase in kubectl get", async () => {
    const { sandbox, cluster } = await watching();
    const status = { phase: "Surging", paused: false, progress: "2/5", version: "1.34.1", message: "draining" };
    await cluster.pools.replaceStatus(await cluster.pools.create("web", storedPool()), status);
    const dir = temporaryFolder();
    const env = { ...pulumiEnvironment(dir), ...sandbox.env };
    const { stdout } = await new Command("kubectl", ["get", "nodepools", "--cache-dir", dir], { env }).succeeds();
    assert.match(
      stdout,
      /^NAME +PHASE +PAUSED +PROGRESS +VERSION +MESSAGE +AGE\nweb +Surging +false +2\/5 +1.34.1 +draining/,
    );
  });

  it("replaces an older definition, and leaves a newer one", async () => {
    const { client, cluster } = await watching();
    const key = "nodepools.internal/edition";
    async function editionAfterInstall(found: string) {
      await client.patch(DEFINITION, { metadata: { annotations: { [key]: found } } });
      await cluster.install();
      return (await client.get<V1CustomResourceDefinition>(DEFINITION)).metadata?.annotations?.[key];
    }
    assert.deepEqual([await editionAfterInstall("99"), await editionAfterInstall("0")], ["99", "4"]);
  });

  it("sees no pools where nothing is installed, and sees them once it is", async () => {
    const installed = await watching();
    installed.watch.close();
    await installed.client.delete(DEFINITION);
    await eventually(async () => !(await installed.client.find(DEFINITION)));

    const { cluster, watch, changes } = await watching({ install: false });
    assert.deepEqual([await cluster.pools.list(), watch.pools.size, watch.syncError()], [[], 0, undefined]);
    await installed.cluster.install();
    await installed.cluster.pools.create("web", storedPool());
    await changes.until(() => watch.pools.get("web"));
  });

  it("takes in a node's heartbeat without waking anyone", async () => {
    const { client, watch, changes } = await watching();
    await client.post(pathOf("nodes"), { metadata: { name: "quiet" } });
    await changes.until(() => watch.view.nodes.get("quiet"));
    const beat = (lastHeartbeatTime: string) =>
      client.patch<{ metadata: { resourceVersion: string } }>(`${pathOf("nodes", { name: "quiet" })}/status`, {
        status: { conditions: [{ type: "Ready", status: "True", lastHeartbeatTime }] },
      });
    await beat("2030-01-01T00:00:00Z");
    await changes.until(() => watch.view.nodes.get("quiet")?.taints.length === 0);

    // The control plane may change something else meanwhile, but not during every one of these.
    const wakings = [];
    for (const minute of [1, 2, 3, 4, 5]) {
      const before = changes.count;
      const { metadata } = await beat(`2030-01-01T00:0${minute}:00Z`);
      await eventually(
        () => Number(watch.view.nodes.get("quiet")?.resourceVersion) >= Number(metadata.resourceVersion),
      );
      wakings.push(changes.count - before);
    }
    assert.equal(Math.min(...wakings), 0);
  });

  it("takes a volume's disk type from a class that is seen after it", async () => {
    const { client, watch, changes } = await watching();
    await workloads(client).localVolume("data", "somewhere");
    const volume = await changes.until(() => watch.view.volumes.get("data"));
    assert.deepEqual([volume.claim, volume.local, volume.exclusive], ["default/data", true, true]);
    await client.patch(pathOf("persistentvolumes", { name: "data" }), { spec: { storageClassName: "fast" } });
    const fast = { metadata: { name: "fast" }, provisioner: "pd.csi.storage.gke.io", parameters: { type: "pd-ssd" } };
    await client.post(pathOf("storageclasses"), fast);
    await changes.until(() => watch.view.volumes.get("data")?.unfitMachineTypes?.includes("n4-"));
  });

  it("is blind but not empty while the API server restarts, and then catches up", async () => {
    const { sandbox, client, cluster, watch, changes } = await watching();
    // The controllers take their own time to reconnect, which the next test should not wait for.
    sandbox.spoil();
    await cluster.pools.create("web", storedPool());
    const restarted = sandbox.restartApiServer();
    await changes.until(watch.syncError);
    assert.ok(watch.pools.has("web"));
    await restarted;
    await client.delete(pathOf("nodepools", { name: "web" }));
    await changes.until(() => !watch.syncError() && !watch.pools.has("web"));
  });
});
