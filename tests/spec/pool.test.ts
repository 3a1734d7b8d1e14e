import assert from "node:assert/strict";
import { HOUR } from "../../sdk/spec/duration.js";
import { parse, problemsOf } from "../../sdk/spec/parse.js";
import { poolSchema } from "../../sdk/spec/pool.js";
import { VALID, withConfig } from "./inputs.js";

const problems = (changes: object) => problemsOf(poolSchema, { ...VALID, ...changes });
const fields = (changes: object) =>
  problems(changes)
    .map(({ field }) => field)
    .sort();

describe("a pool's inputs", () => {
  it("default to one surge node, and to a pause after an hour's drain", () => {
    const { upgradeSettings, drain } = parse(poolSchema, VALID, "Pool web");
    assert.deepEqual(
      [upgradeSettings.maxSurge, upgradeSettings.maxUnavailable, drain.timeout, drain.onTimeout],
      [1, 0, HOUR, "pause"],
    );
  });

  it("are refused with the field, what is allowed and the value given", () => {
    assert.throws(() => parse(poolSchema, { ...VALID, nodeCount: -1, drain: { onTimeout: "wait" } }, "Pool web"), {
      message: [
        "Pool web is not valid:",
        "  nodeCount must be at least 0 (given: -1)",
        '  drain.onTimeout must be one of "pause", "skip", "force" (given: "wait")',
      ].join("\n"),
    });
  });

  it("give all their faults at once, those between fields included", () => {
    const changes = {
      version: 1.34,
      nodecount: 1,
      autoscaling: { minNodeCount: 5, maxNodeCount: 2 },
      drain: { timeout: "soon" },
      upgradeSettings: { maxSurge: 0, waitForSpot: "no" },
      fallback: [{ machineFamily: "t2a" }, { machineType: "n2-standard-4", minCores: 4, spot: 1 }],
    };
    assert.deepEqual(fields(changes), [
      "autoscaling.minNodeCount",
      "drain.timeout",
      "fallback[0]",
      "fallback[1].minCores",
      "fallback[1].spot",
      "nodeCount",
      "nodecount",
      "upgradeSettings.maxSurge",
      "upgradeSettings.waitForSpot",
      "version",
    ]);
  });

  it("blame only the field itself when it is of the wrong kind", () => {
    for (const field of [
      "nodeConfig",
      "nodeLocations",
      "upgradeSettings",
      "fallback",
      "cloud",
      "nodeCount",
      "health",
    ]) {
      for (const value of [null, "text", true])
        assert.deepEqual(fields({ [field]: value }), [field], `${field}: ${value}`);
    }
  });

  for (const [what, changes, field] of [
    ["neither a count nor autoscaling", { nodeCount: undefined }, "nodeCount"],
    ["zones of two regions", { nodeLocations: ["us-central1-a", "europe-west4-a"] }, "nodeLocations"],
    ["a version that is not exact", { version: "1.34" }, "version"],
    [
      "more than 100 nodes at once",
      { upgradeSettings: { maxSurge: 60, maxUnavailable: 60 } },
      "upgradeSettings.maxSurge",
    ],
    [
      "a label of ours",
      withConfig({ labels: { "nodepools.internal/pool": "x" } }),
      "nodeConfig.labels.nodepools.internal/pool",
    ],
    ["an empty rule", { fallback: [{}] }, "fallback[0]"],
    [
      "an endpoint with default credentials",
      { cloud: { ...VALID.cloud, endpoint: "http://127.0.0.1" } },
      "cloud.accessToken",
    ],
  ] as const) {
    it(`refuse ${what}`, () => assert.deepEqual(fields(changes), [field]));
  }

  it("never quote a value that may be secret", () => {
    const found = problems({
      kubeconfig: ["hunter2"],
      cloud: { kind: "gce", project: "hunter2!", endpoint: "hunter2", accessToken: 271828 },
      health: { http: { url: "hunter2", headers: { Authorization: "hunter2\n", "X-Duration": "hunter2\n" } } },
      ...withConfig({ startupScript: { text: "hunter2" }, metadata: { pin: 271828 }, labels: { effect: "hunter2!" } }),
    });
    assert.equal(found.length, 10);
    assert.doesNotMatch(JSON.stringify(found), /hunter2|271828/);
  });
});
