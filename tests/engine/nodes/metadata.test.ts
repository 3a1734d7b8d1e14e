import assert from "node:assert/strict";
import { SECOND } from "../../../sdk/spec/duration.js";
import { TaintKey } from "../../../sdk/spec/names.js";
import { Scene } from "../../support/scene.js";
import { configured, cordoned, first, NEW, OLD, running, untilCordon } from "../../support/shorthand.js";

const taint = (key: string) => ({ key, value: "", effect: "NoSchedule" as const });
const taintsOf = (scene: Scene) => scene.nodes.map((node) => node.taints.map(({ key }) => key).sort());
const shunned = (scene: Scene) => taintsOf(scene).filter((keys) => keys.includes(TaintKey.outdated)).length;

describe("a pool's labels and taints", () => {
  it("change in place, and leave those of others", async () => {
    const scene = await Scene.ready({
      nodeCount: 1,
      ...configured({ labels: { a: "1", b: "1" }, taints: [taint("x")] }),
    });
    const node = first(scene.nodes);
    scene.sim.editNode(node.name, { labels: { theirs: "1" }, taints: [...node.taints, taint("theirs")] });
    await scene.up(configured({ labels: { a: "2" }, taints: [taint("y")] }));
    const { a, b, theirs } = first(scene.nodes).labels;
    assert.deepEqual([a, b, theirs, taintsOf(scene)], ["2", undefined, "1", [["theirs", "y"]]]);
    assert.equal(scene.sim.cloud.history.length, 1);
  });

  it("reach a machine that was booting when they changed", async () => {
    const scene = new Scene({ nodeCount: 1, ...configured({ labels: { a: "1" }, taints: [taint("x")] }) });
    const up = scene.startUp();
    await scene.sim.advance(10 * SECOND);
    up.kill();
    await scene.up(configured({ labels: { b: "1" } }));
    const { a, b } = first(scene.nodes).labels;
    assert.deepEqual([a, b, taintsOf(scene), scene.sim.cloud.history.length], [undefined, "1", [[]], 1]);
  });

  it("never evict a pod past its budget through NoExecute", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    await scene.app("api", 2);
    const error = await scene.failingUp(configured({ taints: [{ key: "x", effect: "NO_EXECUTE" }] }));
    assert.match(error, /Taint x:NoExecute would evict default\/api-1/);
    assert.deepEqual(taintsOf(scene), [[]]);
  });
});

describe("a rollout's marks", () => {
  it("steer pods away from old nodes once a new one has proved itself, so that each moves once", async () => {
    const scene = await Scene.ready({ nodeCount: 10 });
    await running(scene, { name: "api", replicas: 30, placement: { requests: { cpu: 600 } } });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scene.nodes.length > 10);
    assert.equal(shunned(scene), 0);
    await untilCordon(scene);
    await scene.sim.advance(0);
    assert.equal(shunned(scene), 10);
    await scene.sim.run(up.done);
    assert.deepEqual([scene.guard.moves.total, scene.guard.moves.mostPerPod, shunned(scene)], [30, 1, 0]);
  });

  it("are undone by a revert, which leaves someone else's cordon", async () => {
    const scene = await Scene.ready({ drain: { loadBalancerDelay: "10m" } });
    const theirs = first(scene.names);
    scene.sim.cordon(theirs);
    const up = scene.startUp(NEW);
    await scene.sim.until(() => shunned(scene));
    up.kill();
    scene.startUp(OLD);
    await scene.sim.advance(60 * SECOND);
    assert.ok(cordoned(scene).includes(theirs));
    assert.ok(
      scene.nodes.every(
        (node) => node.version === NEW.version || !node.taints.some(({ key }) => key === TaintKey.outdated),
      ),
    );
  });
});
