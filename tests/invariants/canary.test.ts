import { Rig } from "./rig.js";

async function withBadNode(image: string) {
  const rig = await Rig.ready();
  await rig.run({ name: "api", node: "b" });
  await rig.ask({ revision: "r2" });
  await rig.report("Surging");
  await rig.add("c", image);
  return rig;
}

describe("the invariant of the canary", () => {
  it("accepts a bad machine that is given back", async () => {
    const rig = await withBadNode("breaks-pods");
    await rig.report("RollingBack");
    await rig.remove("c");
  });

  it("catches an empty old node that goes for a revision that breaks pods", async () => {
    const rig = await withBadNode("breaks-pods");
    await rig.breaks(/canary.*old machines a/, () => rig.remove("a"));
  });

  it("catches a second batch of machines that never join", async () => {
    const rig = await withBadNode("never-joins");
    await rig.remove("c");
    await rig.breaks(/canary.*d is machine 2/, () => rig.create("d", "never-joins"));
  });
});
