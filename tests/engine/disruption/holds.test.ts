import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Annotation } from "../../../sdk/spec/names.js";
import { ClassScene } from "../../support/class-scene.js";
import { Scene } from "../../support/scene.js";
import { cordoned, first, NEW, untilCordon } from "../../support/shorthand.js";

async function serving(...args: Parameters<typeof Scene.ready>) {
  const scene = await Scene.ready(...args);
  await scene.app("api", 6);
  return { scene, node: first(scene.names) };
}

const BLUE_GREEN = { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "1m" } } as const;

describe("a held node", () => {
  for (const upgradeSettings of [{}, { maxUnavailable: "auto" as const }, BLUE_GREEN])
    it(`keeps its pods while the rest are replaced, with ${JSON.stringify(upgradeSettings)}`, async () => {
      const { scene, node } = await serving({ upgradeSettings });
      const pods = scene.sim.view.pods.by("node", node);
      await scene.commandNode("hold", node, "a heap dump");
      assert.match(await scene.failingUp(NEW), /is held by simulated: "a heap dump"/);
      assert.deepEqual(
        scene.nodes.filter(({ version }) => version !== NEW.version).map(({ name }) => name),
        [node],
      );
      assert.ok(pods.every((pod) => scene.sim.view.pods.get(pod.uid)?.ready));
      await scene.commandNode("unhold", node);
      await scene.once();
      assert.deepEqual(scene.versions, Array(3).fill(NEW.version));
    });

  it("is given back in mid-drain", async () => {
    const { scene } = await serving();
    const up = scene.startUp(NEW);
    const node = await untilCordon(scene);
    await scene.commandNode("hold", node);
    await scene.failure(up);
    assert.deepEqual([scene.names.includes(node), cordoned(scene)], [true, []]);
  });

  it("is passed over by a recycle and a shrink, and stops a deletion, also under Karpenter's annotation", async () => {
    const { scene, node } = await serving();
    scene.sim.annotate(node, { [Annotation.doNotDisrupt]: "true", [Annotation.recycle]: "true" });
    await scene.up({ nodeCount: 1 });
    assert.deepEqual(scene.names, [node]);
    scene.sim.scale("api", 0);
    await scene.sim.advance(MINUTE);
    assert.match(await scene.failure(scene.startDestroy()), /is held by the annotation karpenter.sh/);
    await scene.destroy(true);
    assert.deepEqual(scene.machines, []);
  });

  it("is not consolidated", async () => {
    const batch = new ClassScene({ priorities: [{ machineType: "n2-standard-4" }] });
    batch.ask("job", 4);
    await batch.up();
    const node = first(batch.sim.view.nodes.all()).name;
    batch.sim.annotate(node, { [Annotation.doNotDisrupt]: "true" });
    batch.sim.scale("job", 0);
    const controller = batch.scene.startController();
    await batch.sim.advance(30 * MINUTE);
    controller.stop();
    assert.deepEqual(
      batch.sim.view.nodes.all().map(({ name }) => name),
      [node],
    );
  });
});

describe("a forced node", () => {
  it("loses its pods past a closed budget, and no other node does", async () => {
    const scene = await Scene.ready({ drain: { timeout: "5m" } });
    scene.sim.deploy({ name: "api", replicas: 3 });
    scene.sim.addBudget({ name: "api", maxUnavailable: 0 });
    await scene.sim.advance(MINUTE);
    const [node = "", ...others] = scene.names;
    const { name } = first(scene.sim.view.pods.by("node", node));
    await scene.commandNode("force", node, "its disk is failing");
    await scene.once();
    assert.deepEqual([scene.names.length, scene.names.filter((it) => [node, ...others].includes(it))], [3, others]);
    const history = scene.status.history?.map(({ text, reason, pods }) => [text, reason ?? pods]);
    assert.deepEqual(history, [
      [`force ${node}`, "its disk is failing"],
      ["Deleted 1 pod without an eviction", [`default/${name}`]],
    ]);
  });
});
