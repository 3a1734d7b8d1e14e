import { SECOND } from "../../sdk/spec/duration.js";
import { Rig } from "./rig.js";

describe("the invariant of the budget", () => {
  it("accepts a node that is replaced once its successor has proved itself", async () => {
    const rig = await Rig.rolling();
    await rig.add("c");
    await rig.cordon("a");
    await rig.remove("a");
    await rig.add("d");
  });

  it("catches a machine over the surge", async () => {
    const rig = await Rig.rolling();
    await rig.create("c");
    await rig.breaks(/ceiling.*d makes 4/, () => rig.create("d"));
  });

  it("catches a machine that the autoscaler did not ask for", async () => {
    const rig = await Rig.ready({ nodeCount: undefined, autoscaling: { minNodeCount: 2, maxNodeCount: 100 } });
    await rig.ask({ demand: { id: 1, add: { "us-central1-a": 1 } } });
    for (const name of ["c", "d"]) await rig.create(name);
    await rig.breaks(/ceiling.*e makes 5/, () => rig.create("e"));
  });

  it("catches a cordon too many", async () => {
    const rig = await Rig.rolling({ upgradeSettings: { maxUnavailable: 1 } });
    await rig.cordon("a");
    await rig.breaks(/floor.*taking b/, () => rig.cordon("b"));
  });

  it("does not count a node that has only just joined", async () => {
    const rig = await Rig.rolling();
    await rig.create("c");
    await rig.pass(60 * SECOND);
    await rig.breaks(/floor.*taking a/, () => rig.cordon("a"));
  });

  it("counts a node that someone else has cordoned", async () => {
    const rig = await Rig.rolling();
    rig.sim.cordon("b");
    await rig.add("c");
    await rig.cordon("a");
    await rig.pass();
  });

  it("lets a recycle delete first, but not an upgrade of the same pool", async () => {
    const rig = await Rig.rolling({ recycleDeletesFirst: true });
    await rig.breaks(/floor/, () => rig.cordon("a"));
  });

  it('lets "auto" go under the size only where the pods have room', async () => {
    const rig = await Rig.rolling({ upgradeSettings: { maxUnavailable: "auto" } });
    await rig.run({ name: "api", replicas: 2, placement: { requests: { cpu: 3000 } } });
    await rig.breaks(/floor/, () => rig.cordon("a"));
  });

  it("catches blue going while green is short", async () => {
    const rig = await Rig.rolling({ upgradeSettings: { strategy: "BLUE_GREEN" } });
    for (const name of ["c", "d"]) await rig.add(name);
    for (const name of ["a", "b"]) await rig.cordon(name);
    rig.sim.partition(["d"]);
    await rig.pass();
    await rig.report("DeletingBlue");
    await rig.breaks(/floor.*taking a/, () => rig.remove("a"));
  });

  it("keeps silent about a rule that the test waives", async () => {
    const rig = await Rig.rolling();
    rig.judge.waive("floor");
    await rig.cordon("a");
    await rig.pass();
  });
});
