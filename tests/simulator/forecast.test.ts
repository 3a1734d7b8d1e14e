import assert from "node:assert/strict";
import { describeForecast } from "../../sdk/simulator/describe-forecast.js";
import { HOUR, MINUTE, SECOND } from "../../sdk/spec/duration.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { foretold } from "../support/forecasting.js";
import { A, B, Scene } from "../support/scene.js";
import { blueGreen, configured, first, heldPod, NEW, running } from "../support/shorthand.js";

type Changes = Partial<PoolInput>;

const textOf = async (scene: Scene, changes: Changes) => describeForecast(await foretold(scene, changes)).join("\n");

describe("a forecast", () => {
  const cases: [string, Changes, Changes, string?, number?][] = [
    ["a surge", { upgradeSettings: { maxSurge: 2, maxUnavailable: 1 } }, NEW, "surge"],
    ["a surge in two zones", { nodeLocations: [A, B], nodeCount: 4 }, NEW, "surge"],
    ["blue-green", blueGreen({ batchNodeCount: 3, batchSoakDuration: "30s" }, "60s"), NEW, "blue-green"],
    ['"auto"', { upgradeSettings: { maxSurge: 2, maxUnavailable: "auto" } }, NEW, "surge"],
    ["a large pool that waits for machines", { nodeCount: 100, upgradeSettings: { maxSurge: 10 } }, NEW, "surge"],
    ["a large pool that waits for a budget", { nodeCount: 100, upgradeSettings: { maxSurge: 20 } }, NEW, "surge", 150],
    ["growing", {}, { nodeCount: 11 }],
    ["shrinking", {}, { nodeCount: 6 }],
    ["a short-lived upgrade", configured({ flexStart: true }), NEW, "short-lived"],
  ];
  for (const [what, input, changes, strategy, replicas = 6] of cases) {
    it(`of ${what} has the counts of the run that follows, and its duration within a tenth`, async () => {
      const scene = await Scene.ready({ nodeCount: 8, ...input }, { boot: 100 * SECOND });
      for (const [name, count] of Object.entries({ a: replicas, b: 6, c: 6, d: 6 }))
        await scene.app(name, count, { placement: { requests: { cpu: 600 } } });
      const { certain, estimated } = await foretold(scene, changes);

      const [before, since] = [scene.names, scene.sim.elapsed];
      await scene.up(changes);
      const { peakMachines, fewestUsable } = scene.guard;
      const { replaced, added, removed } = certain;
      assert.deepEqual(
        [certain.strategy, replaced + added, replaced + removed, certain.peakMachines, certain.fewestUsable],
        [
          strategy,
          scene.names.filter((name) => !before.includes(name)).length,
          before.filter((name) => !scene.names.includes(name)).length,
          peakMachines,
          fewestUsable,
        ],
      );
      const took = scene.sim.elapsed - since;
      assert.ok(Math.abs(estimated.duration - took) <= took / 10, `${estimated.duration} against ${took}`);
    });
  }

  it("changes nothing in the cluster or the cloud", async () => {
    const scene = await Scene.ready();
    await scene.app("api", 4);
    const { sim } = scene;
    const state = () =>
      JSON.stringify([sim.log, [...sim.pools], scene.nodes, sim.view.pods.all(), sim.view.pdbs.all()]);
    const before = state();
    assert.deepEqual(await foretold(scene, NEW), await foretold(scene, NEW));
    assert.equal(state(), before);
  });

  it("says so when no machine changes", async () => {
    assert.equal(await textOf(await Scene.ready(), configured({ labels: { team: "shop" } })), "No machine changes");
  });

  it("names the fields that call for new machines, and which timings the pool has measured", async () => {
    const scene = await Scene.ready({}, { boot: 3 * MINUTE });
    const text = await textOf(scene, { ...NEW, nodeConfig: { machineType: "n2-standard-8" } });
    assert.match(text, /for the change of version, nodeConfig.machineType/);
    assert.match(text, /boots in 3m \(measured\), is deleted in 10s \(assumed\)/);
  });

  it("counts only what is left of a rollout that was cut short", async () => {
    const scene = await Scene.ready({ nodeCount: 5 });
    const runner = scene.startUp(NEW);
    await scene.sim.until(() => scene.status.phase === "Surging" && scene.status.done === 2);
    runner.kill();
    const { replaced, added, removed, peakMachines } = (await foretold(scene, NEW)).certain;
    assert.deepEqual([replaced, added, removed, peakMachines], [3, 0, 0, 6]);
  });

  it("names a budget that lets no pod go, and says that the run may stop", async () => {
    const scene = await Scene.ready();
    await heldPod(scene, first(scene.names));
    assert.match(await textOf(scene, NEW), /Estimated:.*It may stop: .*default\/held/s);
  });

  it("foretells no stop for an operator's pods or a protected Job, and names the work that is cut", async () => {
    const scene = await Scene.ready();
    await scene.app("cluster", 3, { kind: "Cluster" });
    await running(scene, { name: "protected", kind: "Job", run: 30 * MINUTE, safeToEvict: false });
    await running(scene, { name: "exposed", kind: "Job", run: 30 * MINUTE });
    const text = await textOf(scene, NEW);
    assert.doesNotMatch(text, /(would|may) stop/);
    assert.match(
      text,
      /cut short if it still runs: default\/exposed.*\n.*waits for, until drain.timeout: default\/protected/,
    );
    await scene.up(NEW);
  });

  it("is certain of a stop that comes before any change", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "big", replicas: 3, placement: { requests: { cpu: 3000 } } });
    const smaller = { nodeConfig: { machineType: "n2-standard-2" } };
    assert.match(
      await textOf(scene, smaller),
      /^Certain.*It would stop: .*unable to run on a node of the new revision/s,
    );
    assert.ok((await foretold(scene, { nodeCount: 1 })).certain.refusesRemoval);
  });

  it("names a pod with no controller as a blocker", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "bare", kind: "Pod" });
    assert.match(JSON.stringify((await foretold(scene, NEW)).certain.blockers), /default\/bare/);
  });

  it("names the pods whose grace would be cut, only under force", async () => {
    const scene = await Scene.ready();
    await running(scene, { name: "quick" });
    await running(scene, { name: "slow", gracePeriod: 5 * HOUR });
    const cut = async (changes: Changes) => (await foretold(scene, { ...NEW, ...changes })).certain.graceCut;
    assert.deepEqual(await cut({}), []);
    assert.deepEqual(await cut({ drain: { onTimeout: "force" } }), [`default/${first(scene.sim.podsOf("slow")).name}`]);
  });

  it("blames a budget when more surge would not help", async () => {
    const scene = await Scene.ready({ upgradeSettings: { maxSurge: 2 } });
    await scene.app("api", 60);
    assert.match(await textOf(scene, NEW), /The default\/api budget sets the pace: its 60 pods move 1 at a time/);
    const [narrow = 0, wide = 0] = await Promise.all(
      [2, 3].map(
        async (maxSurge) => (await foretold(scene, { ...NEW, upgradeSettings: { maxSurge } })).estimated.duration,
      ),
    );
    assert.ok(wide > 0.85 * narrow, `${wide} against ${narrow}`);
  });

  it("blames booting when pods move quickly", async () => {
    const scene = await Scene.ready();
    await scene.app("api", 3);
    assert.match(await textOf(scene, NEW), /Booting machines sets the pace/);
  });

  it("blames a long soak", async () => {
    assert.match(await textOf(await Scene.ready(blueGreen()), NEW), /Soaks, .* set the pace, with 1h/);
  });
});
