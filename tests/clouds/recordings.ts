/**
 * Checks the GKE driver and the emulation against exchanges that were recorded with Google Cloud. `GOOGLE_RECORDINGS`
 * names a folder of Config Connector's HTTP logs, as `gke-nodepool-*.real.log`.
 */
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Compute } from "../../sdk/clouds/gce/compute.js";
import { Container } from "../../sdk/clouds/gke/container.js";
import { NodePools } from "../../sdk/clouds/gke/node-pools.js";
import { assertUsable, isOwnedBy, type NodePool, nodePoolOf } from "../../sdk/clouds/gke/node-pool.js";
import { emulateGke } from "../../sdk/sandbox/gke/routes.js";
import { ApiError } from "../../sdk/sandbox/google/errors.js";
import { MachineStore } from "../../sdk/sandbox/google/machine-store.js";
import { Operations } from "../../sdk/sandbox/google/operations.js";
import { OWNER, requestFor } from "../support/machines.js";
import { eventually } from "../support/waiting.js";
import { type Reply, scriptedGoogle } from "./mock-google.js";

const folder = process.env.GOOGLE_RECORDINGS ?? assert.fail("Set GOOGLE_RECORDINGS to a folder");

const exchanges = readdirSync(folder)
  .filter((name) => /^gke-nodepool-.*\.real\.log$/.test(name))
  .flatMap((name) => readFileSync(join(folder, name), "utf8").split("\n---\n"))
  .flatMap((text) => {
    const [, request, status, body] = /^\s*(\w+ [^?\s]+).*?\n(\d{3}) .*?\n\n(\{.*)/s.exec(text) ?? [];
    return request && body
      ? { request, status: Number(status), body: JSON.parse(body) as Record<string, unknown> }
      : [];
  });

function recorded(request: RegExp, status = 200) {
  const found = exchanges.filter((it) => request.test(it.request) && it.status === status).map(({ body }) => body);
  assert.ok(found.length, `Nothing was recorded for ${request}`);
  return found;
}

const REAL = {
  cluster: recorded(/^GET .*\/clusters\/[^/]+$/),
  pool: recorded(/^GET .*\/nodePools\//),
  missing: recorded(/^GET .*\/nodePools\//, 404),
  begun: recorded(/^(POST .*\/nodePools$|DELETE .*\/nodePools\/)/),
  done: recorded(/^GET .*container.*\/operations\//),
  group: recorded(/^GET .*\/instanceGroupManagers\//),
};

async function replaying(...replies: Reply[]) {
  const { cloud, requests } = await scriptedGoogle(...replies);
  const container = new Container({ ...cloud, kind: "gke", location: "us-central1-a", cluster: "c" }, async () => {});
  return { container, compute: new Compute(cloud), paths: () => requests.map(({ url }) => url.pathname) };
}

/** Every field, as its path and type. The keys of label maps are the caller's, and so are left out. */
function fieldsOf(value: unknown, path = ""): string[] {
  if (Array.isArray(value)) return value.flatMap((it) => fieldsOf(it, `${path}[]`));
  if (typeof value !== "object" || !value || /labels$/i.test(path)) return [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, it]) => (it === undefined ? [] : fieldsOf(it, `${path}.${key}`)));
}

describe("the GKE driver, given Google's recorded replies", () => {
  it("reads a missing node pool as none", async () => {
    for (const body of REAL.missing)
      assert.equal(await (await replaying([404, body])).container.nodePool("x"), undefined);
  });

  it("follows an operation by its name, and not by its link", async () => {
    for (const begun of REAL.begun) {
      const { container, paths } = await replaying(begun, begun, ...REAL.done);
      await container.createNodePool({});
      assert.equal(paths().length, 3);
      assert.match(paths()[2] ?? "", /^\/v1\/projects\/mock-project\/locations\/us-central1-a\/operations\/[^/]+$/);
    }
  });

  it("finds each node pool's groups, and the start of their instances' names", async () => {
    for (const pool of REAL.pool as NodePool[]) {
      const real = REAL.group.find(({ selfLink }) => selfLink === pool.instanceGroupUrls?.[0]) ?? assert.fail();
      const { compute, container, paths } = await replaying(real);
      const [group] = new NodePools(container, compute, OWNER).groupsOf(pool);
      assert.equal(`${await group?.baseInstanceName()}-grp`, real.name);
      assert.ok(String(real.zone).endsWith(`/${group?.zone}`));
      assert.ok(paths()[0]?.endsWith(`/zones/${group?.zone}/instanceGroupManagers/${real.name}`));
    }
  });

  it("claims none of these node pools, and would use only those that GKE does not scale", () => {
    for (const pool of REAL.pool as NodePool[]) {
      assert.equal(isOwnedBy(OWNER, pool), false);
      const use = () => assertUsable(pool, pool.version?.replace(/-gke.*/, "") ?? "");
      if (pool.autoscaling?.enabled) assert.throws(use, /autoscaler is on/);
      else use();
    }
  });
});

describe("the emulation of GKE", () => {
  it("answers only with fields that Google's recorded replies have, of the same types", async () => {
    const delays = { operation: 0 };
    const { routes } = emulateGke(new MachineStore(delays), new Operations(), delays);
    const call = (name: string, params = {}, body = {}) =>
      routes.find((it) => it.name === name)?.handle({ params, body, query: new URLSearchParams() }) as Record<
        string,
        unknown
      >;
    const cluster = call("clusters.get");
    const taints = [{ key: "a", value: "b", effect: "NoSchedule" }] as const;
    const nodePool = nodePoolOf(OWNER, { ...requestFor("web-012345-aaaa"), taints }, cluster);
    const { name } = nodePool;
    let missing: unknown;
    assert.throws(
      () => call("nodePools.get", { name }),
      (error) => error instanceof ApiError && Boolean((missing = error.body)),
    );
    const begun = { ...call("nodePools.create", {}, { nodePool }) };
    await eventually(() => call("operations.get", begun).status === "DONE");
    const pool = call("nodePools.get", { name });
    const [, zone, groupName] = /zones\/(.*)\/instanceGroupManagers\/(.*)/.exec(String(pool.instanceGroupUrls)) ?? [];
    const group = call("instanceGroupManagers.get", { zone, name: groupName });
    const emulated = { cluster, pool, missing, begun, done: call("operations.get", begun), group };

    const unrecorded = Object.entries(emulated).flatMap(([kind, reply]) => {
      const real = new Set(REAL[kind as keyof typeof REAL].flatMap((it) => fieldsOf(it, kind)));
      return fieldsOf(reply, kind).filter((field) => !real.has(field));
    });
    // The driver sets these, and no recorded pool did. The client library's types have them.
    assert.deepEqual(unrecorded.sort(), [
      "pool.config.labels: object",
      "pool.maintenancePolicy.exclusionUntilEndOfSupport.enabled: boolean",
    ]);
  });
});
