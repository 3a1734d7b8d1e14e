import { Rig } from "./rig.js";

describe("the invariant of leaks", () => {
  it("accepts a pool at rest whose tokens are revoked", async () => {
    const rig = await Rig.ready();
    for (const name of ["a", "b"]) await rig.cluster.revokeJoinToken(name);
    rig.judge.atRest("web");
  });

  it("catches a create with no intent on record", async () => {
    const rig = await Rig.rolling();
    await rig.breaks(/intent.*web-x was created/, () => rig.create("web-x"));
  });

  it("catches an unknown outcome that is forgotten", async () => {
    const rig = await Rig.rolling();
    await rig.report("Surging", { intents: ["web-x"] });
    rig.sim.cloud.loseReplies();
    await rig.create("web-x").catch(() => undefined);
    await rig.breaks(/intent.*web-x was forgotten/, () => rig.report("Surging"));
  });

  it("catches a Node that is left behind", async () => {
    const rig = await Rig.rolling({ upgradeSettings: { maxUnavailable: 1 } });
    await rig.remove("a");
    await rig.breaks(/leftover.*node a has no machine/, () => rig.judge.atRest("web"));
  });

  it("catches a destroy that succeeds while machines run", async () => {
    const rig = await Rig.ready();
    await rig.breaks(/leftover.*a, b/, () =>
      rig.judge.outcome({ pool: "web", command: "destroy", result: "succeeded" }),
    );
  });

  it("catches machine after machine being bought for a pod that none of them helps", async () => {
    const rig = await Rig.ready({ nodeCount: undefined, autoscaling: { minNodeCount: 2, maxNodeCount: 100 } });
    await rig.run({ name: "huge", placement: { requests: { cpu: 9000 } } });
    await rig.breaks(/purchases.*default\/huge/, async () => {
      for (let id = 1; id < 20; id++) {
        await rig.ask({ demand: { id, add: { "us-central1-a": 1 } } });
        await rig.report("Ready", { intents: [`web-${id}`] });
        await rig.add(`web-${id}`);
      }
    });
  });
});
