import assert from "node:assert/strict";
import { applyPool } from "../../../sdk/runtime/pool/operations.js";
import type { MachineRequest } from "../../../sdk/runtime/ports.js";
import { ownerOf } from "../../../sdk/runtime/session.js";
import { asPool } from "../../../sdk/runtime/pool/resource.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { LIMITS } from "../../../sdk/spec/limits.js";
import { A, B, Scene } from "../../support/scene.js";
import {
  assertSettled,
  cordoned,
  first,
  heldPod,
  NEW,
  OLD,
  recorded,
  times,
  untilCordon,
} from "../../support/shorthand.js";

function assertGone(scene: Scene) {
  const { pools, plane } = scene.sim;
  assert.deepEqual([scene.machines, scene.nodes, [...pools], [...plane.secrets.all]], [[], [], [], []]);
  scene.guard.assertNoLeak();
}

describe("deleting a pool", () => {
  it("drains it within budgets, and moves each pod once", async () => {
    const scene = await Scene.ready();
    await scene.app("ingress", 3);
    scene.sim.addNode({ name: "elsewhere" });
    await scene.destroy();
    assertGone(scene);
    assert.deepEqual([scene.guard.moves.total, scene.guard.moves.mostPerPod], [3, 1]);
  });

  it("tells of every machine that it has deleted", async () => {
    const scene = await Scene.ready();
    const { names } = scene;
    await scene.destroy();
    assert.deepEqual([...scene.text.matchAll(/Deleted (\S+)/g)].map((match) => match[1]).sort(), names);
  });

  it("refuses when budgeted pods have nowhere to go, and names the teardown that then works", async () => {
    const scene = await Scene.ready();
    await scene.app("dns", 2);
    assert.match(await scene.failure(scene.startDestroy()), /default\/dns-1.*teardown: true/);
    assert.deepEqual([cordoned(scene), scene.guard.moves.total], [[], 0]);
    await scene.destroy(true);
    assert.match(scene.text, /Deleting web-\S+ without a drain/);
    assertGone(scene);
  });

  it("refuses just the same in the middle of a rollout", async () => {
    const scene = await Scene.ready();
    await scene.app("dns", 3);
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    up.kill();
    assert.match(
      await scene.failure(scene.startDestroy()),
      /still has 4 nodes.*no other node is Ready.*teardown: true/,
    );
    assert.ok(scene.machines.length >= 3);
  });

  it("can be called off after a drain has stuck", async () => {
    const scene = await Scene.ready({ drain: { timeout: "5m" } });
    const node = first(scene.names);
    await heldPod(scene, node);
    scene.sim.addNode({ name: "elsewhere" });
    assert.match(await scene.failure(scene.startDestroy()), /still has 1 node.*budget default\/held/);
    await scene.up();
    assertSettled(scene, times(3, OLD.version));
    assert.ok(scene.names.includes(node));
  });

  it("finds everything after a half-failed creation", async () => {
    const scene = new Scene({ nodeLocations: [A, B] });
    scene.sim.cloud.stock("n2", 0, { zone: B });
    await scene.failingUp();
    await scene.destroy();
    assertGone(scene);
  });

  it("waits for a request that may still land, and does not send it again", async () => {
    const scene = new Scene({ nodeCount: 1 });
    const up = scene.startUp();
    let land: (() => void) | undefined;
    up.connection.intercept(async ({ port, method, args }, proceed) => {
      if (port !== "machines" || method !== "create") return proceed();
      const machines = scene.sim.cloud.machinesOf(ownerOf(scene.sim.settings.clusterId, "web"));
      land = () => void machines.create(args[0] as MachineRequest);
      up.kill();
    });
    await scene.sim.until(() => land);
    const destroy = scene.startDestroy();
    const bought = recorded(scene, "createMachine");
    await scene.sim.advance(40 * SECOND);
    assert.equal(bought.length, 0);
    land?.();
    await scene.sim.run(destroy.done);
    assertGone(scene);
  });

  it("leaves another pool's machines", async () => {
    const scene = await Scene.ready();
    const other = await Scene.ready({ name: "other" }, { sim: scene.sim });
    await scene.destroy();
    assertSettled(other, times(3, OLD.version));
  });
});

describe("a pool's owner", () => {
  it("cannot be a second resource, unless that is the first one renamed", async () => {
    const scene = await Scene.ready();
    const claim = (formerly?: string) =>
      scene.runner("pulumi", (session) => applyPool(session, scene.input, { owner: "second", formerly }));
    assert.match(await scene.failure(claim()), /Pool web belongs to test/);
    await scene.sim.run(claim("test").done);
    // The machines are the second resource's now.
    scene.guard.waive("leftover");
    await scene.destroy();
    assert.equal(scene.machines.length, 3);
  });
});

describe("the teardown of a large pool", () => {
  it("has only a bounded number of machines on record at once", async () => {
    const scene = await Scene.ready({ nodeCount: LIMITS.teardownsAtOnce + 30 });
    scene.guard.stop();
    let most = 0;
    scene.sim.onStep(() => {
      most = Math.max(most, asPool(scene.sim.pools.get("web"))?.status?.record.retirements.length ?? 0);
    });
    await scene.destroy(true);
    assert.deepEqual([most, scene.machines], [LIMITS.teardownsAtOnce, []]);
  });
});
