import { Rig } from "./rig.js";

const LENIENT = { upgradeSettings: { maxUnavailable: 1 } };

describe("the invariant of causes", () => {
  it("accepts the recycling of a current node that someone has asked for", async () => {
    const rig = await Rig.ready(LENIENT);
    rig.sim.annotate("a", { "k8s.avisi.cloud/node-recycle-requested": "true" });
    await rig.remove("a");
  });

  it("catches a current node that is taken for no cause", async () => {
    const rig = await Rig.ready(LENIENT);
    await rig.breaks(/cause.*a is healthy/, () => rig.cordon("a"));
  });

  it("catches a new revision for a change of labels", async () => {
    const rig = await Rig.ready();
    const program = (labels: object) => ({ name: "web", version: "1.34.1", nodeConfig: { labels } });
    rig.judge.applied({ program: program({}), revision: "r1" });
    await rig.breaks(/cause.*new revision/, () => rig.judge.applied({ program: program({ a: "b" }), revision: "r2" }));
  });
});
