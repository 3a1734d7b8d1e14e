import assert from "node:assert/strict";
import { GceMachines } from "../../sdk/clouds/gce/machines.js";
import { Container } from "../../sdk/clouds/gke/container.js";
import { GkeMachines } from "../../sdk/clouds/gke/machines.js";
import { pauseBefore } from "../../sdk/clouds/google/calls.js";
import type { GoogleError } from "../../sdk/clouds/google/errors.js";
import type { MachineError } from "../../sdk/runtime/ports.js";
import { emulateGke } from "../../sdk/sandbox/gke/routes.js";
import { computeRoutes } from "../../sdk/sandbox/google/compute-routes.js";
import { MachineStore } from "../../sdk/sandbox/google/machine-store.js";
import { CLUSTER, LOCATION, PROJECT } from "../../sdk/sandbox/google/names.js";
import { Operations } from "../../sdk/sandbox/google/operations.js";
import { CloudServer } from "../../sdk/sandbox/google/server.js";
import { MINUTE, SECOND } from "../../sdk/spec/duration.js";
import { defer } from "../support/cleanup.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { eventually } from "../support/waiting.js";

const { template } = requestFor("any");

/** The sandbox's cloud alone, with no cluster for its machines to join. */
async function emulated(operation = 20) {
  const delays = { operation };
  const [store, operations, server] = [new MachineStore(delays), new Operations(), new CloudServer("token")];
  const gke = emulateGke(store, operations, delays);
  let calls = 0;
  const counted = (routes: typeof gke.routes) =>
    routes.map((route): typeof route => ({
      ...route,
      handle(call) {
        if (route.pattern.source.includes("compute")) calls++;
        return route.handle(call);
      },
    }));
  server.add(counted([...computeRoutes(store, new Map([["plain", {}]]), operations), ...gke.routes]));
  const gce = { kind: "gce", project: PROJECT, endpoint: await server.listen(), accessToken: "token" } as const;
  const cloud = { ...gce, kind: "gke", location: LOCATION, cluster: CLUSTER } as const;
  const container = new Container(cloud);
  defer(async () => {
    server.callQuota = Infinity;
    for (const { name } of await container.nodePools()) await container.deleteNodePool(name ?? "");
    server.close();
  });

  async function foreign(count: number, more: object = {}) {
    const config = { machineType: template.nodeConfig.machineType };
    gke.addForeign({ name: "legacy", version: template.version, locations: [ZONE], config, ...more }, count);
    await eventually(async () => store.list().filter(({ status }) => status === "RUNNING").length === count);
    return store.list().map(({ name }) => `gce://${PROJECT}/${ZONE}/${name}`);
  }
  return { store, server, gce, cloud, container, foreign, calls: () => calls, machines: new GkeMachines(cloud, OWNER) };
}

const failsAs =
  (kind: string, pattern = /./) =>
  (error: MachineError) =>
    error.failure.kind === kind && pattern.test(error.message);

describe("Google's drivers on the emulated cloud", () => {
  it("launch 200 machines into a group of 1,000 in fewer than 600 calls to Compute Engine", async () => {
    const { machines, foreign, calls } = await emulated(SECOND);
    const { revision } = requestFor("any");
    await machines.adopt((await foreign(1000)).map((providerId) => ({ providerId, revision })));
    const before = calls();
    const names = Array.from({ length: 200 }, (_, at) => `web-012345-${String(at).padStart(4, "0")}`);
    await Promise.all(names.map((name) => machines.create(requestFor(name))));
    const listed = await machines.list();
    assert.deepEqual([listed.length, listed.filter(({ name }) => names.includes(name)).length], [1200, 200]);
    console.log(`      ${calls() - before} calls`);
    assert.ok(calls() - before < 600);
  });

  it("take a group's instance that appears and then vanishes for a stockout, and never list it as running", async () => {
    const { store, machines } = await emulated(700);
    store.capacity.setStock("n2", 0, {});
    const refused = assert.rejects(machines.create(requestFor("web-012345-aaaa")), failsAs("stockout"));
    await eventually(async () => store.list().length);
    assert.deepEqual(await machines.list(), []);
    await refused;
    assert.deepEqual([await machines.list(), store.list()], [[], []]);
  });

  it("lay Spot over an ordinary instance template without contradicting it", async () => {
    const { gce } = await emulated();
    const request = requestFor("web-012345-aaaa", { spot: true, instanceTemplate: "plain" });
    assert.equal((await new GceMachines(gce, OWNER).create(request)).spot, true);
  });

  it("wait for the next minute once its calls are used up", async () => {
    const { gce, server } = await emulated();
    server.callQuota = 0;
    const pauses: number[] = [];
    const refill = async (attempt: number, after?: GoogleError) => {
      pauses.push(pauseBefore(attempt, after, 7 * MINUTE + 20 * SECOND));
      server.callQuota = Infinity;
    };
    assert.deepEqual(await new GceMachines(gce, OWNER, refill).list(), []);
    assert.deepEqual(
      pauses.map((pause) => pause >= 40 * SECOND && pause <= 45 * SECOND),
      [true],
    );
  });

  it("refuse part of a node pool, a provisioned one, another owner's, and GKE's nodes as plain instances", async () => {
    const { machines, foreign, cloud, gce, container } = await emulated();
    const ids = await foreign(2);
    await assert.rejects(machines.inspect(ids.slice(1), template), failsAs("invalid", /adopted whole/));
    await assert.rejects(new GceMachines(gce, OWNER).inspect(ids, template), failsAs("invalid", /a node of GKE/));
    await machines.adopt(ids.map((providerId) => ({ providerId, revision: "r" })));
    const other = new GkeMachines(cloud, { pool: "other", id: "f".repeat(16) });
    await assert.rejects(other.inspect(ids, template), failsAs("invalid", /belongs to another pool/));
    await machines.abandon();
    await container.setAutoscaling("legacy", { enabled: true, autoprovisioned: true });
    await assert.rejects(other.inspect(ids, template), failsAs("invalid", /auto-provisioning/));
  });

  it("restore a node pool's settings wherever adopting or abandoning it was cut short", async () => {
    const { cloud, container, foreign } = await emulated(1);
    const autoscaling = { enabled: true, totalMaxNodeCount: 7, locationPolicy: "ANY" };
    const ids = await foreign(1, { autoscaling, management: { autoRepair: true, autoUpgrade: true } });
    const stateOf = async () => {
      const { config, maintenancePolicy, ...rest } = (await container.nodePool("legacy")) ?? {};
      return {
        ...rest,
        config: { ...config, labels: { ...config?.labels } },
        isExcluded: maintenancePolicy?.exclusionUntilEndOfSupport?.enabled,
      };
    };
    const before = await stateOf();
    /** The driver dies after so many writes. */
    const dyingAt = (nth: number) => {
      const machines = new GkeMachines(cloud, OWNER, async () => {});
      const client = Reflect.get(machines, "container") as Container;
      const { write } = client;
      client.write = (request) => (nth-- > 0 ? write(request) : Promise.reject(new Error("killed")));
      return machines;
    };
    const adoptions = ids.map((providerId) => ({ providerId, revision: "r" }));
    for (const nth of [0, 1, 2, 3]) {
      await assert.rejects(dyingAt(nth).adopt(adoptions), /killed/);
      await dyingAt(Infinity).adopt(adoptions);
      assert.equal((await stateOf()).isExcluded, true);
      await assert.rejects(dyingAt(nth).abandon(), /killed/);
      await dyingAt(Infinity).abandon();
      assert.deepEqual(await stateOf(), before);
    }
  });
});
