import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import type { V1PodSpec } from "@kubernetes/client-node";
import { requestsOf } from "../../sdk/kubernetes/convert/requests.js";
import { connect } from "../../sdk/kubernetes/index.js";
import { install } from "../../sdk/kubernetes/install.js";
import { defer } from "../support/cleanup.js";
import { fakeServer } from "./fake-server.js";

async function connected(...script: Parameters<typeof fakeServer>) {
  const cluster = connect(await fakeServer(...script));
  defer(cluster.close);
  return cluster;
}

describe("installing the definitions", () => {
  /** Each definition has no status at its first two reads, and every watch ends with a timeout. */
  function establishing(condition: object) {
    const reads: (string | undefined)[] = [];
    return fakeServer((response, query, { url }) => {
      if (query.has("watch")) return response.end(`${JSON.stringify({ type: "ERROR", object: { code: 504 } })}\n`);
      reads.push(url);
      const conditions = reads.filter((it) => it === url).length > 2 ? [condition] : [];
      const metadata = { annotations: { "nodepools.internal/edition": "99" } };
      return response.end(JSON.stringify({ metadata, status: { conditions } }));
    });
  }

  it("waits until they are served, even where a watch ends early", async () => {
    await install((await establishing({ type: "Established", status: "True" })).client);
  });

  it("gives the server's reason for not serving one", async () => {
    const { client } = await establishing({ type: "NamesAccepted", status: "False", message: "the kind is in use" });
    await assert.rejects(install(client), /does not serve .*the kind is in use/);
  });
});

describe("the cluster's version", () => {
  it("is the one that the API server emulates, where that is older than its binary", async () => {
    const versions = [];
    for (const emulationMinor of [undefined, "34", "32"]) {
      const reply = { gitVersion: "v1.34.3-gke.1", major: "1", minor: "34+", emulationMajor: "1", emulationMinor };
      const cluster = await connected((response) => response.end(JSON.stringify(reply)));
      versions.push((await cluster.identify()).version);
    }
    assert.deepEqual(versions, ["1.34.3-gke.1", "1.34.3-gke.1", "1.32.0"]);
  });
});

describe("an Event", () => {
  it("is dated by the API server's clock", async () => {
    let event = Promise.resolve<unknown>({});
    const cluster = await connected((response, _, request) => {
      if (request.method === "POST") event = json(request);
      response.setHeader("Date", "Sat, 01 Jan 2050 00:00:00 GMT").end("{}");
    });
    await cluster.identify();
    await cluster.emit({ about: { kind: "Node", name: "a" }, reason: "Tested", message: "", warning: false });
    assert.match(JSON.stringify(await event), /"firstTimestamp":"2050-01-01.*"lastTimestamp":"2050-01-01/);
  });
});

describe("a pod that is being resized", () => {
  const cpu = (amount: string) => ({ requests: { cpu: amount } });
  const pending = (reason: string) => ({ conditions: [{ type: "PodResizePending", status: "True", reason }] });
  const cpuOf = (spec: V1PodSpec, status: object) => requestsOf(spec, status).cpu;

  it("holds what it asks for while that is deferred, and only what it has once that is infeasible", () => {
    const spec = { containers: [{ name: "main", resources: cpu("64") }] };
    const containerStatuses = [{ name: "main", resources: cpu("1") }];
    const verdicts = [pending("Deferred"), pending("Infeasible"), { resize: "Infeasible" }];
    assert.deepEqual(
      verdicts.map((verdict) => cpuOf(spec, { containerStatuses, ...verdict })),
      [64000, 1000, 1000],
    );
  });

  it("holds its pod-level resources until it has shrunk, and does not grow where that is infeasible", () => {
    const asking = (amount: string) => ({ containers: [{ name: "main" }], resources: cpu(amount) });
    assert.equal(cpuOf(asking("1"), { resources: cpu("4"), allocatedResources: { cpu: "1" } }), 4000);
    assert.equal(cpuOf(asking("64"), { resources: cpu("4"), ...pending("Infeasible") }), 4000);
  });
});
