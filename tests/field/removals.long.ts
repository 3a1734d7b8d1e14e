import assert from "node:assert/strict";
import type { V1Node } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { assertServing, nodesOf } from "../e2e/checks.js";
import { NEW, ZONES } from "../support/stack.js";
import { watchUntil } from "../support/waiting.js";
import { fieldPool, HOSTNAME, selectorOf, UPGRADE } from "./support.js";

const LARGE = { cpu: "3" };

describe("a removal that would strand pods", () => {
  it("is refused for a shrink, which `force` lets through", async () => {
    const pool = await fieldPool({ nodeCount: 3 });
    await pool.apps.deploy("app", { replicas: 3, requests: LARGE });
    assert.match(await pool.failingUp({ nodeCount: 1 }), /Cannot shrink: default\/app-.* without room/);
    await pool.assertUntouched();
    await pool.up({ drain: { onTimeout: "force" } });
    assert.equal((await pool.machines()).length, 1);
  });

  it("is refused for a deletion, also of pods with no budget", async () => {
    const pool = await fieldPool();
    await pool.apps.deploy("app", { replicas: 2 });
    assert.match(await pool.failure(pool.destroy()), /without anywhere to go.*teardown/);
    await pool.assertUntouched();
  });

  it("is refused for two pools that are deleted together, each of which has room for the other's pods", async () => {
    const pools = [await fieldPool({ name: "left" }), await fieldPool({ name: "right" })];
    await pools[0]?.apps.deploy("app", { replicas: 4, budget: { maxUnavailable: 1 } });
    for (const refusal of await Promise.all(pools.map((pool) => pool.failure(pool.destroy()))))
      assert.match(refusal, /without anywhere to go/);
    for (const pool of pools) await pool.assertUntouched();
  });

  const apart = [{ topologyKey: HOSTNAME, labelSelector: selectorOf("app") }];
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  for (const [what, app, nodeConfig, why] of [
    [
      "is too small for them",
      { requests: LARGE, spec: { affinity } },
      { machineType: "e2-standard-2" },
      /requests do not fit/,
    ],
    [
      "has another architecture",
      { spec: { nodeSelector: { "kubernetes.io/arch": "amd64" } } },
      { machineType: "t2a-standard-4" },
      /selector or affinity does not match/,
    ],
  ] as const) {
    it(`is refused before a machine is bought when the new machine ${what}`, async () => {
      const pool = await fieldPool({ nodeCount: 3, drain: { timeout: "10s" } });
      await pool.apps.deploy("app", { replicas: 3, ...app });
      assert.match(await pool.failingUp({ nodeConfig }), why);
      await pool.assertUntouched();
    });
  }
});

describe("pods that move ahead of their node's drain", () => {
  it("stay in their own zones", async () => {
    const pool = await fieldPool({ nodeLocations: ZONES, nodeCount: 1 }, { boot: "2s" });
    await pool.apps.deploy("app", { replicas: 3, budget: { maxUnavailable: 1 } });
    await pool.up(UPGRADE);
    const zones = new Map(
      (await nodesOf(pool.sandbox)).map(({ metadata }) => [
        metadata?.name,
        metadata?.labels?.["topology.kubernetes.io/zone"],
      ]),
    );
    assert.deepEqual((await pool.readyPods("app")).map(({ spec }) => zones.get(spec?.nodeName)).sort(), ZONES);
  });

  it("leave a single replica until its second one is ready", async () => {
    const pool = await fieldPool(
      { nodeCount: 3, drain: { surgeSingleReplicas: true } },
      { boot: "2s", podStart: "1s" },
    );
    for (const [index, node] of pool.first.entries())
      await pool.on(node, () => pool.apps.deploy(`app${index}`, { replicas: 1, budget: { maxUnavailable: 1 } }));
    const watchers = await Promise.all([0, 1, 2].map((index) => pool.fewestReady(`app${index}`)));
    await pool.up(UPGRADE);
    assert.deepEqual(await Promise.all(watchers.map((fewest) => fewest())), [1, 1, 1]);
  });
});

describe("a NoExecute taint", () => {
  it("is withheld from pods that tolerate it only for a while", async () => {
    const pool = await fieldPool();
    const tolerations = [{ key: "special", operator: "Exists", effect: "NoExecute", tolerationSeconds: 1 }];
    await pool.apps.deploy("app", { replicas: 4, budget: { maxUnavailable: 1 }, spec: { tolerations } });
    const taints = [{ key: "special", value: "yes", effect: "NO_EXECUTE" as const }];
    assert.match(
      await pool.failingUp({ nodeConfig: { machineType: "n2-standard-4", taints } }),
      /would evict default\/app/,
    );
    assert.deepEqual(
      (await nodesOf(pool.sandbox)).flatMap(({ spec }) => spec?.taints ?? []).filter(({ key }) => key === "special"),
      [],
    );
  });
});

describe("`pause` in a drain", () => {
  it("ends the run with the drain as it stands, and the drain goes on after `resume`", async () => {
    const pool = await fieldPool({ nodeCount: 1, drain: { timeout: "8s", onTimeout: "force" } });
    await pool.apps.deploy("broker", { replicas: 2, budget: { maxUnavailable: 0 } });
    const up = pool.failingUp(UPGRADE);
    await watchUntil(pool.client, pathOf("nodes"), {}, (nodes: V1Node[]) =>
      nodes.some(({ spec }) => spec?.unschedulable),
    );
    await pool.command("pause");
    assert.match(await up, /paused at an operator's command/);
    assert.deepEqual(
      (await pool.readyPods("broker")).map(({ spec }) => spec?.nodeName),
      [pool.first[0], pool.first[0]],
    );
    await pool.command("resume");
    await assertServing(pool.sandbox, 1, NEW);
  });
});
