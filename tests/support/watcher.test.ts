import assert from "node:assert/strict";
import { loadMachines } from "../../sdk/clouds/index.js";
import { connect } from "../../sdk/kubernetes/index.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { defer } from "./cleanup.js";
import { OWNER, requestFor } from "./machines.js";
import { testSandbox } from "./sandbox.js";
import { startMeasuring } from "./watcher.js";
import { workloads } from "./workloads.js";

describe("the independent watcher", () => {
  it("catches the dips and the peak of a careless replacement", async () => {
    const sandbox = await testSandbox();
    const { client } = sandbox;
    const apps = workloads(client);
    const cluster = connect(sandbox);
    defer(cluster.close);
    const machines = await loadMachines(sandbox.cloud, OWNER);
    const create = async (name: string) =>
      machines.create({ ...requestFor(name), join: await cluster.issueJoinToken(name, HOUR) });
    const old = await create("web-old");
    await apps.deploy("app", { replicas: 2, budget: { maxUnavailable: 1 } });

    const watcher = await startMeasuring(sandbox, { pool: OWNER.pool });
    await client.patch("/api/v1/nodes/web-old", { spec: { unschedulable: true } });
    await client.delete("/api/v1/namespaces/default/pods");
    await create("web-new");
    await apps.ready("app", 2);
    await machines.delete(old);
    await client.delete("/api/v1/nodes/web-old");
    assert.deepEqual(await watcher.stop(), {
      nodes: { fewest: 1, most: 2 },
      usableNodes: { fewest: 0, most: 1 },
      machines: { fewest: 1, most: 2 },
      fewestReady: { app: 0 },
      nodesRemoved: 1,
      unbroken: true,
    });
  });
});
