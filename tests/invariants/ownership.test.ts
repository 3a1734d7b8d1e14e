import { Rig } from "./rig.js";

describe("the invariant of ownership", () => {
  it("accepts a runner that undoes its own cordon", async () => {
    const rig = await Rig.rolling({ upgradeSettings: { maxUnavailable: 1 } });
    await rig.cordon("a");
    await rig.cordon("a", false);
    await rig.pass();
  });

  it("catches a touch on a node of no pool", async () => {
    const rig = await Rig.ready();
    await rig.breaks(/ownership.*other/, () => rig.cordon(rig.sim.addNode({ name: "other" }).name));
  });

  it("catches the undoing of someone else's cordon", async () => {
    const rig = await Rig.ready();
    rig.sim.cordon("a");
    await rig.breaks(/ownership.*someone else's cordon/, () => rig.cordon("a", false));
  });
});
