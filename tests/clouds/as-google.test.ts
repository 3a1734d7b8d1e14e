import assert from "node:assert/strict";
import { instanceOf, machineOf } from "../../sdk/clouds/gce/instance.js";
import { podRangeRoom } from "../../sdk/clouds/gce/offer.js";
import { nodePoolOf } from "../../sdk/clouds/gke/node-pool.js";
import { classify } from "../../sdk/clouds/google/errors.js";
import { withDefaults } from "../../sdk/resources/provider/way-in.js";
import type { MachineConfig } from "../../sdk/spec/node-config.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { httpError, type Reply, scriptedGoogle } from "./mock-google.js";

const { template } = requestFor("any");
const instanceFor = (config: Partial<MachineConfig>, base = {}) =>
  instanceOf("project", OWNER, requestFor("web-012345-aaaa", config), base);

describe("a request to Compute Engine", () => {
  it("terminates on maintenance just the machines that cannot migrate", () => {
    const types = ["h4d-standard-192", "z3-highmem-88", "g2-standard-4", "c3-standard-192-metal", "e2-medium"];
    const policies = types.map((machineType) => instanceFor({ machineType, guestAccelerators: [] }).scheduling);
    assert.deepEqual(
      policies.map((it) => it?.onHostMaintenance),
      ["TERMINATE", "TERMINATE", "TERMINATE", "TERMINATE", undefined],
    );
  });

  it("is on demand, although its template is Spot", () => {
    const { scheduling } = instanceFor({}, { scheduling: { provisioningModel: "SPOT", preemptible: true } });
    assert.deepEqual([scheduling?.provisioningModel, scheduling?.preemptible], ["STANDARD", false]);
  });

  it("has a boot disk that its type takes, and leaves that of an unknown family to Google", () => {
    const diskOf = (machineType: string) => instanceFor({ machineType }).disks?.[0]?.initializeParams?.diskType;
    assert.match(diskOf("a3-ultragpu-8g") ?? "", /hyperdisk-balanced$/);
    assert.equal(diskOf("q9-standard-4"), undefined);
  });

  it("has whole URLs for short scopes, and Shielded VM", () => {
    const shieldedInstanceConfig = { enableSecureBoot: true };
    const instance = instanceFor({ serviceAccount: "default", oauthScopes: ["storage-ro"], shieldedInstanceConfig });
    assert.deepEqual(instance.serviceAccounts?.[0]?.scopes, ["https://www.googleapis.com/auth/devstorage.read_only"]);
    assert.deepEqual(instance.shieldedInstanceConfig, shieldedInstanceConfig);
  });
});

describe("the Compute Engine driver", () => {
  it("counts boot disks toward the room that there is", async () => {
    const { machines } = await scriptedGoogle({ quotas: [{ metric: "SSD_TOTAL_GB", limit: 500, usage: 200 }] });
    assert.deepEqual(await machines.headroom(ZONE, template), { count: 3, limit: "quota SSD_TOTAL_GB in us-central1" });
  });

  it("lists through another region's outage, but not through its own", async () => {
    const { machines, requests } = await scriptedGoogle({ unreachables: ["zones/europe-west1-b"] });
    assert.deepEqual(await machines.list([ZONE]), []);
    assert.equal(requests[0]?.url.searchParams.get("returnPartialSuccess"), "true");
    await assert.rejects(machines.list(["europe-west1-c"]), /unreachable/);
    await assert.rejects(machines.list(), /unreachable/);
  });

  const member = {
    ...{ id: "1", name: "old-x1y2", zone: `zones/${ZONE}`, status: "RUNNING", machineType: "n2-standard-8" },
    metadata: { items: [{ key: "created-by", value: `projects/1/zones/${ZONE}/instanceGroupManagers/old` }] },
  };
  const ids = [`gce://mock-project/${ZONE}/old-x1y2`];

  it("adopts from a managed instance group only while nothing else would resize or update it", async () => {
    const scaled = { status: { autoscaler: "autoscalers/old" } };
    const inspected = async (...replies: object[]) =>
      (await scriptedGoogle(member, ...replies)).machines.inspect(ids, template);
    await assert.rejects(inspected(scaled, { autoscalingPolicy: { mode: "ON" } }), /set its mode to OFF/);
    await assert.rejects(inspected({ updatePolicy: { type: "PROACTIVE" } }), /OPPORTUNISTIC/);
    const [found] = await inspected(scaled, { autoscalingPolicy: { mode: "OFF" } });
    assert.deepEqual(found?.differences, ["nodeConfig.machineType"]);
  });

  it("deletes an adopted instance through its group, or directly once that has gone", async () => {
    const ours = { ...member, labels: { "nodepools-owner": OWNER.id } };
    const gone = httpError(404, "notFound");
    async function writesOf(...replies: Reply[]) {
      const { machines, requests } = await scriptedGoogle(ours, ...replies, gone);
      await machines.delete(machineOf("mock-project", ours));
      return requests.flatMap(({ method, url }) => (method === "GET" ? [] : url.pathname.split("/").at(-1)));
    }
    assert.deepEqual(await writesOf({ status: "RUNNING" }, ours), ["deleteInstances"]);
    assert.deepEqual(await writesOf(gone, { status: "DONE" }), ["deleteInstances", "old-x1y2"]);
  });
});

describe("the GKE driver", () => {
  it("takes a type that one zone lacks for that zone's fault", () => {
    const { failure } = classify({ status: 400, codes: [], message: `Invalid machine type c4-standard-4 in ${ZONE}` });
    assert.deepEqual([failure.kind, failure.scope], ["invalid", "zone"]);
  });

  it("counts the nodes that the cluster's pod range has room for", () => {
    const ipAllocationPolicy = { clusterIpv4CidrBlock: "10.4.0.0/20", defaultPodIpv4RangeUtilization: 0.75 };
    assert.equal(podRangeRoom({ ipAllocationPolicy }, template)?.count, 4);
  });

  it("makes a new pool's nodes as private as the cluster's, and keeps an existing pool's private", async () => {
    const cloud = { kind: "gke", project: "p", location: "us-central1", cluster: "c" } as const;
    const input: PoolInput = {
      name: "web",
      cloud,
      nodeLocations: [ZONE],
      nodeCount: 1,
      version: "1.34.1",
      nodeConfig: { machineType: "e2-medium" },
    };
    const following = { ...input, networkConfig: { enablePrivateNodes: "cluster" as const } };
    const sent = async (before: PoolInput) => {
      const { networkConfig } = await withDefaults(input, before);
      const request = { ...requestFor("any"), template: { ...template, networkConfig } };
      return nodePoolOf(OWNER, request, {}).networkConfig?.enablePrivateNodes;
    };
    assert.deepEqual([await sent(following), await sent(input)], [undefined, true]);
  });
});
