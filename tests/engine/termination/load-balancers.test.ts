import assert from "node:assert/strict";
import type { Node } from "../../../sdk/engine/model/cluster.js";
import { selectorOf } from "../../../sdk/engine/scheduling/selector.js";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Annotation, Label } from "../../../sdk/spec/names.js";
import { Scene } from "../../support/scene.js";
import { assertSettled, blueGreen, first, NEW, OLD, recorded, running, times } from "../../support/shorthand.js";

const isOut = (node: Node) => Label.excludeFromLoadBalancers in node.labels;
const excluded = (scene: Scene) => scene.nodes.filter(isOut);

const expose = ({ sim }: Scene, name: string, externalTraffic: "Cluster" | "Local") =>
  sim.view.services.put({ namespace: "default", name, selector: selectorOf({ app: name }), externalTraffic });

/** Gives, for each machine that has been deleted, how long its node had been out of the load balancers. */
function delaysIn(scene: Scene) {
  const since = new Map<string, number>();
  const delays: number[] = [];
  scene.sim.onStep(() => {
    const names = excluded(scene).map(({ name }) => name);
    for (const name of since.keys()) if (!names.includes(name)) since.delete(name);
    for (const name of names) if (!since.has(name)) since.set(name, scene.sim.elapsed);
  });
  scene.sim.onEffect((effect) => {
    if (effect.kind === "deleteMachine")
      delays.push(scene.sim.elapsed - (since.get(effect.machine.name) ?? scene.sim.elapsed));
  });
  return delays;
}

/** Gives the nodes of the whole cluster that have come back into the load balancers. */
function returnsIn({ sim }: Scene) {
  const returned: string[] = [];
  sim.onEffect((effect) => {
    if (effect.kind === "patchNode" && isOut(effect.node) && !isOut(effect.after)) returned.push(effect.node.name);
  });
  return returned;
}

async function timeOfUpgrade(scene: Scene) {
  const since = scene.sim.elapsed;
  await scene.up(NEW);
  return scene.sim.elapsed - since;
}

describe("a node's way out of the load balancers", () => {
  it("starts two minutes before its machine goes", async () => {
    const scene = await Scene.ready({}, { boot: MINUTE / 6 });
    expose(scene, "api", "Cluster");
    const delays = delaysIn(scene);
    await scene.up(NEW);
    assert.deepEqual([delays.length, Math.min(...delays)], [3, 2 * MINUTE]);
  });

  it("costs no time where a machine takes as long to boot", async () => {
    const ready = () => Scene.ready({ nodeCount: 6 }, { boot: 2 * MINUTE });
    const [plain, exposed] = [await ready(), await ready()];
    expose(exposed, "api", "Cluster");
    const delays = delaysIn(exposed);
    assert.equal(await timeOfUpgrade(exposed), await timeOfUpgrade(plain));
    assert.ok(Math.min(...delays) >= 2 * MINUTE);
  });

  for (const upgradeSettings of [{}, { maxUnavailable: "auto", headroom: 1 }] as const)
    it(`costs time only once where it outlasts a boot, with ${JSON.stringify(upgradeSettings)}`, async () => {
      const ready = () => Scene.ready({ nodeCount: 8, upgradeSettings });
      const [plain, exposed] = [await ready(), await ready()];
      expose(exposed, "api", "Cluster");
      const added = (await timeOfUpgrade(exposed)) - (await timeOfUpgrade(plain));
      assert.ok(added <= 35_000, `${added}`);
    });

  it("starts while the machine of a recycle boots", async () => {
    const scene = await Scene.ready({}, { boot: 2 * MINUTE });
    expose(scene, "api", "Cluster");
    scene.sim.editNode(first(scene.names), { annotations: { [Annotation.recycle]: "true" } });
    const up = scene.startUp();
    await scene.sim.until(() => excluded(scene).length);
    assert.equal(first(excluded(scene)).unschedulable, false);
    await scene.sim.run(up.done);
  });

  it("leaves half of the nodes as backends while the machines of a wide surge boot", async () => {
    const scene = await Scene.ready({ nodeCount: 6, upgradeSettings: { maxSurge: 6 } }, { boot: 2 * MINUTE });
    expose(scene, "api", "Cluster");
    scene.startUp(NEW);
    await scene.sim.advance(MINUTE);
    assert.equal(excluded(scene).length, 3);
  });

  for (const [nodeCount, upgradeSettings] of [
    [1, {}],
    [4, {}],
    [3, { maxSurge: 2 }],
    [6, { maxSurge: 1, maxUnavailable: "auto" }],
  ] as const) {
    it(`is taken only once where two pools of ${nodeCount} roll side by side`, async () => {
      const web = await Scene.ready({ nodeCount, upgradeSettings }, { boot: 2 * MINUTE, latency: 20 });
      const other = await Scene.ready({ nodeCount, upgradeSettings, name: "other" }, { sim: web.sim });
      expose(web, "api", "Cluster");
      const returned = returnsIn(web);
      web.sim.onStep(() => assert.deepEqual(returned, []));
      await web.sim.run(Promise.all([web.startUp(NEW).done, other.startUp(NEW).done]));
    });
  }

  it("counts the time that blue spent out of them, under whichever runner", async () => {
    const scene = await Scene.ready({ ...blueGreen({}, "1h"), drain: { loadBalancerDelay: "10m" }, detach: true });
    await scene.app("api", 6);
    await scene.up(NEW);
    await scene.sim.advance(61 * MINUTE);
    const [deletions, since] = [recorded(scene, "deleteMachine"), scene.sim.elapsed];
    await scene.up();
    assertSettled(scene, times(3, NEW.version));
    assert.ok(deletions.every(({ at }) => at - since < MINUTE));
  });

  it("is never taken by the last backend", async () => {
    const scene = await Scene.ready({ nodeCount: 1, upgradeSettings: { maxSurge: 0, maxUnavailable: 1 } });
    expose(scene, "api", "Cluster");
    scene.sim.onStep(() => assert.deepEqual(excluded(scene), []));
    await scene.up(NEW);
    assertSettled(scene, [NEW.version]);
  });

  it("is undone when the program is reverted", async () => {
    const scene = await Scene.ready({ drain: { loadBalancerDelay: "10m" } });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => excluded(scene).length);
    up.kill();
    await scene.up(OLD);
    assert.deepEqual(excluded(scene), []);
    assertSettled(scene, times(3, OLD.version));
  });
});

describe("a Service with `externalTrafficPolicy: Local`", () => {
  const readyOnBackends = (scene: Scene) =>
    scene.sim.podsOf("ingress").filter((pod) => pod.ready && !excluded(scene).some(({ name }) => name === pod.node));

  for (const [strategy, input] of [
    ["a surge", {}],
    ["a surge of all nodes at once", { upgradeSettings: { maxSurge: 3 } }],
    ["blue-green", blueGreen({}, "10m")],
  ] as const) {
    it(`keeps each node that has one of its pods as a backend in ${strategy}`, async () => {
      const scene = await Scene.ready(input, { podStart: MINUTE });
      await scene.app("ingress", 3);
      expose(scene, "ingress", "Local");
      expose(scene, "api", "Cluster");
      const delays = delaysIn(scene);
      const ready = () => scene.sim.podsOf("ingress").filter((pod) => pod.ready);
      scene.sim.onEffect((effect) => {
        if (effect.kind === "patchNode" && Label.excludeFromLoadBalancers in effect.after.labels)
          assert.deepEqual(
            ready().filter((pod) => pod.node === effect.node.name),
            [],
          );
      });
      await scene.up(NEW);
      assertSettled(scene, times(3, NEW.version));
      assert.ok(Math.min(...delays) >= 2 * MINUTE);
    });
  }

  for (const upgradeSettings of [{ maxSurge: 1 }, { maxSurge: 0, maxUnavailable: 1 }]) {
    it(`always has a DaemonSet's pod on a backend, with a maxSurge of ${upgradeSettings.maxSurge}`, async () => {
      const scene = await Scene.ready({ nodeCount: 2, upgradeSettings });
      scene.sim.deploy({ name: "ingress", kind: "DaemonSet" });
      await scene.sim.advance(MINUTE);
      expose(scene, "ingress", "Local");
      const delays = delaysIn(scene);
      scene.sim.onStep(() => assert.notDeepEqual(readyOnBackends(scene), []));
      await scene.up(NEW);
      assert.ok(Math.min(...delays) >= 2 * MINUTE);
    });
  }

  it("gets back a node that has left early as soon as one of its pods lands there", async () => {
    const scene = await Scene.ready({}, { boot: 2 * MINUTE, podStart: MINUTE });
    expose(scene, "ingress", "Local");
    expose(scene, "api", "Cluster");
    scene.startUp(NEW);
    await scene.sim.until(() => excluded(scene).length);
    scene.sim.deploy({ name: "ingress", replicas: 3 });
    await scene.sim.advance(MINUTE / 2);
    assert.deepEqual(excluded(scene), []);
  });

  it("gives blue the time of a new node to be a backend again, before a rollback moves its pods", async () => {
    const scene = await Scene.ready({ ...blueGreen({}, "1h"), detach: true, health: { stableFor: "40s" } });
    await scene.app("ingress", 3);
    expose(scene, "ingress", "Local");
    expose(scene, "api", "Cluster");
    await scene.up(NEW);
    const [evictions, since] = [recorded(scene, "evict"), scene.sim.elapsed];
    await scene.command("rollback");
    assert.ok(first(evictions).at - since >= 40_000);
  });

  it("costs no time where it is the only Service, as an empty node gets no traffic", async () => {
    const [plain, exposed] = [await Scene.ready(), await Scene.ready()];
    for (const scene of [plain, exposed]) await running(scene, { name: "ingress", replicas: 3 });
    expose(exposed, "ingress", "Local");
    assert.equal(await timeOfUpgrade(exposed), await timeOfUpgrade(plain));
  });
});
