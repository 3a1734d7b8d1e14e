import assert from "node:assert/strict";
import { testSandbox } from "../support/sandbox.js";
import { code, pool, poolStack, secret } from "../support/stack.js";
import { assertRefused } from "./checks.js";

describe("`pulumi preview`", () => {
  it("names every fault of the input at once, checks version skew, and lets unknown values pass", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    stack.declare(
      pool("web", {
        nodeCount: -1,
        cloud: secret("hunter2"),
        nodeConfig: { machineType: "n2-standard-4", diskSize: 10, bootDiskKmsKey: secret("hunter2") },
        upgradeSettings: { maxSurge: 0 },
      }),
    );
    const output = await assertRefused(
      stack.start("preview"),
      /nodeCount must be at least 0 \(given: -1\)/,
      /cloud must be an object/,
      /nodeConfig.diskSize is not a known field/,
      /nodeConfig.bootDiskKmsKey must be projects/,
      /upgradeSettings.maxSurge cannot be 0 while maxUnavailable is 0/,
    );
    assert.doesNotMatch(output, /hunter2/);

    stack.declare(pool("web", { version: "1.99.0" }));
    await assertRefused(stack.start("preview"), /version must be 1\.\d+ to .* upgrade the control plane first/);

    const later = code("first.phase");
    stack.declare(
      pool("first", { nodeConfig: { machineType: "n2-standard-4", labels: { team: secret("hunter2") } } }),
      pool("arm", { nodeConfig: { machineType: later }, fallback: [{ machineFamily: "t2a" }] }),
      pool("whole", { kubeconfig: later, cloud: later, version: later, nodeCount: later, nodeConfig: later }),
      pool("parts", {
        nodeLocations: [later, "us-central1-a", later],
        nodeConfig: { machineType: later, labels: { team: later } },
        upgradeSettings: { maxSurge: 0, maxUnavailable: later },
      }),
    );
    assert.match((await stack.preview()).output, /nodeConfig.labels holds a secret[^]*9 to create/);
    assert.deepEqual(await sandbox.machines(), []);
  });
});
