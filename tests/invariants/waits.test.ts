import { HOUR } from "../../sdk/spec/duration.js";
import { Rig } from "./rig.js";

const OVERDUE = { pool: "web", command: "up", result: "overdue" } as const;

describe("the invariant of waits", () => {
  it("accepts a long wait that names its end, and a stop that names a remedy", async () => {
    const rig = await Rig.rolling();
    await rig.report("Soaking", { state: "resting", until: rig.sim.clock.now() + HOUR });
    rig.judge.outcome(OVERDUE);
    await rig.report("Surging", { state: "stuck", message: "The budget is shut. Relax it" });
    await rig.pass();
  });

  it("catches an update that neither ends nor names a deadline", async () => {
    const rig = await Rig.rolling();
    await rig.breaks(/wait.*neither ends/, () => rig.judge.outcome(OVERDUE));
  });

  it("catches a stop with no remedy", async () => {
    const rig = await Rig.rolling();
    await rig.breaks(/wait.*no remedy/, () => rig.report("Surging", { state: "stuck", message: "It is blocked" }));
  });
});
