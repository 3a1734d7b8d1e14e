import assert from "node:assert/strict";
import { placeOf } from "../../../sdk/engine/nodes/metadata.js";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Annotation, Label } from "../../../sdk/spec/names.js";
import { A, Scene } from "../../support/scene.js";
import {
  assertSettled,
  configured,
  first,
  NEW,
  OLD,
  recorded,
  running,
  times,
  untilCordon,
} from "../../support/shorthand.js";

describe("a machine that takes another's name", () => {
  it("inherits nothing of its predecessor's drain", async () => {
    const scene = await Scene.ready(configured({ spot: true }));
    await running(scene, { name: "slow", replicas: 3, gracePeriod: HOUR, stop: 20 * MINUTE });
    const up = scene.startUp(NEW);
    const name = await untilCordon(scene);
    await scene.sim.advance(MINUTE);
    scene.sim.cloud.recreate(name);
    const { id } = first(scene.machines.filter((it) => it.name === name));
    await scene.sim.advance(20 * SECOND);
    assert.ok(scene.status.record.retirements.every((it) => it.name !== name || it.id === id));
    await scene.sim.run(up.done);
    assertSettled(scene, times(3, NEW.version));
  });

  it("does not count on its predecessor's Ready condition", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.recreate(first(scene.names));
    const since = scene.sim.elapsed;
    await scene.up();
    assert.equal(scene.sim.elapsed - since, scene.sim.settings.boot + 30 * SECOND);
  });

  it("keeps its Node when a lagging list still shows its predecessor", async () => {
    const scene = await Scene.ready();
    await scene.sim.advance(10 * MINUTE);
    scene.sim.cloud.listLag = 5 * MINUTE;
    scene.sim.cloud.recreate(first(scene.names));
    await scene.sim.advance(2 * MINUTE);
    const deletions = recorded(scene, "deleteNode");
    await scene.up();
    assert.deepEqual([deletions, scene.sim.cloud.history.length], [[], 4]);
    assertSettled(scene, times(3, OLD.version));
  });
});

describe("a node whose marks are forged", () => {
  it("cannot have another node's machine deleted", async () => {
    const scene = await Scene.ready();
    const { sim } = scene;
    const victim = first(scene.nodes);
    const { id } = first(scene.machines.filter(({ name }) => name === victim.name));
    const { annotations } = victim;
    sim.addNode({ name: "stray", providerId: "other", ready: "False", labels: { [Label.pool]: "web" }, annotations });
    scene.startController();
    await sim.advance(10 * MINUTE);
    assert.ok(scene.machines.some((it) => it.id === id));
    assert.equal(sim.cloud.history.length, 3);
  });

  it("cannot make the runner ask the cloud for a name or a zone that it would refuse", async () => {
    const node = first((await Scene.ready()).nodes);
    const prefix = node.name.slice(0, -4);
    const forged = (marks: object) =>
      placeOf(
        { ...node, name: "stray", labels: {}, annotations: { [Annotation.marks]: JSON.stringify(marks) } },
        { pool: "web", ownerId: prefix.slice("web-".length, -1) },
        [A],
      );
    assert.deepEqual(forged({ machine: node.name, zone: A }), { name: node.name, zone: A });
    for (const text of ["", "../x", '" OR name = "*', "$(id)", "x".repeat(100)]) {
      assert.equal(forged({ machine: prefix + text, zone: A }), undefined);
      assert.equal(forged({ machine: node.name, zone: text }), undefined);
    }
  });
});

describe("a node that has no provider ID yet", () => {
  it("is not taken for lost while the machine of its name exists", async () => {
    const scene = await Scene.ready();
    scene.startUp({ nodeCount: 4 });
    const joining = () => scene.machines.find(({ name }) => !scene.names.includes(name));
    await scene.sim.until(joining);
    const deletions = recorded(scene, "deleteNode");
    scene.sim.addNode({ name: joining()?.name ?? "", labels: { [Label.pool]: "web" } });
    await scene.sim.advance(MINUTE);
    assert.deepEqual(deletions, []);
  });
});
