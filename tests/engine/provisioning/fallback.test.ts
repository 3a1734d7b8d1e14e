import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { A, B, Scene } from "../../support/scene.js";
import { assertSettled, configured, NEW, OLD, recorded, times } from "../../support/shorthand.js";

const fallback = [{ machineFamily: "n2d" }, { machineFamily: "e2" }];
const typesOf = (scene: Scene) => scene.machines.map((it) => it.machineType).sort();

describe("a pool's fallback rules", () => {
  it("are walked for each machine, and keep what an earlier rule gave", async () => {
    const scene = new Scene({ fallback });
    scene.sim.cloud.stock("n2", 1);
    scene.sim.cloud.stock("n2d", 1);
    await scene.up();
    assert.deepEqual(typesOf(scene), ["e2-standard-4", "n2-standard-4", "n2d-standard-4"]);
    assert.match(scene.text, /Creating \S+, e2-standard-4 in us-central1-a by fallback\[1\]/);
    scene.guard.assertNoLeak();
  });

  it("replace no machine when they change, or when the preferred machine is back", async () => {
    const scene = new Scene({ fallback });
    scene.sim.cloud.stock("n2", 0);
    await scene.up();
    scene.sim.cloud.stock("n2", 10);
    await scene.up({ fallback: [] });
    assert.deepEqual([typesOf(scene), scene.sim.cloud.history.length], [times(3, "n2d-standard-4"), 3]);
  });

  it("carry a rollout past a full quota, and return to the preferred machine as it frees up", async () => {
    const scene = await Scene.ready({ fallback });
    scene.sim.cloud.quota("n2", 12);
    await scene.up(NEW);
    assert.deepEqual(typesOf(scene), ["n2-standard-4", "n2-standard-4", "n2d-standard-4"]);
  });

  it("are not tried when permission is denied", async () => {
    const scene = new Scene({ fallback, nodeCount: 1 });
    scene.sim.cloud.failNext("create", "denied");
    assert.match(await scene.failingUp(), /denied/);
    assert.deepEqual(scene.machines, []);
  });

  it("are all named when none can be had", async () => {
    const scene = new Scene({ fallback });
    for (const family of ["n2", "n2d", "e2"]) scene.sim.cloud.stock(family, 0);
    assert.match(await scene.failingUp(), /lacks 3 machines.*\(nodeConfig\).*\(fallback\[0\]\).*\(fallback\[1\]\)/);
  });
});

describe("a request whose outcome is unknown", () => {
  it("is settled before another rule or zone is tried", async () => {
    const scene = new Scene({ fallback, nodeLocations: [A, B], nodeCount: 1 });
    scene.sim.cloud.listLag = 5 * MINUTE;
    scene.sim.cloud.loseReplies(4);
    await scene.up();
    assert.deepEqual([typesOf(scene), scene.sim.cloud.history.length], [times(2, "n2-standard-4"), 2]);
  });

  it("is made anew where its repeat gives a refusal from long ago", async () => {
    const scene = new Scene({ fallback, nodeCount: 1 });
    scene.sim.cloud.stock("n2", 0);
    const creates = recorded(scene, "createMachine");
    const up = scene.startUp();
    await scene.sim.until(() => creates.length);
    up.kill();
    await scene.sim.advance(10 * MINUTE);
    scene.sim.cloud.stock("n2", 1);
    await scene.up();
    assert.deepEqual(typesOf(scene), ["n2-standard-4"]);
  });

  it("is not settled by a refusal of its repeat", async () => {
    const scene = new Scene({ fallback, nodeCount: 1 });
    scene.sim.cloud.listLag = 5 * MINUTE;
    scene.sim.cloud.loseReplies();
    const up = scene.startUp();
    await scene.sim.until(() => scene.machines.length);
    scene.sim.cloud.failNext("create", "quota");
    await scene.sim.run(up.done);
    assert.deepEqual([typesOf(scene), scene.sim.cloud.history.length], [["n2-standard-4"], 1]);
  });

  it("passes to the next rule once it is certain that no machine came of it", async () => {
    const scene = new Scene({ fallback, nodeCount: 1 });
    scene.sim.cloud.failNext("create", "unknown", 6);
    await scene.up();
    assert.deepEqual(typesOf(scene), ["n2d-standard-4"]);
    scene.guard.assertNoLeak();
  });

  it("to delete is confirmed before the Node goes", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.failNext("delete", "unknown", 2);
    scene.sim.cloud.loseReplies(1, "delete");
    const nodes = recorded(scene, "deleteNode");
    await scene.up({ nodeCount: 2 });
    assertSettled(scene, times(2, OLD.version));
    assert.deepEqual(
      nodes.map(
        ({ at, node }) => at + scene.sim.settings.start >= (scene.sim.cloud.hosts.get(node.name)?.goneAt ?? Infinity),
      ),
      [true],
    );
  });
});

describe("a full reservation", () => {
  it("is named before anything changes, and delete-first then upgrades within it", async () => {
    const reservationAffinity = { consumeReservationType: "SPECIFIC_RESERVATION" as const, values: ["ours"] };
    const scene = new Scene(configured({ reservationAffinity }));
    scene.sim.cloud.reserve({ name: "ours", zone: A, machineType: "n2-standard-4", count: 3 });
    await scene.up();
    assert.match(await scene.failingUp(NEW), /reservation ours leaves 0.*maxSurge 0 and maxUnavailable 1/);
    await scene.up({ upgradeSettings: { maxSurge: 0, maxUnavailable: 1 } });
    assertSettled(scene, times(3, NEW.version));
  });
});
