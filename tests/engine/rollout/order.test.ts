import assert from "node:assert/strict";
import { DAY, HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { A, B, Scene } from "../../support/scene.js";
import { NEW } from "../../support/shorthand.js";

const SATURDAYS = [{ days: ["Sat" as const], startTime: "02:00", duration: "4h" as const }];
const isNew = ({ versions }: Scene) => versions.every((version) => version === NEW.version);

async function twoPools(first: Partial<Scene["input"]> = {}) {
  const system = await Scene.ready(
    { name: "system", nodeCount: 1, detach: true, ...first },
    { leaseDuration: HOUR, resync: DAY },
  );
  const web = await Scene.ready(
    { nodeCount: 1, after: ["system"], detach: true },
    { sim: system.sim, leaseDuration: HOUR, resync: DAY },
  );
  return { system, web, sim: system.sim };
}

describe("a pool that comes after another", () => {
  it("waits for days while that one waits for its window, and then rolls under the controller", async () => {
    const { system, web, sim } = await twoPools({ maintenanceWindows: SATURDAYS });
    await system.up(NEW);
    await web.up(NEW);
    assert.match(web.status.message, /comes after pool system/);
    const controller = system.startController();
    await sim.until(() => web.machines.length > 1, 7 * DAY);
    assert.equal(system.status.phase, "Ready");
    await sim.until(() => isNew(web));
    controller.stop();
  });

  it("does not start first when both are updated at once", async () => {
    const { system, web, sim } = await twoPools();
    const up = web.startUp({ ...NEW, detach: false });
    await sim.advance(2000);
    system.startUp(NEW);
    await sim.until(() => web.machines.length > 1);
    assert.ok(isNew(system));
    await sim.run(up.done);
  });

  it("does not roll behind one that was rolled back, is missing, has no runner, or comes after it", async () => {
    const { system, web, sim } = await twoPools({ upgradeSettings: { strategy: "BLUE_GREEN" } });
    await system.up(NEW);
    await sim.advance(2 * HOUR);
    assert.match(await web.failingUp({ ...NEW, detach: false }), /has work left and no runner/);
    await system.command("rollback");
    assert.match(await web.failingUp(), /comes after pool system, which has been rolled back/);
    assert.match(await web.failingUp({ after: ["sytsem"] }), /sytsem, which is not in the cluster/);
    await system.up({ version: "1.33.1", after: ["web"] });
    assert.match(await web.failingUp({ after: ["system"] }), /come after each other: web, system, web/);
    assert.equal(sim.cloud.history.filter(({ owner }) => owner.pool === "web").length, 1);
  });
});

describe("a surge", () => {
  it("soaks between its zones, and not after the last", async () => {
    const scene = await Scene.ready({
      nodeCount: 2,
      nodeLocations: [A, B],
      upgradeSettings: { zoneSoakDuration: "30m" },
    });
    await scene.app("api", 4);
    await scene.up({ ...NEW, detach: true });
    assert.deepEqual([scene.status.done, scene.machines.length], [2, 4]);
    const { until = 0 } = scene.status;
    assert.equal(Math.round((until - scene.sim.clock.now()) / MINUTE), 30);
    await scene.up({ detach: false });
    assert.ok(isNew(scene) && scene.sim.clock.now() > until && scene.sim.clock.now() < until + 15 * MINUTE);
  });

  it("runs outside its windows after `resume --now`, and the next one does not", async () => {
    const scene = await Scene.ready({ maintenanceWindows: SATURDAYS, detach: true });
    await scene.up(NEW);
    await scene.command("resume", { now: true });
    assert.ok(isNew(scene));
    await scene.up({ version: "1.33.1" });
    assert.match(scene.status.message, /maintenance window/);
  });
});
