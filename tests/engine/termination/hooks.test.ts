import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Annotation, PRE_DRAIN } from "../../../sdk/spec/names.js";
import { ClassScene } from "../../support/class-scene.js";
import { Scene } from "../../support/scene.js";
import { service } from "../../support/service.js";
import { first, NEW } from "../../support/shorthand.js";

async function hooked(input: Partial<Scene["input"]> = {}) {
  const own = service();
  const each = [{ http: own.http, timeout: "2h" as const }];
  const scene = await Scene.ready(
    { hooks: { beforeDrain: each, afterDrain: each, afterReady: each }, ...input },
    { post: own.post },
  );
  scene.guard.judge.keepSecret(own.http.url);
  await scene.app("api", 9);
  const calls = (node: string) =>
    own.accepted.filter((it) => it.node === node).map(({ hook, cause }) => `${hook} ${cause}`);
  return { scene, own, calls };
}

const podsOn = ({ sim }: Scene, node: string) => sim.view.pods.by("node", node).filter((pod) => !pod.deletingAt).length;

describe("a pool's hooks", () => {
  it("run once for each node, in order, and no pod leaves a node before them, not even ahead of its turn", async () => {
    const { scene, own, calls } = await hooked();
    const old = scene.names;
    const early: string[] = [];
    scene.sim.onEffect((effect) => {
      if (effect.kind === "evict" && !calls(effect.pod.node ?? "").includes("beforeDrain upgrade"))
        early.push(effect.pod.name);
    });
    own.accepts = ({ hook, node = "" }) =>
      hook === "afterDrain" ? (assert.equal(podsOn(scene, node), 0) ?? true) : true;
    await scene.up(NEW);
    assert.deepEqual(early, []);
    for (const node of old)
      assert.deepEqual(calls(node), ["afterReady launch", "beforeDrain upgrade", "afterDrain upgrade"]);
    for (const node of scene.names) assert.deepEqual(calls(node), ["afterReady launch"]);
  });

  it("run for a recycle, a shrink and a deletion", async () => {
    const { scene, own } = await hooked({ nodeCount: 4 });
    scene.sim.annotate(first(scene.names), { [Annotation.recycle]: "true" });
    await scene.up();
    await scene.up({ nodeCount: 3 });
    scene.sim.scale("api", 0);
    await scene.sim.advance(MINUTE);
    await scene.destroy();
    const causes = own.accepted.flatMap(({ hook, cause }) => (hook === "beforeDrain" ? cause : []));
    assert.deepEqual(causes, ["recycle", "resize", "deletion", "deletion", "deletion"]);
  });

  it("are repeated until they pass, which takes nothing from the drain's time", async () => {
    const { scene, own } = await hooked({ drain: { timeout: "10m" } });
    const until = scene.sim.clock.now() + HOUR;
    own.accepts = ({ hook }) => hook !== "beforeDrain" || scene.sim.clock.now() > until;
    await scene.sim.run(scene.startUp(NEW).done, 3 * HOUR);
    assert.deepEqual(new Set(scene.versions), new Set([NEW.version]));
  });

  for (const point of ["beforeDrain", "afterDrain", "afterReady"])
    it(`stop the work when ${point} fails, even with force, until a person tries again`, async () => {
      const own = service(({ hook }) => hook !== point);
      const scene = await Scene.ready({ drain: { onTimeout: "force", timeout: "1m" } }, { post: own.post });
      await scene.app("api", 6);
      const old = scene.names;
      const failure = await scene.failingUp({ ...NEW, hooks: { [point]: [{ http: own.http, timeout: "40m" }] } });
      assert.match(failure, new RegExp(`hook ${point}\\[0\\] for .* has failed.*it answers 503`));
      own.accepts = () => true;
      await scene.once();
      assert.deepEqual(
        scene.names.filter((name) => old.includes(name)),
        old,
      );
      await scene.command("resume");
      assert.deepEqual(new Set(scene.versions), new Set([NEW.version]));
    });
});

describe("a compute class's hooks", () => {
  it("run for the nodes that it buys and consolidates away, and stay out of its custom resource", async () => {
    const own = service();
    const each = [{ http: own.http }];
    const hooks = { beforeDrain: each, afterReady: each };
    const batch = new ClassScene({ priorities: [{ machineType: "n2-standard-4" }], hooks }, { post: own.post });
    await batch.serve("job", 1);
    batch.sim.scale("job", 0);
    batch.startController();
    await batch.sim.until(() => !batch.machines.length, HOUR);
    assert.deepEqual(
      own.accepted.map(({ hook, cause }) => `${hook} ${cause}`),
      ["afterReady launch", "beforeDrain unneeded"],
    );
    assert.ok(!JSON.stringify([...batch.sim.plane.classes.all]).includes(own.http.url));
  });
});

describe("a pre-drain annotation", () => {
  it("keeps every pod on its node until its owner removes it", async () => {
    const scene = await Scene.ready();
    await scene.app("api", 9);
    const node = scene.names.at(-1) ?? "";
    const pods = scene.sim.view.pods.by("node", node);
    scene.sim.annotate(node, { [`${PRE_DRAIN}ceph`]: "" });
    const failure = await scene.sim.run(scene.startUp(NEW).done.catch(String), 3 * HOUR);
    assert.match(String(failure), /waits for annotation pre-drain.nodepools.internal\/ceph/);
    assert.ok(pods.every((pod) => scene.sim.view.pods.get(pod.uid)?.ready));
    scene.sim.annotate(node, { [`${PRE_DRAIN}ceph`]: null });
    await scene.once();
    assert.deepEqual(new Set(scene.versions), new Set([NEW.version]));
  });
});
