import assert from "node:assert/strict";
import { runtime } from "@pulumi/pulumi";
import { nodePoolPolicies, policies, type PolicyOptions } from "../../policies/index.js";
import { Label } from "../../sdk/spec/names.js";
import { CASES } from "./cases.js";
import { cluster, gkeClass, gkePool, ourPool, violations } from "./support.js";

/** Every copy of the value that has one part unknown. */
function withOneUnknown(value: unknown): unknown[] {
  if (typeof value !== "object" || !value) return [];
  return Object.entries(value).flatMap(([key, part]) =>
    [runtime.unknownValue, ...withOneUnknown(part)].map((it) => Object.assign(structuredClone(value), { [key]: it })),
  );
}

for (const { name } of policies) {
  describe(`the policy ${name}`, () => {
    const cases = CASES[name].flatMap(({ on, passes, fails, ...rest }) =>
      on.map((make) => ({ ...rest, good: [make(passes)].flat(), bad: [make(fails)].flat() })),
    );

    it("passes what keeps to it", () => {
      for (const { good, config } of cases) assert.deepEqual(violations(name, good, config), []);
    });

    it("says what is wrong with what breaks it", () => {
      for (const { bad, config, says } of cases) assert.match(violations(name, bad, config).join("\n"), says);
    });

    it("raises no false alarm, whichever value is unknown", () => {
      for (const { good, config } of cases) {
        good.forEach(({ type, props }, index) => {
          for (const partial of withOneUnknown(props)) {
            const resources = good.with(index, { type, props: partial as object });
            assert.deepEqual(violations(name, resources, config), [], JSON.stringify(partial));
          }
        });
      }
    });
  });
}

describe("the policy pack", () => {
  it("finds a violation beside an unknown value", () => {
    const pool = gkePool({
      cluster: runtime.unknownValue,
      nodeConfig: runtime.unknownValue,
      upgradeSettings: { maxSurge: 0 },
    });
    assert.equal(violations("surge-settings", [pool]).length, 1);
  });

  it("checks a cluster's default pool, and the defaults of the pools that GKE creates", () => {
    const regional = { location: "us-central1", initialNodeCount: 2 };
    assert.match(violations("pool-size", [cluster(regional)], { maxNodes: 5 }).join(), /6 nodes/);
    assert.deepEqual(
      violations("pool-size", [cluster({ ...regional, removeDefaultNodePool: true })], { maxNodes: 5 }),
      [],
    );
    const clusterAutoscaling = { autoProvisioningDefaults: { upgradeSettings: { maxSurge: 0 } } };
    assert.match(
      violations("surge-settings", [cluster({ clusterAutoscaling })]).join(),
      /^clusterAutoscaling\..*maxSurge/,
    );
  });

  it("quotes no text that could be a secret", () => {
    const secret = "hunter2";
    const nodeConfig = {
      machineType: "n1-standard-4",
      labels: { [Label.computeClass]: secret },
      guestAccelerators: [{ type: secret, count: 1 }],
      reservationAffinity: { consumeReservationType: "NO_RESERVATION", key: secret, values: [secret] },
    };
    const resources = [
      ourPool({ kubeconfig: secret, nodeConfig }),
      gkeClass({ priorities: [{ storage: { bootDiskKMSKey: secret } }] }),
    ];
    const all = policies.flatMap(({ name }) => violations(name, resources, { types: [] }));
    assert.ok(all.length >= 4);
    assert.doesNotMatch(all.join(), /hunter2/);
  });

  it("refuses a misspelt policy, and a malformed setting", () => {
    assert.throws(() => nodePoolPolicies({ poolsize: "mandatory" } as PolicyOptions), /No policy is called poolsize/);
    assert.throws(() => violations("minimum-soak", [ourPool({})], { duration: "soon" }), /duration must be such as/);
  });
});
