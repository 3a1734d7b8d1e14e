import assert from "node:assert/strict";
import { poolSchema } from "../../sdk/spec/pool.js";
import { revisionOf } from "../../sdk/spec/revision.js";
import { templateOf } from "../../sdk/spec/stored.js";
import { VALID, withConfig } from "./inputs.js";

const revision = (changes: object = {}) => revisionOf(templateOf(poolSchema.parse({ ...VALID, ...changes })));

describe("a revision", () => {
  it("is the same in every release, as another would replace every machine", () => {
    assert.equal(revision(), "r1-5eec5d78c234");
    assert.equal(
      revision(withConfig({ spot: true, tags: ["b", "a"], metadata: { k: "v" }, maxRunDuration: "1d" })),
      "r1-b128db297b06",
    );
  });

  it("ignores all that needs no new machine, and all that says nothing", () => {
    for (const changes of [
      { name: "other", nodeCount: 9, nodeLocations: ["us-central1-b"], version: "v1.34.1" },
      { cloud: { ...VALID.cloud, accessToken: "rotated" }, kubeconfig: "rotated" },
      { upgradeSettings: { maxSurge: 5 }, drain: { timeout: "5m" }, fallback: [{ spot: true }] },
      withConfig({ labels: { a: "b" }, taints: [{ key: "a", effect: "NO_SCHEDULE" }] }),
      withConfig({ spot: false, tags: [], metadata: {}, localSsdCount: 0 }),
      { networkConfig: { enablePrivateNodes: true } },
    ]) {
      assert.equal(revision(changes), revision(), JSON.stringify(changes));
    }
  });

  it("ignores order and the unit of a duration", () => {
    assert.equal(
      revision(withConfig({ tags: ["a", "b"], metadata: { a: "1", b: "2" }, maxRunDuration: "24h" })),
      revision(withConfig({ maxRunDuration: "1d", metadata: { b: "2", a: "1" }, tags: ["b", "a"] })),
    );
  });

  it("differs for every change to the machine", () => {
    const configs = [
      { machineType: "n2-standard-8" },
      { image: "other" },
      { spot: true },
      { diskSizeGb: 200 },
      { startupScript: "true" },
      { metadata: { a: "" } },
      { tags: ["a"] },
    ];
    const changes = [
      {},
      { version: "1.34.2" },
      { maxPodsPerNode: 64 },
      { networkConfig: { enablePrivateNodes: false } },
      ...configs.map(withConfig),
    ];
    assert.equal(new Set(changes.map(revision)).size, changes.length);
  });
});
