import assert from "node:assert/strict";
import { MINUTE } from "../../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../../sdk/spec/pool.js";
import { Scene } from "../../../support/scene.js";
import { assertSettled, configured, cordoned, NEW, OLD, recorded, times } from "../../../support/shorthand.js";

/** Starts an upgrade of six nodes, and runs it until two of them are empty while the first new machine still boots. */
async function drainedEarly(change: Partial<PoolInput> = NEW, input: Partial<PoolInput> = {}) {
  const scene = await Scene.ready({ nodeCount: 6, upgradeSettings: { maxUnavailable: 2 }, ...input });
  const { sim } = scene;
  for (const name of ["api", "shop", "cart"]) await scene.app(name, 4);
  const [old, deletions] = [scene.names, recorded(scene, "deleteMachine")];
  const up = scene.startUp(change);
  await sim.until(() => cordoned(scene).filter((name) => !sim.view.pods.by("node", name).length).length === 2, MINUTE);
  assert.deepEqual([scene.names, deletions], [old, []]);
  return { scene, up, old };
}

describe("nodes that maxUnavailable lets go", () => {
  it("are emptied while the first machine boots, and deleted once a pod has run on it", async () => {
    const { scene, up } = await drainedEarly();
    const hasRun = () =>
      scene.sim.view.pods
        .all()
        .some((pod) => pod.ready && scene.sim.view.nodes.get(pod.node ?? "")?.version === NEW.version);
    scene.sim.onEffect(({ kind }) => assert.ok(kind !== "deleteMachine" || hasRun()));
    await scene.sim.run(up.done);
    assertSettled(scene, times(6, NEW.version));
  });

  for (const image of ["never-joins", "breaks-pods"])
    it(`are all still there, and back in service, after a revision that ${image}`, async () => {
      const { scene, up, old } = await drainedEarly(configured({ image }));
      assert.match(await scene.failure(up), /health gate failed/);
      assert.deepEqual([scene.names, cordoned(scene)], [old, []]);
    });

  it("go back into service at a cancel", async () => {
    const { scene, up } = await drainedEarly();
    await scene.command("cancel");
    assert.deepEqual(cordoned(scene), []);
    await scene.failure(up);
    assert.deepEqual([scene.versions, cordoned(scene)], [[...times(5, OLD.version), NEW.version], []]);
  });

  it("keep a single replica until a new node can take it, and that wait forces nothing", async () => {
    const drain = { timeout: "30s", onTimeout: "force" } as const;
    const scene = await Scene.ready({ nodeCount: 3, upgradeSettings: { maxUnavailable: 2 }, drain });
    await scene.app("api", 3);
    for (const node of scene.names) scene.sim.deploy({ name: `single-on-${node}`, node });
    await scene.sim.advance(MINUTE);
    const [evictions, deletions] = [recorded(scene, "evict"), recorded(scene, "deletePod")];
    scene.startUp(NEW);
    await scene.sim.advance(80_000);
    assert.deepEqual([new Set(evictions.map(({ pod }) => pod.owner?.name)), deletions], [new Set(["api"]), []]);
  });

  it("are left alone until then with parkPods false", async () => {
    const scene = await Scene.ready({ nodeCount: 6, upgradeSettings: { maxUnavailable: 2, parkPods: false } });
    await scene.app("api", 12);
    scene.startUp(NEW);
    await scene.sim.advance(80_000);
    assert.deepEqual(cordoned(scene), []);
  });
});
