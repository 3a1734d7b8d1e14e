import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  cordoned,
  first,
  heldPod,
  NEW,
  OLD,
  recorded,
  running,
  times,
  untilCordon,
} from "../../support/shorthand.js";

describe("a drain that takes too long", () => {
  it("pauses the rollout, names the pod and the budget, and continues at the next run", async () => {
    const scene = await Scene.ready();
    const open = await heldPod(scene, first(scene.names));
    const error = await scene.failingUp(NEW);
    assert.match(
      error,
      /did not drain within drain.timeout.*default\/held-\d+ is held by budget default\/held.*paused/s,
    );
    assert.deepEqual([scene.status.paused, cordoned(scene)], [true, []]);
    open();
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
  });

  it("skips the node, reports 4 of 5 at each run, and finishes once the budget is mended", async () => {
    const scene = await Scene.ready({ nodeCount: 5, drain: { onTimeout: "skip", timeout: "10m" } });
    const open = await heldPod(scene, scene.names[1] ?? "");
    for (const changes of [NEW, {}]) {
      assert.match(await scene.failingUp(changes), /Replaced 4 of 5.*budget default\/held/s);
      assert.ok(scene.machines.length <= 6);
    }
    open();
    await scene.up();
    assertSettled(scene, times(5, NEW.version));
  });

  it("deletes the pod after an hour with force, and caps its grace period at another", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { onTimeout: "force" } });
    await running(scene, { name: "slow", gracePeriod: 3 * HOUR, stop: 3 * HOUR });
    scene.sim.addBudget({ name: "slow", maxUnavailable: 0 });
    const [pods, machines] = [recorded(scene, "deletePod"), recorded(scene, "deleteMachine")];
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    const since = scene.sim.elapsed;
    await scene.sim.run(up.done);
    assert.deepEqual([first(pods).at - since, first(machines).at - since], [HOUR, 2 * HOUR]);
  });

  it("counts only time with a runner toward forcing", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { onTimeout: "force" } });
    await heldPod(scene, first(scene.names));
    const deletions = recorded(scene, "deletePod");
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    await scene.sim.advance(40 * MINUTE);
    up.kill();
    await scene.sim.advance(5 * HOUR);
    scene.startUp();
    await scene.sim.advance(19 * MINUTE);
    assert.equal(deletions.length, 0);
    await scene.sim.advance(3 * MINUTE);
    assert.equal(deletions.length, 1);
  });

  it("does not count a pause toward forcing", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { onTimeout: "force" } });
    await heldPod(scene, first(scene.names));
    const forced = recorded(scene, "deletePod");
    scene.startController();
    scene.startUp(NEW);
    await untilCordon(scene);
    await scene.sim.advance(50 * MINUTE);
    await scene.command("pause");
    await scene.sim.advance(3 * HOUR);
    await scene.command("resume");
    await scene.sim.advance(8 * MINUTE);
    assert.equal(forced.length, 0);
    await scene.sim.advance(3 * MINUTE);
    assert.equal(forced.length, 1);
  });

  it("does not count a pod's own grace period", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { timeout: "10m" } });
    await running(scene, { name: "slow", gracePeriod: HOUR, stop: 50 * MINUTE });
    await scene.up(NEW);
    assertSettled(scene, [NEW.version]);
  });

  it("times out when the API server keeps citing a budget that looks open", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { timeout: "5m" } });
    await scene.app("api", 2);
    const up = scene.startUp(NEW);
    up.connection.intercept(async ({ method }, proceed) =>
      method === "evict" ? { kind: "budget", message: "too many disrupted pods" } : proceed(),
    );
    await scene.sim.advance(10 * MINUTE);
    assert.match(scene.status.message, /did not drain.*too many disrupted pods/);
    assert.ok(scene.versions.includes(OLD.version));
  });
});
