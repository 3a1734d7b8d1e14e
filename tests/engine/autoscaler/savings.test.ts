import assert from "node:assert/strict";
import { DAY, HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { Annotation, Label } from "../../../sdk/spec/names.js";
import { appsOf, boundOf } from "../../bench/cost-workloads.js";
import type { ClassScene } from "../../support/class-scene.js";
import { first, recorded } from "../../support/shorthand.js";
import { controlled, FOUR, N2, N2D, SPOT_N2, WHOLE } from "./support.js";

const E2 = { machineFamily: "e2" };

/** The pods that the scheduler finds no node for from now on. */
function unschedulableIn({ sim }: ClassScene) {
  const names = new Set<string>();
  sim.onStep(() => sim.view.pods.by("node", "").forEach((pod) => pod.unschedulable && names.add(pod.name)));
  return names;
}

/** One large node, left with a single pod. */
async function shrunk(...args: Parameters<typeof controlled>) {
  const batch = await controlled(...args);
  batch.ask("app", 30, 1000, { placement: { requests: { cpu: 1000, memory: 3 * 2 ** 30 } } });
  await batch.untilServed("app");
  batch.sim.scale("app", 1);
  return batch;
}

const reasonsOf = ({ status }: ClassScene) => String(status?.staying?.map(({ reason }) => reason));

describe("consolidation by price", () => {
  it("swaps a node for a cheaper one, which joins first, and only after the delay", async () => {
    const batch = await shrunk([E2]);
    const unschedulable = unschedulableIn(batch);
    await batch.sim.advance(9 * MINUTE);
    assert.deepEqual(batch.machines, ["e2-standard-32"]);
    assert.match(reasonsOf(batch), /It goes at .*, after consolidationDelayMinutes/);
    await batch.sim.advance(HOUR);
    assert.deepEqual([batch.machines, unschedulable.size], [["e2-standard-2"], 0]);
    assert.match(
      String(batch.status?.decisions),
      /Adding e2-standard-2 .* in place of .*, for \$0.067\/h instead of \$1.07\/h/,
    );
  });

  it("merges nodes of which none could be swapped alone", async () => {
    const batch = await controlled([{ machineFamily: "n2", minCores: 4 }]);
    for (const name of ["a", "b", "c"]) {
      batch.ask(name, 1, 2100);
      await batch.untilServed(name);
    }
    assert.equal(batch.machines.length, 3);
    await batch.sim.advance(HOUR);
    assert.deepEqual(batch.machines, ["n2-highcpu-8"]);
  });

  it("removes a node that is well used if its pods fit elsewhere, but not above a given threshold", async () => {
    for (const [consolidationThreshold, nodes] of [
      [undefined, 2],
      [50, 3],
    ] as const) {
      const batch = await controlled([FOUR], { autoscalingPolicy: { consolidationThreshold } });
      batch.ask("filler", 3, 1200, { placement: { hostPorts: ["TCP/80"] } });
      await batch.untilServed("filler");
      batch.ask("app", 12, 600);
      await batch.untilServed("app");
      batch.sim.scale("filler", 0);
      await batch.sim.advance(HOUR);
      assert.equal(batch.machines.length, nodes);
    }
  });

  it("never takes a worse rule for being cheaper, nor a better one without active migration", async () => {
    const worse = await shrunk([{ machineType: "n2-standard-32" }, E2]);
    await worse.sim.advance(HOUR);
    assert.deepEqual(worse.machines, ["n2-standard-32"]);

    const better = await controlled([SPOT_N2, N2D]);
    better.sim.cloud.stock("n2", 0);
    better.ask("app", 20);
    await better.untilServed("app");
    better.sim.cloud.stock("n2", Infinity);
    better.sim.scale("app", 1);
    await better.sim.advance(HOUR);
    assert.deepEqual([better.families, better.status?.cost?.rules], [["n2d"], [{ rule: 1, nodes: 1, share: 1 }]]);
  });

  it("leaves the node as it is while the cheaper machine is sold out, and asks ever less often", async () => {
    const batch = await shrunk([N2]);
    batch.sim.cloud.stock("n2", 0);
    const evictions = recorded(batch.scene, "evict");
    await batch.sim.advance(DAY);
    assert.deepEqual([batch.machines.length, evictions.length], [1, 0]);
    assert.ok(batch.scene.output.filter((line) => line.includes("in place of")).length <= 7);
  });

  it("grows a pool for a waiting pod while a node of that pool is still being drained", async () => {
    const batch = await controlled([FOUR]);
    batch.ask("filler", 2, WHOLE);
    await batch.untilServed("filler");
    batch.ask("slow", 2, 100, { gracePeriod: HOUR, stop: HOUR });
    batch.sim.scale("filler", 0);
    await batch.sim.until(() => batch.sim.podsOf("slow").some((pod) => pod.deletingAt), HOUR);
    batch.sim.scale("filler", 2);
    await batch.sim.until(() => batch.isServed("filler"), 5 * MINUTE);
  });

  it("finishes a swap that another runner has begun", async () => {
    const batch = await shrunk([E2]);
    await batch.sim.until(() => batch.machines.length === 2);
    batch.controller.stop();
    batch.startController();
    await batch.sim.advance(5 * MINUTE);
    assert.deepEqual([batch.machines, batch.sim.cloud.history.length], [["e2-standard-2"], 2]);
  });

  it("gives a node its hostname back when its removal is called off", async () => {
    const batch = await controlled([FOUR]);
    const selector = [{ key: "app", operator: "In" as const, values: ["spread"] }];
    const spread = [{ selector, topologyKey: Label.hostname, maxSkew: 1, honorAffinity: true, honorTaints: false }];
    batch.ask("filler", 2, WHOLE);
    await batch.untilServed("filler");
    batch.ask("spread", 2, 100, { placement: { spread } });
    batch.sim.scale("filler", 0);
    const hidden = () => batch.sim.view.nodes.all().filter(({ labels }) => !labels[Label.hostname]);
    await batch.sim.until(() => hidden().length, HOUR);
    const { name } = first(hidden());
    batch.sim.deploy({ name: "late", kind: "Pod", node: name });
    await batch.sim.advance(MINUTE);
    assert.equal(batch.sim.view.nodes.get(name)?.labels[Label.hostname], name);
  });

  for (const workload of ["w1", "w2", "7"]) {
    it(`follows workload ${workload} down to near the bound, with few evictions and no pod unschedulable`, async () => {
      const batch = await controlled([E2, N2, N2D], { autoscalingPolicy: { consolidationDelayMinutes: 1 } });
      const apps = appsOf(workload);
      for (const { name, replicas, cpu, mem } of apps)
        batch.ask(name, replicas, cpu, { placement: { requests: { cpu, memory: mem * 2 ** 20 } } });
      await batch.sim.until(() => apps.every(({ name }) => batch.isServed(name)), HOUR);
      const [unschedulable, evictions] = [unschedulableIn(batch), recorded(batch.scene, "evict")];
      for (const { name, after } of apps) batch.sim.scale(name, after);
      await batch.sim.advance(HOUR);
      const overBound = (batch.status?.cost?.hourly ?? NaN) / boundOf(apps, "after", false);
      const staying = apps.reduce((sum, { after }) => sum + after, 0);
      assert.ok(overBound < 1.2 && evictions.length < staying, `${overBound}, with ${evictions.length} evictions`);
      assert.equal(unschedulable.size, 0);
    });
  }

  it("buys and removes no node in a loop through a day of rising and falling demand", async () => {
    const batch = await controlled([E2], { headroom: { cpu: "2" } });
    const apps = [500, 1000, 2500].map((cpu, index) => ({
      name: `app-${index}`,
      cpu,
      memory: (5 - 2 * index) * 2 ** 30,
    }));
    for (const { name, ...requests } of apps) batch.ask(name, 2, 0, { placement: { requests } });
    for (let hour = 0; hour < 24; hour += 2) {
      const replicas = Math.round(12 - 10 * Math.cos((2 * Math.PI * hour) / 24));
      for (const { name } of apps) batch.sim.scale(name, replicas);
      await batch.sim.advance(HOUR);
      const settled = [batch.sim.cloud.history.length, batch.machines];
      await batch.sim.advance(HOUR);
      assert.deepEqual([batch.sim.cloud.history.length, batch.machines], settled, `in hour ${hour + 1}`);
    }
    const lives = batch.sim.cloud.history.map(({ createdAt, goneAt = Infinity }) => goneAt - createdAt);
    assert.ok(lives.length < 40 && lives.every((life) => life > 10 * MINUTE), String(lives));
  });
});

describe("a class's status", () => {
  it("gives the list price, the shares and the waste, and says why each node stays", async () => {
    const batch = await controlled([{ ...FOUR, spot: true }, FOUR]);
    batch.sim.cloud.stock("n2", 1, { spot: true });
    batch.ask("pinned", 1, WHOLE, { safeToEvict: false });
    batch.ask("plain", 2, WHOLE);
    await batch.untilServed("plain");
    batch.sim.annotate(first(batch.sim.podsOf("plain")).node ?? "", { [Annotation.scaleDownDisabled]: "true" });
    await batch.sim.advance(5 * MINUTE);
    const rules = [
      { rule: 0, nodes: 1, share: 0.19 },
      { rule: 1, nodes: 2, share: 0.81 },
    ];
    assert.deepEqual(batch.status?.cost, {
      hourly: 0.4806,
      spotShare: 0.19,
      wasteShare: 0.45,
      rules,
      unpricedNodes: 0,
    });
    assert.match(
      reasonsOf(batch),
      /annotated .*scale-down-disabled,Its pods fit neither.*,Pod default\/pinned-\S+ is marked as not safe/,
    );
  });

  it("keeps its real purchases among the decisions while a better rule stays sold out", async () => {
    const batch = await controlled([SPOT_N2, N2], { activeMigration: { optimizeRulePriority: true } });
    batch.sim.cloud.stock("n2", 0, { spot: true });
    batch.ask("app", 1);
    await batch.sim.advance(6 * HOUR);
    assert.match(String(batch.status?.decisions), /Adding n2-\S+ in .* by priorities\[1\]/);
  });
});
