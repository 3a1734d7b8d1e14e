import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { computeRoutes, type Templates } from "../../sdk/sandbox/google/compute-routes.js";
import { MachineStore } from "../../sdk/sandbox/google/machine-store.js";
import { PROJECT as project } from "../../sdk/sandbox/google/names.js";
import { CloudServer } from "../../sdk/sandbox/google/server.js";
import { bootDisk, computeClient, type InstanceBody, ZONE as zone } from "./compute-client.js";
import { eventually } from "../support/waiting.js";

const STOCKOUT = "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS";
const SPOT: InstanceBody = { scheduling: { provisioningModel: "SPOT", instanceTerminationAction: "DELETE" } };

const flexStart = (runFor = "600"): InstanceBody => ({
  machineType: "g2-standard-4",
  scheduling: {
    provisioningModel: "FLEX_START",
    instanceTerminationAction: "DELETE",
    maxRunDuration: { seconds: runFor },
  },
  params: { requestValidForDuration: { seconds: "90" } },
});

const refusal = (status: number, reason: string) => (error: unknown) => {
  const { data } = (error as { response: { data: { error: { code: number; errors: { reason: string }[] } } } })
    .response;
  assert.deepEqual([data.error.code, data.error.errors[0]?.reason], [status, reason]);
  return true;
};

describe("the emulated Compute Engine", () => {
  let server: CloudServer;
  let store: MachineStore;
  let templates: Templates;
  let endpoint: string;
  let gce: ReturnType<typeof computeClient>;
  const names = () => store.list().map(({ name }) => name);

  beforeEach(async () => {
    server = new CloudServer("token");
    store = new MachineStore({ operation: 0 });
    templates = new Map();
    server.add(computeRoutes(store, templates));
    endpoint = await server.listen();
    gce = computeClient({ project, endpoint, accessToken: "token" });
  });
  afterEach(() => server.close());

  it("creates and deletes a machine through operations, and remembers both", async () => {
    const operation = await gce.insert("a");
    assert.equal(operation.status, "RUNNING");
    assert.equal((await gce.finish(operation)).status, "DONE");
    const { id, status } = await gce.get("a");
    assert.deepEqual([id, status], [operation.targetId, "RUNNING"]);

    await gce.remove("a");
    await assert.rejects(gce.get("a"), refusal(404, "notFound"));
    assert.deepEqual(
      store.history.map(({ type }) => type),
      ["created", "deleted"],
    );
  });

  it("refuses a wrong token and another project", async () => {
    await assert.rejects(computeClient({ project, endpoint, accessToken: "old" }).get("a"), refusal(401, "authError"));
    const other = computeClient({ project: "other", endpoint, accessToken: "token" });
    await assert.rejects(other.get("a"), refusal(403, "forbidden"));
  });

  it("refuses what Google would never accept", async () => {
    const bodies: InstanceBody[] = [
      { name: "Capital" },
      { machineType: "n2-standard-5" },
      { labels: { version: "1.34.1" } },
      { disks: [] },
      { machineType: "c4-standard-4", disks: [{ boot: true, initializeParams: { diskType: "pd-ssd" } }] },
      { guestAccelerators: [{ acceleratorType: "nvidia-tesla-t4", acceleratorCount: 1 }] },
      { scheduling: { provisioningModel: "FLEX_START" } },
    ];
    for (const body of bodies) await assert.rejects(gce.insert("a", body), refusal(400, "invalid"));
    assert.deepEqual(names(), []);
  });

  it("keeps names unique within a zone only", async () => {
    await gce.create("a");
    await assert.rejects(gce.insert("a"), refusal(409, "alreadyExists"));
    assert.equal(await gce.create("a", {}, { zone: "us-central1-b" }), undefined);
  });

  it("makes one machine when a request whose reply was lost is repeated", async () => {
    const requestId = randomUUID();
    server.loseReplies(1, "instances.insert");
    await assert.rejects(gce.insert("a", {}, { requestId }), { code: "ECONNRESET" });
    assert.deepEqual(names(), ["a"]);
    assert.equal((await gce.insert("a", {}, { requestId })).clientOperationId, requestId);
    assert.deepEqual(names(), ["a"]);
  });

  it("pages a filtered list across zones, and skips nothing when a machine goes between pages", async () => {
    await gce.create("a", { labels: { pool: "web" } });
    await gce.create("b", { labels: { pool: "db" } });
    await gce.create("c", { labels: { pool: "web" } }, { zone: "us-central1-b" });
    const query = { project, filter: 'labels.pool = "web"', maxResults: 1 };

    const first = (await gce.api.instances.aggregatedList(query)).data;
    await gce.remove("a");
    const second = (await gce.api.instances.aggregatedList({ ...query, pageToken: first.nextPageToken ?? "" })).data;
    assert.equal(first.items?.[`zones/${zone}`]?.instances?.[0]?.name, "a");
    assert.equal(second.items?.["zones/us-central1-b"]?.instances?.[0]?.name, "c");
    assert.equal(second.nextPageToken, undefined);
  });

  it("refuses a filter that it does not understand", async () => {
    const filter = "(name = a) OR (name = b)";
    await assert.rejects(gce.api.instances.list({ project, zone, filter }), refusal(400, "invalid"));
  });

  it("offers the catalogue's machine types", async () => {
    const { items } = (await gce.api.machineTypes.list({ project, zone, filter: "name = g2-standard-4" })).data;
    assert.deepEqual(
      items?.map(({ guestCpus, memoryMb, accelerators }) => [guestCpus, memoryMb, accelerators]),
      [[4, 16384, [{ guestAcceleratorType: "nvidia-l4", guestAcceleratorCount: 1 }]]],
    );
  });

  it("takes from an instance template what the request leaves out", async () => {
    templates.set("base", { machineType: "e2-standard-2", disks: bootDisk("golden") });
    const requestBody = { name: "a", machineType: "n2-standard-8" };
    await gce.api.instances.insert({ project, zone, sourceInstanceTemplate: "base", requestBody });
    assert.deepEqual([store.get(zone, "a")?.image, store.get(zone, "a")?.shape.vcpus], ["golden", 8]);
  });

  it("sells out, leaves no machine behind the failed operation, and restocks on a delete", async () => {
    await gce.create("before");
    store.capacity.setStock("n2", 1, {});
    assert.equal(await gce.create("a"), undefined);
    assert.equal((await gce.create("b"))?.code, STOCKOUT);
    assert.deepEqual(names(), ["before", "a"]);

    await gce.remove("before");
    assert.equal((await gce.create("b"))?.code, STOCKOUT);
    await gce.remove("a");
    assert.equal(await gce.create("b"), undefined);
  });

  it("keeps stock apart by family, zone and Spot", async () => {
    store.capacity.setStock("n2", 0, { zone });
    assert.equal(await gce.create("a", { machineType: "n2d-standard-4" }), undefined);
    assert.equal(await gce.create("b", {}, { zone: "us-central1-b" }), undefined);
    assert.equal(await gce.create("c", SPOT), undefined);
    store.capacity.setStock("n2", Infinity, {});
    assert.equal(await gce.create("d"), undefined);
  });

  it("reports a shortage in the HTTP reply when told to", async () => {
    store.capacity.setStock("n2", 0, { channel: "http" });
    await assert.rejects(gce.insert("a"), refusal(503, "insufficientCapacity"));
    store.capacity.setQuota("N2_CPUS", 0, { channel: "http" });
    await assert.rejects(gce.insert("a"), refusal(403, "quotaExceeded"));
  });

  it("counts quota across a region's zones", async () => {
    store.capacity.setQuota("N2_CPUS", 6, {});
    await gce.create("a");
    assert.equal((await gce.create("b", {}, { zone: "us-central1-b" }))?.code, "QUOTA_EXCEEDED");
    assert.equal(await gce.create("c", {}, { zone: "europe-west4-a" }), undefined);
    const { quotas } = (await gce.api.regions.get({ project, region: "us-central1" })).data;
    assert.deepEqual(quotas, [{ metric: "N2_CPUS", limit: 6, usage: 4 }]);
  });

  it("serves a named reservation through a stockout until it is full", async () => {
    const reservationAffinity = { consumeReservationType: "SPECIFIC_RESERVATION", values: ["held"] };
    assert.match((await gce.create("a", { reservationAffinity }))?.message ?? "", /do not exist/);
    store.capacity.setStock("n2", 0, {});
    store.capacity.reserve({ name: "held", zone, machineType: "n2-standard-4", count: 1 });

    assert.equal((await gce.create("a"))?.code, STOCKOUT);
    assert.equal(await gce.create("a", { reservationAffinity }), undefined);
    assert.match((await gce.create("b", { reservationAffinity }))?.message ?? "", /does not have available resources/);
    const { data } = await gce.api.reservations.get({ project, zone, reservation: "held" });
    assert.equal(data.specificReservation?.inUseCount, "1");
  });

  it("uses an open reservation first, and then falls back to on-demand", async () => {
    store.capacity.reserve({ name: "open", zone, machineType: "n2-standard-4", count: 1, specific: false });
    await gce.create("a");
    await gce.create("b");
    assert.deepEqual(
      store.list().map((machine) => store.capacity.reservationUsedBy(machine)),
      ["open", undefined],
    );
  });

  it("deletes or stops a preempted machine, as its termination action says", async () => {
    await gce.create("deleted", SPOT);
    await gce.create("stopped", { scheduling: { provisioningModel: "SPOT" } });
    await Promise.all(store.list().map((machine) => store.reclaim(machine)));
    assert.deepEqual(names(), ["stopped"]);
    assert.equal((await gce.get("stopped")).status, "TERMINATED");
  });

  it("queues flex-start machines until there is stock, and lets a delete cancel the wait", async () => {
    store.capacity.setStock("g2", 0, {});
    const cancelled = await gce.insert("a", flexStart());
    const served = await gce.insert("b", flexStart());
    assert.equal((await gce.get("b")).status, "PENDING");
    await gce.remove("a");
    assert.ok((await gce.finish(cancelled)).error);

    store.capacity.setStock("g2", 1, {});
    store.serveQueue();
    assert.equal((await gce.finish(served)).error, undefined);
    assert.ok((await gce.get("b")).resourceStatus?.scheduling?.terminationTimestamp);
  });

  it("fails a queued request whose wait runs out", async () => {
    store.capacity.setStock("g2", 0, {});
    await gce.create("model");
    const [model] = store.list();
    assert.ok(model);
    const shape = { ...model.shape, machineType: "g2-standard-4" };
    const { outcome } = store.create({ ...model, name: "a", shape, flexStart: true, queueFor: 1 });
    assert.equal((await outcome)?.code, STOCKOUT);
    assert.deepEqual(names(), ["model"]);
  });

  it("deletes a machine whose run time is up", async () => {
    await gce.create("a", flexStart("1"));
    await eventually(() => names().length === 0);
  });
});
