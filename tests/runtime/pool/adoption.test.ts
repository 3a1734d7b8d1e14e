import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { GROUP, Label } from "../../../sdk/spec/names.js";
import { A, B, Scene } from "../../support/scene.js";
import { cordoned, first, NEW } from "../../support/shorthand.js";

async function serving(...args: Parameters<typeof Scene.ready>) {
  const scene = await Scene.ready(...args);
  await scene.app("api", 4);
  return scene;
}

const podsOf = ({ sim }: Scene) => sim.podsOf("api").map(({ uid }) => uid);
const machinesOf = ({ sim }: Scene) => sim.cloud.machines.map(({ id }) => id);
const BLUE_GREEN = { upgradeSettings: { strategy: "BLUE_GREEN" }, detach: true } as const;

describe("adopting nodes", () => {
  it("replaces no machine and moves no pod, also in an autoscaled pool", async () => {
    for (const size of [{}, { nodeCount: undefined, autoscaling: { maxNodeCount: 9 } }]) {
      const old = await serving();
      const before = [podsOf(old), machinesOf(old)];
      const next = await old.successor(size);
      await next.up();
      await next.up();
      assert.deepEqual([podsOf(next), machinesOf(next)], before);
      assert.deepEqual([next.status.phase, next.names.length, next.machines.length], ["Ready", 3, 3]);
    }
  });

  it("rolls nodes that differ, and can roll that back", async () => {
    const old = await serving();
    const before = machinesOf(old);
    const next = await old.successor({ ...NEW, ...BLUE_GREEN });
    await next.up();
    assert.equal(next.status.phase, "Soaking");
    await next.command("rollback");
    assert.deepEqual([machinesOf(next), cordoned(next)], [before, []]);
  });

  it("buys the old kind of machine again when a surge is rolled back", async () => {
    const next = await (await serving()).successor({ ...NEW, nodeConfig: { machineType: "n2-standard-8" } });
    const up = next.startUp();
    await next.sim.until(
      () => next.sim.pools.has("next") && next.sim.pools.get("next")?.status && next.status.done === 1,
    );
    up.kill();
    await next.command("rollback");
    assert.deepEqual(next.versions, ["1.33.1", "1.33.1", "1.33.1"]);
    assert.deepEqual([...new Set(next.machines.map(({ machineType }) => machineType))], ["n2-standard-4"]);
  });

  it("replaces an adopted machine that is lost, and removes its node", async () => {
    const next = await (await serving()).successor();
    await next.up();
    const lost = first(next.names);
    next.sim.cloud.preempt(lost);
    await next.sim.advance(2 * MINUTE);
    await next.up();
    assert.deepEqual([next.names.length, next.names.includes(lost)], [3, false]);
  });

  it("refuses, with nothing changed, what the pool could not keep or must not take", async () => {
    const next = await (await serving()).successor();
    const { input } = next;
    const refusalOf = (changes: object) => next.failingUp({ ...input, ...changes });
    assert.match(await refusalOf({ nodeCount: 2 }), /raise nodeCount to 3/);
    assert.match(await refusalOf({ nodeLocations: [B] }), new RegExp(`in ${A}: add it to nodeLocations`));
    assert.match(await refusalOf({ adopt: { nodeSelector: { team: "none" } } }), /selects no node/);
    await Scene.ready({ name: "other", nodeCount: 1 }, { sim: next.sim });
    assert.match(await refusalOf({ nodeCount: 4 }), /of another pool/);
    const labels = { "node-role.kubernetes.io/control-plane": "" };
    next.sim.addNode({ name: "control", labels });
    assert.match(await refusalOf({ adopt: { nodeSelector: labels } }), /of the control plane/);
    assert.deepEqual([next.machines, next.names, next.sim.pools.has("next")], [[], [], false]);
  });
});

describe("abandoning a pool", () => {
  it("leaves its nodes with their own labels and none of our marks, even in a soak", async () => {
    const scene = await serving({ ...BLUE_GREEN, nodeConfig: { machineType: "n2-standard-4", labels: { team: "a" } } });
    await scene.up(NEW);
    const before = [podsOf(scene), machinesOf(scene)];
    await scene.sim.run(scene.startAbandon().done);
    assert.deepEqual([podsOf(scene), machinesOf(scene)], before);
    for (const node of scene.sim.view.nodes.all()) {
      assert.deepEqual([node.labels.team, node.unschedulable, node.taints], ["a", false, []]);
      const keys = Object.keys({ ...node.labels, ...node.annotations });
      const ours = [Label.recyclingPool, Label.excludeFromLoadBalancers] as string[];
      assert.deepEqual(
        keys.filter((key) => key.startsWith(GROUP) || ours.includes(key)),
        [],
      );
    }
    assert.deepEqual([scene.machines, scene.sim.pools.size, scene.sim.plane.secrets.all.size], [[], 0, 0]);
  });

  it("lets a machine that is on its way join first", async () => {
    const scene = await serving();
    const up = scene.startUp({ nodeCount: 4 });
    await scene.sim.until(() => scene.status.record.launches.length);
    up.kill();
    await scene.sim.run(scene.startAbandon().done);
    assert.deepEqual([scene.sim.view.nodes.all().length, scene.names, scene.machines], [4, [], []]);
  });
});
