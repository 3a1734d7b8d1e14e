import type { WorkloadSpec } from "../../sdk/simulator/index.js";
import { Rig } from "./rig.js";

/** One of the workload's two pods has been evicted, and its successor is not ready yet. */
async function moving(spec: Partial<WorkloadSpec> = {}) {
  const rig = await Rig.rolling();
  await rig.run({ name: "api", replicas: 2, ...spec });
  await rig.evict("api");
  return rig;
}

describe("the invariant of harm", () => {
  it("accepts a rollout that ends once the moved pods are ready", async () => {
    const rig = await moving();
    await rig.pass();
    await rig.report("Ready");
    await rig.pass();
  });

  it("accepts a workload whose owner now wants fewer pods", async () => {
    const rig = await moving();
    rig.sim.scale("api", 1);
    await rig.report("Ready");
    await rig.pass();
  });

  it("does not count a standby, which was never ready", async () => {
    const rig = await moving({ leaderOnly: true });
    await rig.pass();
    await rig.report("Ready");
    await rig.pass();
  });

  for (const phase of ["Ready", "DeletingBlue"]) {
    it(`catches phase ${phase} while a moved workload is short of a pod`, async () => {
      const rig = await moving();
      await rig.breaks(/harm.*api has 1 ready pods, of 2/, () => rig.report(phase));
    });
  }
});
