import assert from "node:assert/strict";
import type { WorkloadSpec } from "../../../sdk/simulator/index.js";
import type { ClassInput } from "../../../sdk/spec/compute-class.js";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Annotation, GPU_RESOURCE } from "../../../sdk/spec/names.js";
import type { ClassScene } from "../../support/class-scene.js";
import { A } from "../../support/scene.js";
import { first, recorded } from "../../support/shorthand.js";
import { classOf, controlled, FOUR, MIGRATING, N2, N2D, type Rules, SPOT_N2, WHOLE } from "./support.js";

const namesOf = ({ sim }: ClassScene) => sim.view.nodes.all().map(({ name }) => name);

/** Two nodes with one such pod each. */
async function twoNodes(cpu: number, pod: Partial<WorkloadSpec> = {}, more: Partial<ClassInput> = {}) {
  const batch = await controlled([FOUR], more);
  batch.ask("filler", 2, WHOLE);
  await batch.untilServed("filler");
  batch.sim.scale("filler", 0);
  for (const [index, node] of namesOf(batch).entries()) batch.ask(`work${index}`, 1, cpu, { node, ...pod });
  return batch;
}

async function nodesAfter(batch: ClassScene, minutes: number) {
  await batch.sim.advance(minutes * MINUTE);
  return batch.machines.length;
}

describe("consolidation", () => {
  it("removes unused nodes after the delay, and then their pool", async () => {
    const autoscalingPolicy = { consolidationDelayMinutes: 5, consolidationThreshold: 70 };
    const batch = await controlled([N2, N2D], { autoscalingPolicy });
    await batch.serve("work", 2, WHOLE);
    batch.sim.scale("work", 0);
    assert.ok(await nodesAfter(batch, 4.9));
    assert.deepEqual([await nodesAfter(batch, 1), batch.createdPools, namesOf(batch)], [0, [], []]);
  });

  it("leaves an empty node alone while it holds the local volume of a StatefulSet that is scaled to zero", async () => {
    const batch = await controlled([FOUR]);
    await batch.serve("work", 1, WHOLE);
    batch.ask("db", 1, 100, { kind: "StatefulSet", volume: { local: true } });
    await batch.untilServed("db");
    for (const workload of ["work", "db"]) batch.sim.scale(workload, 0);
    const patches = recorded(batch.scene, "patchNode");
    assert.equal(await nodesAfter(batch, 90), 1);
    assert.ok(patches.every(({ after }) => !after.unschedulable));
  });

  it("moves pods together only where both CPU and memory are under the threshold", async () => {
    const under = (consolidationThreshold: number) => ({ autoscalingPolicy: { consolidationThreshold } });
    const hungry = { placement: { requests: { cpu: 100, memory: 5 * 2 ** 30 } } };
    assert.equal(await nodesAfter(await twoNodes(1500, {}, under(40)), 30), 1);
    assert.equal(await nodesAfter(await twoNodes(1500, {}, under(30)), 30), 2);
    assert.equal(await nodesAfter(await twoNodes(0, hungry, under(30)), 30), 2);
  });

  it("judges a node with GPUs by them alone", async () => {
    for (const [gpuConsolidationThreshold, left] of [
      [50, 2],
      [0, 1],
    ]) {
      const batch = await controlled([{ machineType: "g2-standard-24" }], {
        autoscalingPolicy: { gpuConsolidationThreshold },
      });
      const placement = { requests: { cpu: 100, [GPU_RESOURCE]: 1 } };
      await batch.serve("train", 3, 0, { placement });
      const nodes = batch.sim.podsOf("train").map(({ node }) => node);
      batch.sim.scale("train", 0);
      for (const node of new Set(nodes)) batch.ask(`on-${node}`, 1, 0, { node, placement });
      assert.equal(await nodesAfter(batch, 30), left);
    }
  });

  it("leaves pods that do not fit elsewhere", async () => {
    const batch = await twoNodes(2100, {}, { autoscalingPolicy: { consolidationThreshold: 70 } });
    assert.deepEqual([await nodesAfter(batch, 30), batch.sim.cloud.history.length], [2, 2]);
  });

  it("counts the delay across a restart", async () => {
    const batch = await twoNodes(500);
    await batch.sim.advance(8 * MINUTE);
    batch.controller.stop();
    batch.startController();
    assert.equal(await nodesAfter(batch, 4), 1);
  });

  it("leaves a node that is marked to stay, and pods whose budget is shut", async () => {
    const marked = await twoNodes(500);
    for (const name of namesOf(marked)) marked.sim.annotate(name, { [Annotation.scaleDownDisabled]: "true" });
    const shut = await twoNodes(500, { labels: { app: "work" } });
    shut.sim.addBudget({ name: "work", maxUnavailable: 0 });
    assert.deepEqual([await nodesAfter(marked, 30), await nodesAfter(shut, 30)], [2, 2]);
  });

  it("takes the unused node, and not the one that its forged marks name", async () => {
    const batch = await twoNodes(WHOLE);
    const [unused = "", busy = ""] = namesOf(batch);
    batch.sim.scale("work0", 0);
    await batch.sim.advance(MINUTE);
    batch.controller.stop();
    await batch.sim.advance(20 * MINUTE);
    batch.sim.annotate(unused, { [Annotation.marks]: JSON.stringify({ machine: busy }) });
    const evictions = recorded(batch.scene, "evict");
    const controller = batch.startController();
    // The forger is as quick as the runner that would mend the marks.
    controller.connection.intercept(({ method }, proceed) =>
      method === "patchNode" && batch.sim.elapsed < 60 * MINUTE ? Promise.reject(new Error("overtaken")) : proceed(),
    );
    await batch.sim.advance(HOUR);
    assert.deepEqual([namesOf(batch), evictions], [[busy], []]);
  });

  const PROTECTED: Record<string, Partial<WorkloadSpec>> = {
    "a pod that is not safe to evict": { safeToEvict: false },
    "a Job's pod": { kind: "Job" },
    "a pod with no controller": { kind: "Pod" },
    "a pod that writes to a hostPath": { hostPaths: ["/data"] },
    "a pod with a local volume": { kind: "StatefulSet", volume: { local: true } },
    "a pod whose constraints it cannot judge": { placement: { unsupported: "a scheduler of its own" } },
  };
  for (const [what, pod] of Object.entries(PROTECTED)) {
    it(`leaves ${what}`, async () => {
      const batch = await twoNodes(500, pod);
      const evictions = recorded(batch.scene, "evict");
      assert.deepEqual([await nodesAfter(batch, 15), evictions], [2, []]);
      assert.doesNotMatch(batch.scene.text, /Removing/);
    });

    it(`backs out when ${what} arrives between the decision and the cordon`, async () => {
      const batch = await controlled([FOUR]);
      await batch.serve("work", 1);
      const node = first(namesOf(batch));
      batch.sim.scale("work", 0);
      await batch.sim.until(() => batch.scene.text.includes("Removing"), HOUR);
      batch.ask("late", 1, 500, { node, ...pod });
      await batch.sim.advance(5 * MINUTE);
      assert.deepEqual([namesOf(batch), batch.sim.view.nodes.get(node)?.unschedulable], [[node], false]);
    });
  }

  it("moves a Job's pod that is marked safe to evict", async () => {
    assert.equal(await nodesAfter(await twoNodes(500, { kind: "Job", safeToEvict: true }), 15), 1);
  });
});

describe("active migration", () => {
  /** Pods on the second rule, with the first back in stock. */
  async function fallenBack(rules: Rules, replicas: number, pod = {}, more: Partial<ClassInput> = MIGRATING) {
    const batch = await controlled(rules, more);
    const { machineFamily = "e2", spot } = first(rules);
    batch.sim.cloud.stock(machineFamily, 0, { spot });
    await batch.serve("work", replicas, WHOLE, pod);
    batch.sim.addBudget({ name: "work" });
    return Object.assign(batch, { restock: (count = 100) => batch.sim.cloud.stock(machineFamily, count, { spot }) });
  }
  const FOUR_D = { machineType: "n2d-standard-4" };

  it("moves from N2D to N2 once that is back, a node at a time and the new one first", async () => {
    const batch = await fallenBack([N2, FOUR_D], 3);
    batch.sim.onStep(() => {
      const pods = batch.sim.podsOf("work");
      assert.ok(pods.filter((pod) => pod.ready).length >= 2 && !pods.some((pod) => pod.unschedulable));
    });
    batch.restock();
    await batch.sim.advance(20 * MINUTE);
    assert.deepEqual([batch.families, batch.machines.length, batch.createdPools.length], [["n2"], 3, 1]);
  });

  it("takes a rule with no family for E2, and not for any Spot pool", async () => {
    const batch = await fallenBack([{ spot: true }, SPOT_N2], 1);
    batch.restock();
    await batch.sim.advance(20 * MINUTE);
    assert.deepEqual(batch.families, ["spot e2"]);
  });

  it("disturbs nothing while the better rule is refused", async () => {
    const batch = await fallenBack([N2, N2D], 2);
    const touched = [recorded(batch.scene, "evict"), recorded(batch.scene, "deleteMachine")];
    const creates = recorded(batch.scene, "createMachine");
    await batch.sim.advance(HOUR);
    assert.deepEqual(touched, [[], []]);
    assert.ok(creates.length < 20, `${creates.length} probes in an hour`);
  });

  for (const [when, rules, pod, more] of [
    ["unless it is asked for", [N2, N2D], {}, {}],
    ["for a pod that is not safe to evict", [N2, N2D], { safeToEvict: false }, MIGRATING],
    ["to another architecture", [{ machineFamily: "c4a" }, N2D], {}, MIGRATING],
    [
      "to a machine that cannot attach the disk",
      [{ machineFamily: "c4" }, N2D],
      { volume: { zone: A, diskType: "pd-balanced" } },
      MIGRATING,
    ],
  ] as const) {
    it(`does not happen ${when}`, async () => {
      const batch = await fallenBack([...rules], 1, pod, more);
      batch.restock();
      await batch.sim.advance(20 * MINUTE);
      assert.deepEqual([batch.families, batch.sim.cloud.history.length], [["n2d"], 1]);
    });
  }

  it("waits for a budget to open", async () => {
    const batch = await fallenBack([N2, FOUR_D], 2);
    batch.sim.addBudget({ name: "work", maxUnavailable: 0 });
    batch.restock();
    await batch.sim.advance(20 * MINUTE);
    assert.deepEqual(batch.families, ["n2d"]);
    batch.sim.addBudget({ name: "work" });
    await batch.sim.advance(20 * MINUTE);
    assert.deepEqual(batch.families, ["n2"]);
  });

  it("keeps to the least age of a node, and to the moves of an hour", async () => {
    const batch = await fallenBack(
      [N2, FOUR_D],
      2,
      {},
      { ...MIGRATING, migrationLimits: { minNodeAge: "30m", nodesPerHour: 1 } },
    );
    const evictions = recorded(batch.scene, "evict");
    batch.restock();
    for (const [minutes, moved] of [
      [25, 0],
      [55, 1],
      [25, 2],
    ] as const) {
      await batch.sim.advance(minutes * MINUTE);
      assert.equal(evictions.length, moved);
    }
  });

  it("tries ever more rarely while Spot comes and goes every ten minutes", async () => {
    const batch = await fallenBack([SPOT_N2, FOUR], 2);
    const evictions = recorded(batch.scene, "evict");
    for (let round = 0; round < 12; round++) {
      batch.restock();
      await batch.sim.advance(10 * MINUTE);
      batch.restock(0);
      for (const { name, spot } of batch.sim.cloud.machines) if (spot) batch.sim.cloud.preempt(name);
      await batch.sim.advance(10 * MINUTE);
    }
    assert.ok(evictions.length > 0 && evictions.length <= 8, `${evictions.length} moves in four hours`);
    assert.ok(batch.isServed("work"));
  });

  it("is seen through by the run that changes the rules", async () => {
    const batch = classOf([FOUR_D], MIGRATING);
    await batch.serve("work", 3, WHOLE);
    batch.sim.addBudget({ name: "work" });
    batch.sim.setConduct("work", { start: 2 * MINUTE });
    await batch.up({ priorities: [FOUR, FOUR_D] });
    assert.deepEqual([batch.families, batch.createdPools.length], [["n2"], 1]);
  });
});
