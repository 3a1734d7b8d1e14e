import assert from "node:assert/strict";
import { withSession } from "../../sdk/runner.js";
import { runUntilSettled, failureOf } from "../../sdk/runtime/run/until-settled.js";
import { applyPool, deletePool, steerPool } from "../../sdk/runtime/pool/operations.js";
import type { Session } from "../../sdk/runtime/session.js";
import { Annotation } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { gkeOf } from "../support/gke.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, OLD, ZONES } from "../support/stack.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertNothingLeft, assertServing } from "./checks.js";

const OWNERSHIP = { owner: "test" };
const print = () => {};

async function gkePool() {
  const box = await testSandbox();
  const { cloud, container } = gkeOf(box);
  const run = <T>(work: (session: Session) => Promise<T>) =>
    withSession("test", { kubeconfig: box.kubeconfigPathOf("runner") }, work);
  const lines: string[] = [];
  const base = { name: "web", cloud, nodeLocations: ZONES.slice(0, 1), nodeCount: 2, version: OLD };
  const rest = { nodeConfig: { machineType: "n2-standard-4" }, health: { stableFor: "0s" } } as const;
  const up = (changes: Partial<PoolInput> = {}) =>
    run(async (session) => {
      await applyPool(session, { ...base, ...rest, ...changes }, OWNERSHIP);
      const status = await runUntilSettled(session, "web", { print: (line) => void lines.push(line), detach: true });
      assert.equal(status && failureOf("web", status), undefined);
      return status?.phase;
    });
  await up();
  const versions = async () => (await container.nodePools()).map(({ version }) => version);
  return { box, container, run, up, versions, lines, first: await machineNames(box) };
}

describe("a pool on GKE", () => {
  it("surges to Spot and a new version within its budgets, with no join token, and leaves nothing behind", async () => {
    const { box, run, up, versions, lines } = await gkePool();
    await workloads(box.client).deploy("app", { replicas: 4, budget: { maxUnavailable: 1 } });
    const watcher = await startWatcher(box, { pool: "web" });
    const earlier = (await box.requests("runner")).length;
    await up({ version: NEW, nodeConfig: { machineType: "n2-standard-4", spot: true } });
    // A token would need kubeadm's ConfigMap, which GKE lacks.
    assert.ok((await box.requests("runner")).slice(earlier).every(({ resource }) => resource !== "configmaps"));
    await assertServing(box, 2, NEW);
    const { machines, usableNodes, fewestReady } = await watcher.stop();
    assert.deepEqual([machines.most, usableNodes.fewest, fewestReady], [3, 2, { app: 3 }]);
    assert.deepEqual(await versions(), [NEW]);
    assert.match(lines.join("\n"), /Deleted gke-/);
    assert.doesNotMatch(lines.join("\n"), / web-/, "a node has one name, the one that kubectl knows");

    await run((session) => deletePool(session, "web", OWNERSHIP, true, print));
    await assertNothingLeft(box);
    assert.deepEqual(await versions(), []);
  });

  it("rolls a blue-green upgrade back to the same machines, and then completes it", async () => {
    const { box, run, up, versions, first } = await gkePool();
    await workloads(box.client).deploy("app", { replicas: 2, budget: { maxUnavailable: 1 } });
    const standardRolloutPolicy = { batchNodeCount: 1, batchSoakDuration: "0s" } as const;
    const blueGreenSettings = { nodePoolSoakDuration: "3600s", standardRolloutPolicy } as const;
    assert.equal(await up({ version: NEW, upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings } }), "Soaking");
    await run((session) => steerPool(session, "web", "rollback", print));
    assert.deepEqual([await assertServing(box, 2, OLD), await versions()], [first, [OLD]]);

    for (const verb of ["resume", "complete"] as const) await run((session) => steerPool(session, "web", verb, print));
    await assertServing(box, 2, NEW);
    assert.deepEqual(await versions(), [NEW]);
  });

  it("recycles the node that was annotated, and no other", async () => {
    const { box, up, first } = await gkePool();
    await box.client.patch(`/api/v1/nodes/${first[0]}`, {
      metadata: { annotations: { [Annotation.recycle]: "true" } },
    });
    await up();
    const after = await assertServing(box, 2, OLD);
    assert.deepEqual(
      first.filter((name) => after.includes(name)),
      first.slice(1),
    );
  });

  it("falls back from a stockout, and leaves no failed instance for a group to retry", async () => {
    const { box, container, up } = await gkePool();
    await box.stock("n2", 0);
    await up({ version: NEW, fallback: [{ machineFamily: "n2d" }] });
    await assertServing(box, 2, NEW);
    assert.deepEqual(
      (await container.nodePools()).map(({ config }) => config?.machineType),
      ["n2d-standard-4"],
    );
  });

  it("adds larger machines before it gives up smaller ones, when its count halves too", async () => {
    const { box, up } = await gkePool();
    const watcher = await startWatcher(box, { pool: "web" });
    await up({ nodeCount: 1, nodeConfig: { machineType: "n2-standard-8" } });
    assert.deepEqual(
      (await box.machines()).map(({ machineType }) => machineType),
      ["n2-standard-8"],
    );
    const history = (await box.history()).slice(-3).map(({ type }) => type);
    assert.deepEqual([history, (await watcher.stop()).usableNodes.fewest], [["created", "deleted", "deleted"], 1]);
  });
});
