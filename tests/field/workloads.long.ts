import assert from "node:assert/strict";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { V1Pod } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { assertServing } from "../e2e/checks.js";
import { defer } from "../support/cleanup.js";
import { NEW, OLD } from "../support/stack.js";
import { isReady, podTemplate } from "../support/workloads.js";
import {
  BLUE_GREEN,
  BROKEN,
  type FieldPool,
  fieldPool,
  HOSTNAME,
  ownedBy,
  sandboxAnnotation,
  selectorOf,
  UPGRADE,
} from "./support.js";

const PODS = pathOf("pods", { namespace: "default" });

async function tightenPodSecurity({ client }: FieldPool) {
  const enforce = (level: string | null) =>
    client.patch(pathOf("namespaces", { name: "default" }), {
      metadata: { labels: { "pod-security.kubernetes.io/enforce": level } },
    });
  await enforce("restricted");
  defer(() => enforce(null));
}

const spread = (more = {}) => ({
  topologySpreadConstraints: [
    {
      maxSkew: 1,
      topologyKey: HOSTNAME,
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector: selectorOf("app"),
      ...more,
    },
  ],
});

describe("a workload with no budget", () => {
  it("loses one pod of a StatefulSet at a time, though both are on one node", async () => {
    const pool = await fieldPool({}, { podStart: "1s" });
    await pool.on(pool.first[0], () => pool.statefulSet("db", 2));
    const fewest = await pool.fewestReady("db");
    await pool.up(UPGRADE);
    assert.equal(await fewest(), 1);
  });

  it("keeps two of three slow members, and has all three when the update ends", async () => {
    const pool = await fieldPool({ nodeCount: 3 });
    await pool.statefulSet("db", 3);
    await pool.sandbox.timings({ podStart: "6s" });
    const fewest = await pool.fewestReady("db");
    await pool.up(UPGRADE);
    assert.deepEqual([(await pool.readyPods("db")).length, await fewest()], [3, 2]);
  });

  it("is measured against the start where an operator owns its pods", async () => {
    const pool = await fieldPool({}, { podStart: "1s" });
    const { metadata, spec } = podTemplate("cache");
    await pool.on(pool.first[0], async () => {
      await pool.operate<V1Pod>(PODS, async (pods) => {
        for (const name of ["cache-a", "cache-b", "cache-c"].filter(
          (it) => !pods.some((pod) => pod.metadata?.name === it),
        ))
          await pool.client.post(PODS, {
            metadata: { ...metadata, name, ownerReferences: ownedBy("Cache", "cache") },
            spec,
          });
      });
      await pool.apps.ready("cache", 3);
    });
    const fewest = await pool.fewestReady("cache");
    await pool.up(UPGRADE);
    assert.deepEqual([(await pool.readyPods("cache")).length, await fewest()], [3, 2]);
  });

  it("fails over to a standby that is not ready by design", async () => {
    const pool = await fieldPool();
    const ready = sandboxAnnotation("ready");
    const apart = [{ topologyKey: HOSTNAME, labelSelector: selectorOf("ctl") }];
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
    await pool.apps.deploy("ctl", { replicas: 2, wait: false, annotations: { [ready]: "false" }, spec: { affinity } });
    await pool.operate<V1Pod>(PODS, async () => {
      const pods = await pool.apps.pods("ctl");
      if (pods.some(({ metadata }) => metadata?.annotations?.[ready] === "true")) return;
      const next = pods.find(({ metadata, status }) => status?.phase === "Running" && !metadata?.deletionTimestamp);
      if (next)
        await pool.client.patch(`${PODS}/${next.metadata?.name}`, { metadata: { annotations: { [ready]: "true" } } });
    });
    await pool.apps.untilPods(
      "ctl",
      (pods) => pods.some(isReady) && pods.filter((it) => it.status?.phase === "Running").length === 2,
    );
    await pool.up(UPGRADE);
    await assertServing(pool.sandbox, 2, NEW);
    assert.equal((await pool.readyPods("ctl")).length, 1);
  });
});

describe("a workload whose new pods are refused", () => {
  for (const kind of ["Deployment", "StatefulSet"]) {
    it(`loses one pod of a ${kind} however often the update is run, and the refusal is quoted`, async () => {
      const pool = await fieldPool({ nodeCount: 3, health: { failAfter: "2s" } });
      await (kind === "Deployment" ? pool.apps.deploy("app", { replicas: 3 }) : pool.statefulSet("app", 3));
      await tightenPodSecurity(pool);
      assert.match(await pool.failingUp(UPGRADE), /gate failed.*violates PodSecurity/);
      assert.match(await pool.failingUp(), /Cannot drain/);
      assert.deepEqual([(await pool.readyPods("app")).length, await pool.machines()], [2, pool.first]);
    });
  }
});

describe("the canary", () => {
  it("catches an app that is not on the first node, and keeps that app's node", async () => {
    const pool = await fieldPool({ health: { readyTimeout: "5s" } });
    const gated = { readinessGates: [{ conditionType: "example.invalid/works" }] };
    await pool.operate<V1Pod>(PODS, async (pods) => {
      const waiting = pods.filter((pod) => pod.spec?.readinessGates && pool.first.includes(pod.spec.nodeName ?? ""));
      for (const { metadata } of waiting.filter(
        (pod) => !pod.status?.conditions?.some((it) => it.type.endsWith("works")),
      )) {
        await pool.client.request("PATCH", `${PODS}/${metadata?.name}/status`, {
          contentType: "application/strategic-merge-patch+json",
          body: { status: { conditions: [{ type: "example.invalid/works", status: "True" }] } },
        });
      }
    });
    const [first, second] = pool.first;
    await pool.client.patch(pathOf("nodes", { name: first }), {
      metadata: { annotations: { "k8s.avisi.cloud/node-delete-requested": "true" } },
    });
    await pool.on(first, () => pool.apps.deploy("good", { replicas: 1 }));
    await pool.on(second, () => pool.apps.deploy("fussy", { replicas: 1, spec: gated }));
    assert.match(await pool.failingUp(UPGRADE), /gate failed: pod default\/fussy-\S+ is not ready/);
    await assertServing(pool.sandbox, 2, OLD);
    assert.ok((await pool.machines()).includes(second ?? ""));
  });

  it("deletes no old machine for a bad revision, although the first nodes are empty", async () => {
    const pool = await fieldPool({ nodeCount: 3, health: { readyTimeout: "4s" } });
    for (const name of pool.first.slice(0, 2)) {
      await pool.client.patch(pathOf("nodes", { name }), {
        metadata: { annotations: { "k8s.avisi.cloud/node-delete-requested": "true" } },
      });
    }
    await pool.on(pool.first[2], () => pool.apps.deploy("app", { replicas: 2 }));
    assert.match(await pool.failingUp(BROKEN), /gate failed/);
    assert.deepEqual(await pool.machines(), pool.first);
  });
});

describe("a hard spread over hosts", () => {
  for (const [how, input, budget] of [
    ["blue-green", BLUE_GREEN, undefined],
    ["a surge under a budget", {}, { maxUnavailable: 1 }],
  ] as const) {
    it(`stops ${how} before a machine is bought, and names the remedy`, async () => {
      const pool = await fieldPool({ ...input, drain: { timeout: "10s" } });
      await pool.apps.deploy("app", { replicas: 8, budget, spec: spread() });
      assert.match(await pool.failingUp(UPGRADE), /nodeTaintsPolicy: Honor/);
      await pool.assertUntouched();
    });
  }

  for (const [what, replicas, more] of [
    ["that honours taints", 8, { nodeTaintsPolicy: "Honor" }],
    ["with one pod for each node", 2, {}],
  ] as const) {
    it(`${what} does not stop a surge`, async () => {
      const pool = await fieldPool();
      await pool.apps.deploy("app", { replicas, budget: { maxUnavailable: 1 }, spec: spread(more) });
      await pool.up(UPGRADE);
      assert.equal((await pool.readyPods("app")).length, replicas);
    });
  }
});

describe("a rollout on the sandbox", () => {
  it("rolls blue-green back although an operator has cordoned a blue node", async () => {
    const upgradeSettings = { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "1h" } } as const;
    const pool = await fieldPool({ nodeCount: 4, upgradeSettings, detach: true, health: { joinTimeout: "20s" } });
    await pool.apps.deploy("app", { replicas: 4 });
    await pool.cordon(pool.first[0] ?? "");
    await pool.up(UPGRADE);
    assert.equal((await pool.command("rollback"))?.phase, "RolledBack");
    assert.deepEqual(await pool.machines(), pool.first);
  });

  it("does not start while the health check fails, unless it is told to", async () => {
    const server = createServer((_, response) => response.writeHead(503).end()).listen(0, "127.0.0.1");
    await new Promise((resolve) => server.once("listening", resolve));
    defer(() => server.close().closeAllConnections());
    const http = { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
    const pool = await fieldPool({ health: { http, failAfter: "1s" } });
    assert.match(await pool.failingUp(UPGRADE), /http check fails before anything has changed \(it answers 503\)/);
    await pool.assertUntouched();
    await pool.up({ health: { startWhenFailing: true } });
    await assertServing(pool.sandbox, 2, NEW);
  });
});
