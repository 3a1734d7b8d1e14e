import { Rig } from "./rig.js";

const LENIENT = { upgradeSettings: { maxUnavailable: 4 } };

describe("the invariant of blindness", () => {
  it("accepts the removal of one unreachable node", async () => {
    const rig = await Rig.rolling(LENIENT);
    rig.sim.partition(["a"]);
    await rig.pass();
    await rig.remove("a");
    await rig.cluster.deleteNode(rig.node("a"));
    await rig.pass();
  });

  it("catches a removal while the watches are disconnected", async () => {
    const rig = await Rig.rolling(LENIENT);
    rig.sim.blind({ unreachable: false });
    await rig.pass();
    await rig.breaks(/blindness.*disconnected/, () => rig.remove("a"));
  });

  it("catches the deletion of a Node whose machine runs", async () => {
    const rig = await Rig.rolling(LENIENT);
    await rig.breaks(/blindness.*machine runs/, () => rig.cluster.deleteNode(rig.node("a")));
  });

  it("catches a removal while most of the zone is unreachable", async () => {
    const rig = await Rig.rolling(LENIENT, ["a", "b", "c", "d"]);
    rig.sim.partition(["a", "b", "c"]);
    await rig.pass();
    await rig.breaks(/blindness.*unreachable/, () => rig.remove("a"));
  });
});
