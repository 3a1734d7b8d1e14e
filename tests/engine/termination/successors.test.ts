import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import { A, B, C, Scene } from "../../support/scene.js";
import { assertSettled, blueGreen, configured, first, NEW, OLD, running, times } from "../../support/shorthand.js";

const STRATEGIES = [
  ["surge", {}],
  ["blue-green", blueGreen({}, "1m")],
] as const;

const releases = ({ sim }: Scene) => sim.log.flatMap((line) => /(released|returned) pod/.exec(line)?.[1] ?? []);
const uidsOf = ({ sim }: Scene) => sim.podsOf("api").map((pod) => pod.uid);

/** Follows the fewest ready pods and the most live ones that `api` has had. */
function extremesOf({ sim }: Scene) {
  const extremes = { ready: Infinity, live: 0 };
  sim.onStep(() => {
    const live = sim.podsOf("api").filter((pod) => pod.deletingAt === undefined);
    extremes.ready = Math.min(extremes.ready, live.filter((pod) => pod.ready).length);
    extremes.live = Math.max(extremes.live, live.length);
  });
  return extremes;
}

async function surging(app: Partial<Parameters<typeof running>[1]> = {}, input: Partial<Scene["input"]> = {}) {
  const scene = await Scene.ready({ drain: { surgeReplicas: true }, ...input }, { podStart: MINUTE });
  await running(scene, { name: "api", ...app });
  return scene;
}

describe("`drain.surgeReplicas`", () => {
  for (const [strategy, input] of STRATEGIES) {
    it(`never lets a replica be missing in ${strategy}, and adds no more pods than maxSurge`, async () => {
      const scene = await surging({ replicas: 9, maxSurge: 2 }, input);
      const extremes = extremesOf(scene);
      await scene.up(NEW);
      assert.deepEqual(extremes, { ready: 9, live: 11 });
      assertSettled(scene, times(3, NEW.version));
    });

    it(`keeps the pod whose successor never gets ready in ${strategy}`, async () => {
      const scene = await surging({}, input);
      const [pods, extremes] = [uidsOf(scene), extremesOf(scene)];
      assert.match(await scene.failingUp(configured({ image: "breaks-pods" })), /rolled back/);
      assert.deepEqual([releases(scene), uidsOf(scene), extremes.ready], [["released", "returned"], pods, 1]);
    });

    it(`never lets a replica be missing in the rollback of ${strategy}`, async () => {
      const scene = await surging({ replicas: 6 }, input);
      const extremes = extremesOf(scene);
      const up = scene.startUp(NEW);
      await scene.sim.until(() => releases(scene).length > 3);
      up.kill();
      await scene.up(OLD);
      assert.equal(extremes.ready, 6);
      assertSettled(scene, times(3, OLD.version));
    });
  }

  it("moves pods as fast as maxSurge allows, although their budget allows one at a time", async () => {
    async function timeOf(surgeReplicas: boolean) {
      const scene = await surging({ replicas: 12, maxSurge: 4 }, { nodeCount: 1, drain: { surgeReplicas } });
      scene.sim.addBudget({ name: "api", maxUnavailable: 1 });
      const since = scene.sim.elapsed;
      await scene.up(NEW);
      return scene.sim.elapsed - since;
    }
    // Three rounds of a minute in place of twelve.
    assert.equal(Math.round(((await timeOf(false)) - (await timeOf(true))) / MINUTE), 9);
  });

  it("releases each pod once, also across a kill", async () => {
    const scene = await surging({}, { nodeCount: 1 });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => releases(scene).length);
    up.kill();
    await scene.up();
    assert.deepEqual(releases(scene), ["released"]);
  });

  it("gives the pod back when the pool is paused", async () => {
    const scene = await surging({}, { nodeCount: 1 });
    const pods = uidsOf(scene);
    const up = scene.startUp(NEW);
    await scene.sim.until(() => releases(scene).length);
    await scene.command("pause");
    await scene.failure(up);
    await scene.sim.advance(MINUTE);
    assert.deepEqual([releases(scene), uidsOf(scene)], [["released", "returned"], pods]);
  });

  it("follows a Deployment that is scaled down meanwhile", async () => {
    const scene = await surging({ replicas: 4 }, { nodeCount: 1 });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => releases(scene).length);
    scene.sim.scale("api", 2);
    await scene.sim.run(up.done);
    assert.equal(uidsOf(scene).length, 2);
    assertSettled(scene, [NEW.version]);
  });

  it("drains as usual after a quota has refused one successor", async () => {
    const scene = await surging({ replicas: 3 }, { nodeCount: 1 });
    scene.sim.limitPods(3);
    await scene.up(NEW);
    assert.deepEqual(releases(scene), ["released", "returned"]);
    assertSettled(scene, [NEW.version]);
  });

  it("waits for a quota that only a terminating predecessor fills", async () => {
    const scene = await surging({ replicas: 4, maxSurge: 1 }, { nodeCount: 1 });
    scene.sim.limitPods(5);
    const extremes = extremesOf(scene);
    await scene.up(NEW);
    assert.deepEqual([extremes.ready, releases(scene)], [4, times(4, "released")]);
  });

  it("does not take a pod that is still starting when the rollout begins for a standby", async () => {
    const scene = await surging({ replicas: 4 }, { nodeCount: 1 });
    const { pods } = scene.sim.plane;
    pods.update(first(scene.sim.podsOf("api")), { ready: false });
    await scene.up(NEW);
    assert.deepEqual(releases(scene), times(4, "released"));
  });

  it("evicts a single leader that its successor waits for, if its own rolling update would", async () => {
    const scene = await surging({ leaderOnly: true, maxUnavailable: 1 }, { nodeCount: 1 });
    await scene.up(NEW);
    assertSettled(scene, [NEW.version]);
  });

  async function twoPools() {
    const input = { drain: { surgeReplicas: true }, nodeCount: 1 };
    const web = await Scene.ready(input, { podStart: MINUTE, latency: 20 });
    await running(web, { name: "api", replicas: 2 });
    const other = await Scene.ready({ ...input, name: "other" }, { sim: web.sim });
    web.sim.scale("api", 4);
    await web.sim.advance(2 * MINUTE);
    return { web, other };
  }

  it("lets no replica be missing where two pools release its pods at once", async () => {
    const { web, other } = await twoPools();
    const extremes = extremesOf(web);
    const ups = [web.startUp(NEW), other.startUp(NEW)];
    await web.sim.until(() => releases(web).length >= 2 && web.sim.podsOf("api").some((it) => !it.ready && it.node));
    // One successor is slower than the other.
    await web.sim.advance(MINUTE / 2);
    web.sim.deletePod(first(web.sim.podsOf("api").filter((pod) => !pod.ready)).name, 0);
    await web.sim.run(Promise.all(ups.map(({ done }) => done)));
    assert.equal(extremes.ready, 4);
  });

  it("is not held up by the released pod of another pool, whose runner has died", async () => {
    const { web, other } = await twoPools();
    const up = web.startUp(NEW);
    await web.sim.until(() => releases(web).length);
    up.kill();
    await other.up(NEW);
    assert.deepEqual(other.versions, [NEW.version]);
  });

  it("keeps the only pod of a Deployment whose new pods are refused", async () => {
    const scene = await surging({}, { drain: { surgeReplicas: true, timeout: "30m" } });
    scene.sim.refusePods("api", "denied by policy");
    const pods = uidsOf(scene);
    assert.match(await scene.failingUp(NEW), /denied by policy/);
    assert.deepEqual(uidsOf(scene), pods);
  });

  const apart = { selector: [{ key: "app", operator: "In", values: ["api"] }], namespaces: ["default"] } as const;
  for (const [what, app] of [
    ["a StatefulSet", { kind: "StatefulSet" }],
    ["the Recreate strategy", { recreates: true }],
    ["a maxSurge of 0", { maxSurge: 0 }],
    ["a disk that attaches to one node", { volume: {} }],
    ["a standby", { replicas: 2, leaderOnly: true }],
    ["one pod for each zone", { placement: { podAntiAffinity: [{ ...apart, topologyKey: Label.zone }] } }],
  ] as const) {
    it(`drains as usual with ${what}`, async () => {
      const scene = await Scene.ready({ drain: { surgeReplicas: true } });
      scene.sim.deploy({ name: "api", ...app });
      await scene.sim.advance(MINUTE);
      await scene.up(NEW);
      assert.deepEqual(releases(scene), []);
    });
  }

  it("leaves a hard spread over zones as even as it was", async () => {
    const scene = await Scene.ready({ nodeLocations: [A, B, C], nodeCount: 1, drain: { surgeReplicas: true } });
    const spread = [{ ...apart, topologyKey: Label.zone, maxSkew: 1, honorAffinity: true, honorTaints: false }];
    await running(scene, { name: "api", replicas: 3, placement: { spread } });
    // The scheduler would like to put every successor here.
    scene.sim.addNode({ name: "roomy", zone: A, machineType: "n2-standard-32" });
    await scene.up(NEW);
    const zones = scene.sim.podsOf("api").map(({ node }) => scene.sim.view.nodes.get(node ?? "")?.labels[Label.zone]);
    assert.deepEqual([zones.sort(), releases(scene)], [[A, B, C], []]);
  });

  it("drains as usual a pod that a Service selects by its hash", async () => {
    const scene = await surging({ labels: { app: "api", "pod-template-hash": "abc" }, replicas: 2 });
    scene.guard.waive("availability");
    const selector = [{ key: "pod-template-hash", operator: "In", values: ["abc"] }] as const;
    scene.sim.view.services.put({ namespace: "default", name: "api", selector });
    await scene.up(NEW);
    assert.deepEqual(releases(scene), []);
  });
});

describe("`drain.surgeSingleReplicas`", () => {
  const drain = { surgeSingleReplicas: true };

  for (const [strategy, input] of STRATEGIES) {
    it(`gets a single replica a ready successor first in ${strategy}, under minAvailable 1`, async () => {
      const scene = await surging({}, { ...input, drain });
      scene.sim.addBudget({ name: "api", minAvailable: 1 });
      const extremes = extremesOf(scene);
      await scene.up(NEW);
      assert.deepEqual([releases(scene), extremes], [["released"], { ready: 1, live: 2 }]);
    });
  }

  it("leaves a Deployment with two replicas to the usual drain", async () => {
    const scene = await Scene.ready({ drain });
    await running(scene, { name: "api", replicas: 2, node: first(scene.names) });
    await scene.up(NEW);
    assert.deepEqual(releases(scene), []);
  });

  it("cannot open the budget of a StatefulSet, and the refusal says so", async () => {
    const scene = await surging({ kind: "StatefulSet" }, { drain });
    scene.sim.addBudget({ name: "api", minAvailable: 1 });
    assert.match(await scene.failingUp(NEW), /can never open.*Deployment that rolls and has no single-attach disk/);
  });
});
