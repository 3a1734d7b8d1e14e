import { HOUR } from "../../sdk/spec/duration.js";
import { Rig } from "./rig.js";

describe("the invariant of secrets", () => {
  it("accepts text that only looks like a token", async () => {
    const rig = await Rig.ready();
    rig.judge.text("a line", "abcdef.0123456789abcdef");
  });

  it("catches a join token in the custom resource", async () => {
    const rig = await Rig.ready();
    const join = await rig.cluster.issueJoinToken("c", HOUR);
    await rig.breaks(/custom resource holds a join token/, () => rig.report("Ready", join));
  });

  it("catches a secret in an Event", async () => {
    const rig = await Rig.ready();
    rig.judge.keepSecret("hunter2");
    const about = { kind: "NodePool", name: "web" } as const;
    await rig.breaks(/Event holds a secret/, () =>
      rig.cluster.emit({ about, reason: "", message: "hunter2", warning: true }),
    );
  });

  it("catches a secret in an error", async () => {
    const rig = await Rig.ready();
    rig.judge.keepSecret("hunter2");
    await rig.breaks(/an error holds a secret/, () => rig.judge.text("an error", "the cloud refused hunter2"));
  });
});
