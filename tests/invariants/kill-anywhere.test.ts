import assert from "node:assert/strict";
import { DAY } from "../../sdk/spec/duration.js";
import { Rig } from "./rig.js";

describe("the invariant of killed runners", () => {
  it("accepts a soak whose end stays where it was", async () => {
    const rig = await Rig.rolling();
    for (const message of ["one runner", "the next"]) await rig.report("Soaking", { until: 1000, message });
    await rig.pass();
  });

  it("catches a soak that starts over", async () => {
    const rig = await Rig.rolling();
    await rig.report("Soaking", { until: 1000 });
    await rig.breaks(/deadline/, () => rig.report("Soaking", { until: 2000 }));
  });

  it("catches a runner that acts after another has taken its lease", async () => {
    const rig = await Rig.rolling();
    const { leases } = rig.sim.plane;
    await leases.replaceSpec(leases.all.get("pool-web") ?? assert.fail(), {
      holder: "next",
      renewedAt: 0,
      duration: DAY,
    });
    await rig.breaks(/lease/, () => rig.create("c"));
  });

  it("catches a runner that acts after its lease has run out", async () => {
    const rig = await Rig.rolling();
    await rig.pass(DAY);
    await rig.breaks(/lease/, () => rig.create("c"));
  });
});
