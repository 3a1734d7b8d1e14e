import assert from "node:assert/strict";
import { Compute } from "../../sdk/clouds/gce/compute.js";
import { NodePools } from "../../sdk/clouds/gke/node-pools.js";
import { GkeMachines } from "../../sdk/clouds/gke/machines.js";
import { assertUsable, nodePoolOf } from "../../sdk/clouds/gke/node-pool.js";
import { gkeOf } from "../support/gke.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { testSandbox } from "../support/sandbox.js";
import { eventually } from "../support/waiting.js";

const request = requestFor("web-012345-aaaa");
const CLUSTER = { releaseChannel: { channel: "REGULAR" } };

async function scene() {
  const box = await testSandbox();
  const { cloud, container } = gkeOf(box);
  return { box, cloud, container, compute: new Compute(cloud), machines: new GkeMachines(cloud, OWNER) };
}

describe("the GKE driver", () => {
  it("shares a node pool among like machines, and deletes it after the last of them", async () => {
    const { box, container, machines } = await scene();
    const [first, second] = await Promise.all([
      machines.create(request),
      machines.create(requestFor("web-012345-bbbb")),
      machines.create(requestFor("web-012345-cccc", { spot: true })),
    ]);
    assert.match(first.providerId, /\/gke-sandbox-web-\w+-\w{8}-aaaa$/);
    await machines.delete(first);
    await machines.delete(first);
    assert.deepEqual([(await container.nodePools()).length, (await box.machines()).length], [2, 2]);
    await machines.delete(second);
    assert.equal((await container.nodePools()).length, 1);
  });

  it("deletes through the group, which repairs an instance that is deleted directly", async () => {
    const { box, cloud, compute, machines } = await scene();
    const { id, providerId } = await machines.create(request);
    await compute.api.instances.delete({ project: cloud.project, zone: ZONE, instance: providerId.split("/").pop() });
    const repaired = await eventually(async () =>
      (await machines.list()).find((it) => it.id !== id && it.state === "running"),
    );
    assert.deepEqual([repaired.name, repaired.providerId], [request.name, providerId]);
    await machines.delete(repaired);
    assert.deepEqual(await box.machines(), []);
  });

  it("shows a failed instance that a dead runner left as stopped, which the group otherwise creates in the end", async () => {
    const { box, container, compute, machines } = await scene();
    await box.stock("n2", 0);
    await container.createNodePool(nodePoolOf(OWNER, request, CLUSTER));
    for (const group of (await container.nodePools()).flatMap((pool) =>
      new NodePools(container, compute, OWNER).groupsOf(pool),
    )) {
      for (const suffix of ["aaaa", "bbbb"]) await group.add(suffix);
    }
    const failed = await machines.get(request);
    assert.equal(failed?.state, "stopped");
    await machines.delete(failed);
    await box.stock("n2", null);
    await eventually(async () => (await machines.list()).some(({ state }) => state === "running"));
    assert.deepEqual(
      (await machines.list()).map(({ name }) => name),
      ["web-012345-bbbb"],
    );
  });

  it("takes no on-demand machine under ANY_RESERVATION_THEN_FAIL", async () => {
    const { container, machines } = await scene();
    const reservationAffinity = { consumeReservationType: "ANY_RESERVATION_THEN_FAIL" } as const;
    await assert.rejects(machines.create(requestFor(request.name, { reservationAffinity })), /reservations/);
    assert.deepEqual(await container.nodePools(), []);
  });

  it("keeps GKE from upgrading its node pools, on a release channel and off one", () => {
    const [on, off] = [nodePoolOf(OWNER, request, CLUSTER), nodePoolOf(OWNER, request, {})];
    assert.deepEqual(on.maintenancePolicy, { exclusionUntilEndOfSupport: { enabled: true } });
    assert.deepEqual(off.management, { autoUpgrade: false, autoRepair: false });
  });

  it("adds nothing to a node pool that GKE scales, is updating or has upgraded", () => {
    const using = (changes: object) => () => assertUsable({ version: "1.34.1-gke.100", ...changes }, "1.34.1");
    using({})();
    assert.throws(using({ autoscaling: { enabled: true } }), /autoscaler is on/);
    assert.throws(using({ status: "RECONCILING" }), /GKE is updating/);
    assert.throws(using({ version: "1.35.0-gke.1" }), /set that version/);
  });
});
