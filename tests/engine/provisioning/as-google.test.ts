import assert from "node:assert/strict";
import { googleCatalogue, shapes } from "../../../sdk/clouds/google/catalogue.js";
import { poolOfferings } from "../../../sdk/engine/provisioning/offerings.js";
import { MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import { A, Scene } from "../../support/scene.js";
import { configured, first, NEW } from "../../support/shorthand.js";

const typesOf = ({ machines }: Scene) => machines.map(({ machineType }) => machineType);

/** As GKE does to each node of a node pool. */
async function label(scene: Scene, labels: Record<string, string>) {
  const { cluster } = scene.sim.connect({ skew: 0 });
  for (const node of scene.nodes) await scene.sim.run(cluster.patchNode(node, { labels }));
}

describe("a pool on a cloud that behaves as Google does", () => {
  for (const shown of [7 * SECOND, 100 * SECOND])
    it(`falls back from a sold-out machine that shows for ${shown / SECOND} s before it vanishes`, async () => {
      const scene = new Scene({ nodeCount: 2, fallback: [{ machineType: "n2d-standard-4" }] });
      scene.sim.cloud.stock("n2", 0);
      scene.sim.cloud.soldOutShowsFor = shown;
      await scene.sim.run(scene.startUp().done, 5 * MINUTE);
      assert.deepEqual(typesOf(scene), ["n2d-standard-4", "n2d-standard-4"]);
    });

  it("goes on to the next fallback when one is refused as invalid", async () => {
    const fallback = [{ machineType: "c3-standard-4" }, { machineType: "n2d-standard-4" }];
    const scene = new Scene({ nodeCount: 1, fallback });
    scene.sim.cloud.failNext("create", "stockout");
    scene.sim.cloud.failNext("create", { kind: "invalid", scope: "all", message: "Invalid value for field 'disks'" });
    await scene.up();
    assert.deepEqual(typesOf(scene), ["n2d-standard-4"]);
  });

  it("offers no fallback that cannot take the pool's local SSDs", () => {
    const fallback = ["e2-standard-4", "n2-standard-16", "n2d-standard-16"].map((machineType) => ({ machineType }));
    const market = { catalogue: googleCatalogue, zone: A, shapes };
    const offered = poolOfferings(market, { machineType: "n2-standard-4", localSsdCount: 1 }, fallback);
    assert.deepEqual(
      offered.map(({ overrides }) => overrides.machineType),
      [undefined, "n2d-standard-16"],
    );
  });

  it("removes again a label that GKE has put back", async () => {
    const scene = await Scene.ready(configured({ labels: { team: "a" } }));
    await label(scene, { [Label.gkeNodePool]: "web-1" });
    await scene.up(configured({ labels: {} }));
    await label(scene, { team: "a" });
    await scene.up();
    assert.equal(first(scene.nodes).labels.team, undefined);
    await label(scene, { team: "b" });
    await scene.up();
    assert.equal(first(scene.nodes).labels.team, "b");
  });

  it("starts no rollout that would strand the pods which select a GKE node pool", async () => {
    const scene = await Scene.ready();
    await label(scene, { [Label.gkeNodePool]: "legacy" });
    await scene.app("api", 2, { placement: { nodeSelector: { [Label.gkeNodePool]: "legacy" } } });
    assert.match(await scene.failingUp(NEW), /selecting cloud.google.com\/gke-nodepool.*use a label/);
    assert.equal(scene.sim.cloud.history.length, 3);
  });
});
