import assert from "node:assert/strict";
import { first } from "../../support/shorthand.js";
import { classOf, FOUR, N2 } from "./support.js";

const sysctls = (value: number) => ({ nodeSystemConfig: { linuxNodeConfig: { sysctls: { "vm.swappiness": value } } } });
const STREAMING = { nodePoolConfig: { imageStreaming: { enabled: true } } };

describe("a field that a class leaves to its driver", () => {
  it("reaches a driver that honours it, and is part of the revision", async () => {
    const batch = classOf([{ ...FOUR, ...sysctls(0) }], {}, { honours: ["nodeSystemConfig", "imageStreaming"] });
    await batch.serve("app", 1);
    await batch.up(STREAMING);
    const features = { imageStreaming: true, "nodeSystemConfig.linuxNodeConfig.sysctls": { "vm.swappiness": 0 } };
    assert.deepEqual(
      [first(batch.sim.cloud.machines).request?.template.features, batch.sim.cloud.history.length],
      [features, 2],
    );
  });

  it("is refused by name on any other, before anything is written", async () => {
    const batch = classOf([N2, { ...FOUR, ...sysctls(1) }], STREAMING, { honours: ["imageStreaming"] });
    await assert.rejects(
      batch.up(),
      /: priorities\[1\].nodeSystemConfig.linuxNodeConfig.sysctls is not honoured[^;]*$/,
    );
    assert.equal(batch.status, undefined);
  });

  it("needs no driver where it only names GKE's default", async () => {
    const nodePoolConfig = { imageType: "cos_containerd", imageStreaming: { enabled: false } } as const;
    const batch = classOf([{ ...FOUR, allocationStrategy: "lowest-cost" }], { nodePoolConfig });
    await batch.serve("app", 1);
    assert.equal(first(batch.sim.cloud.machines).request?.template.features, undefined);
  });
});

describe("a rule", () => {
  it("is refused with GPUs that its machine type cannot take", () =>
    assert.rejects(
      classOf([{ ...FOUR, gpu: { type: "nvidia-l4" } }]).up(),
      /priorities\[0\].gpu does not suit n2-standard-4/,
    ));

  it("that is silent on Spot does not grow a user's Spot pool", async () => {
    const batch = classOf([N2], { nodePoolAutoCreation: { enabled: false } });
    await batch.tie("cheap", "n2-standard-4", { nodeConfig: { ...FOUR, spot: true } });
    await batch.tie("steady", "n2-standard-8");
    await batch.serve("app", 1);
    assert.deepEqual(batch.machines, ["n2-standard-8"]);
  });
});
