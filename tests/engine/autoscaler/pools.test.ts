import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import { A, B, Scene } from "../../support/scene.js";
import { first, FOR_DAYS, NEW, OLD, times } from "../../support/shorthand.js";
import { classOf, controlled, FOUR, N2, N2D, NO_CREATION, WHOLE } from "./support.js";

const BIG = { placement: { requests: { cpu: WHOLE } } };
const ONE = { autoscaling: { maxNodeCount: 1 } };

describe("a pod that requests ephemeral storage", () => {
  it("gets a machine from a class that has none yet, if its disk is large enough", async () => {
    const batch = classOf([N2]);
    const asking = (gb: number) => ({ placement: { requests: { cpu: 1000, "ephemeral-storage": gb * 2 ** 30 } } });
    batch.ask("large", 1, 1000, asking(90));
    await batch.up();
    assert.deepEqual(batch.families, []);
    await batch.serve("small", 1, 1000, asking(10));
    assert.deepEqual(batch.families, ["n2"]);
  });
});

describe("a class with pools of the user's own", () => {
  it("fills a named pool, then N2, then N2D", async () => {
    const batch = classOf([{ nodepools: ["manually-created-pool"] }, N2, N2D]);
    await batch.tie("manually-created-pool", "c2-standard-4", ONE);
    await batch.serve("one", 1, WHOLE);
    assert.deepEqual(batch.families, ["c2"]);
    await batch.serve("two", 1, WHOLE);
    batch.sim.cloud.stock("n2", 0);
    await batch.serve("three", 1, WHOLE);
    assert.deepEqual(batch.families, ["c2", "n2", "n2d"]);
  });

  it("uses one rule's pools in any order, and a later rule's only after them", async () => {
    const batch = classOf([{ nodepools: ["pool1", "pool2"] }, { nodepools: ["pool3"] }], NO_CREATION);
    await batch.tie("pool1", "c2-standard-4", ONE);
    await batch.tie("pool2", "n2-standard-4", ONE);
    await batch.tie("pool3", "e2-standard-4");
    await batch.serve("one", 2, WHOLE);
    assert.deepEqual(batch.families, ["c2", "n2"]);
    await batch.serve("two", 1, WHOLE);
    assert.deepEqual(batch.families, ["c2", "e2", "n2"]);
  });

  it("ranks them by the rule that they meet, and takes any other only under ScaleUpAnyway", async () => {
    const batch = classOf([N2, N2D], NO_CREATION);
    for (const family of ["e2", "n2d", "n2"]) await batch.tie(`own-${family}`, `${family}-standard-4`, ONE);
    await batch.serve("one", 1, WHOLE);
    assert.deepEqual(batch.families, ["n2"]);
    batch.ask("two", 2, WHOLE);
    await batch.up();
    assert.deepEqual(batch.families, ["n2", "n2d"]);
    await batch.up({ whenUnsatisfiable: "ScaleUpAnyway" });
    assert.deepEqual([batch.families, batch.createdPools], [["e2", "n2", "n2d"], []]);
  });

  it("does not grow a pool that lacks the taint, and says so", async () => {
    const batch = classOf([{ nodepools: ["loose", "absent"] }], NO_CREATION);
    await batch.tie("loose", "", { nodeConfig: { ...FOUR, taints: [] } });
    batch.ask("work", 1);
    await batch.up();
    assert.deepEqual(batch.machines, []);
    assert.match(batch.scene.text, /Pool loose is not used: it needs the label and the NoSchedule taint/);
    assert.match(batch.scene.text, /Pool absent does not exist/);
  });

  it("buys each machine once while another of its pools does not answer", async () => {
    const batch = classOf([FOUR, N2D], {}, { latency: 20 });
    const silent = await batch.tie("silent", "c2-standard-4");
    const holder = silent.startUp({ autoscaling: { minNodeCount: 1, maxNodeCount: 5 } });
    await batch.sim.until(() => silent.machines.length);
    holder.kill();
    silent.startUp({ autoscaling: { maxNodeCount: 4 } });
    batch.startUp();
    await batch.sim.advance(MINUTE);
    batch.ask("work", 1, WHOLE);
    await batch.untilServed("work");
    batch.sim.scale("work", 2);
    batch.startController();
    await batch.untilServed("work");
    assert.deepEqual(batch.machines, ["c2-standard-4", "n2-standard-4"]);
  });
});

describe("an autoscaled pool with no class", () => {
  it("grows from zero to its maximum, and shrinks to its minimum", async () => {
    const scene = await Scene.ready({ autoscaling: { maxNodeCount: 3 } }, FOR_DAYS);
    scene.sim.deploy({ name: "work", replicas: 5, ...BIG });
    await scene.once();
    assert.equal(scene.nodes.length, 3);
    await scene.up({ autoscaling: { minNodeCount: 1, maxNodeCount: 3 } });
    scene.startController();
    scene.sim.scale("work", 0);
    await scene.sim.advance(30 * MINUTE);
    assert.deepEqual([scene.nodes.length, scene.sim.cloud.history.length], [1, 3]);
    scene.guard.assertNoLeak();
  });

  it("keeps to a total, and turns to another zone when one is sold out", async () => {
    const scene = await Scene.ready({ nodeLocations: [A, B], autoscaling: { totalMaxNodeCount: 3 } }, FOR_DAYS);
    scene.sim.cloud.stock("n2", 0, { zone: A });
    scene.sim.deploy({ name: "work", replicas: 5, ...BIG });
    await scene.once();
    assert.deepEqual(
      scene.machines.map(({ zone }) => zone),
      times(3, B),
    );
  });

  it("uses its own fallback rules", async () => {
    const scene = await Scene.ready({ autoscaling: { maxNodeCount: 3 }, fallback: [N2D] }, FOR_DAYS);
    scene.sim.cloud.stock("n2", 0);
    scene.sim.deploy({ name: "work", replicas: 2, ...BIG });
    await scene.once();
    assert.deepEqual(
      scene.machines.map(({ machineType }) => machineType),
      times(2, "n2d-standard-4"),
    );
  });

  it("does not grow for the pods of a class, nor a class for its pods", async () => {
    const batch = classOf([N2D]);
    await batch.scene.up({ nodeCount: undefined, autoscaling: { maxNodeCount: 3 } });
    batch.startController();
    await batch.serve("classed", 1);
    assert.deepEqual(batch.families, ["n2d"]);
    batch.sim.deploy({ name: "plain" });
    await batch.untilServed("plain");
    assert.deepEqual([batch.families, batch.machines.length], [["n2", "n2d"], 2]);
  });

  it("serves the class named default, whose own nodes take pods that ask for nothing", async () => {
    const batch = classOf([N2, N2D], { name: "default" });
    await batch.scene.up({ nodeCount: undefined, ...ONE });
    batch.sim.cloud.stock("n2-highcpu-4", 0);
    batch.sim.cloud.stock("n2-highcpu-8", 0);
    batch.sim.deploy({ name: "plain", replicas: 2, ...BIG });
    await batch.up();
    await batch.untilServed("plain");
    assert.deepEqual([batch.scene.nodes.length, batch.families], [1, ["n2", "n2d"]]);
  });
});

describe("a class", () => {
  it("writes nothing while it is idle, with nodes or with a pod that none can fit", async () => {
    const batch = await controlled([FOUR]);
    batch.ask("work", 2, WHOLE);
    batch.ask("giant", 1, 64_000);
    await batch.sim.advance(5 * MINUTE);
    const writes: string[] = [];
    batch.controller.connection.intercept(({ port, method, writes: writing }, proceed) => {
      if (writing && port !== "leases") writes.push(`${port}.${method}`);
      return proceed();
    });
    await batch.sim.advance(2 * HOUR);
    assert.deepEqual(writes, []);
  });

  it("rolls its pools when its version changes, and replaces nothing when its labels do", async () => {
    const batch = classOf([FOUR], OLD);
    await batch.serve("work", 2, WHOLE);
    batch.sim.addBudget({ name: "work" });
    await batch.up({ nodePoolConfig: { nodeLabels: { team: "data" } } });
    assert.deepEqual([first(batch.sim.view.nodes.all()).labels.team, batch.sim.cloud.history.length], ["data", 2]);
    await batch.up(NEW);
    const versions = batch.sim.view.nodes.all().map(({ version }) => version);
    assert.deepEqual([versions, batch.sim.cloud.history.length], [times(2, NEW.version), 4]);
  });

  it("fails the run when its new version does not join, and keeps the old nodes", async () => {
    const batch = classOf([N2], OLD);
    await batch.serve("work", 1);
    batch.sim.cloud.behave(() => ({ neverJoins: true }));
    assert.match(await batch.scene.failure(batch.startUp(NEW)), /RolledBack/);
    assert.deepEqual([batch.machines.length, batch.isServed("work")], [1, true]);
  });

  it("takes its created pools with it when it is deleted, and leaves the user's", async () => {
    const batch = await controlled([{ nodepools: ["own"] }, N2D]);
    const own = await batch.tie("own", "n2-standard-4", ONE);
    await batch.serve("work", 2, WHOLE);
    batch.sim.scale("work", 0);
    await batch.destroy();
    await batch.sim.advance(5 * MINUTE);
    assert.deepEqual([batch.status, [...batch.sim.pools.keys()], batch.families], [undefined, ["own"], ["n2"]]);
    assert.equal(first(own.nodes).labels[Label.computeClass], "batch");
  });

  it("does not hold up a single run after its deletion was cut short", async () => {
    const batch = classOf([N2], {}, { leaseDuration: 15_000 });
    await batch.serve("work", 1);
    batch.sim.scale("work", 0);
    const deletion = batch.startDestroy();
    await batch.sim.until(() => batch.sim.view.nodes.all().some((node) => node.unschedulable));
    deletion.kill();
    await batch.scene.once();
    assert.deepEqual(batch.machines, []);
  });
});
