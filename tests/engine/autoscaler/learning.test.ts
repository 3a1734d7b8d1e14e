import assert from "node:assert/strict";
import { DAY, HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { GPU_RESOURCE, Label } from "../../../sdk/spec/names.js";
import type { ClassScene } from "../../support/class-scene.js";
import { Scene } from "../../support/scene.js";
import { first, FOR_DAYS } from "../../support/shorthand.js";
import { controlled, FOUR, MIGRATING, N2, N2D, SPOT_N2, WHOLE } from "./support.js";

const GPU_TAINT = { key: GPU_RESOURCE, value: "present", effect: "NoSchedule" } as const;

/** The pods wait for a scheduler that never places them, although they fit. */
function refuseToSchedule({ sim }: ClassScene, name: string) {
  sim.plane.scheduler.refuses = (pod) => pod.owner?.name === name;
}

function peakOf({ sim }: ClassScene) {
  const peak = { machines: 0 };
  sim.onStep(() => (peak.machines = Math.max(peak.machines, sim.cloud.machines.length)));
  return peak;
}

describe("a class that has seen a real node", () => {
  it("takes the next rule where that node has a taint which the pod does not tolerate", async () => {
    const batch = await controlled([N2, N2D]);
    batch.sim.cloud.behave(({ template }) =>
      template.nodeConfig.machineType.startsWith("n2-") ? { taints: [GPU_TAINT] } : undefined,
    );
    batch.ask("app", 1);
    await batch.untilServed("app");
    await batch.sim.advance(HOUR);
    assert.deepEqual([batch.sim.cloud.history.length, batch.families], [2, ["n2d"]]);
  });

  it("remembers it after the node, its pool and the runner have gone", async () => {
    const batch = await controlled([FOUR]);
    batch.sim.cloud.behave(() => ({ like: { labels: {}, allocatable: { cpu: 2000, memory: 2 ** 33, pods: 110 } } }));
    batch.ask("app", 1, WHOLE);
    await batch.sim.advance(HOUR);
    assert.deepEqual(batch.createdPools, []);
    batch.controller.stop();
    batch.startController();
    await batch.sim.advance(DAY);
    assert.equal(batch.sim.cloud.history.length, 1);
    assert.match(String(batch.status?.message), /requests do not fit/);
  });

  it("does the same for an autoscaled pool that has no class", async () => {
    const scene = await Scene.ready({ autoscaling: { maxNodeCount: 8 } }, FOR_DAYS);
    scene.sim.cloud.behave(() => ({ taints: [GPU_TAINT] }));
    scene.sim.deploy({ name: "app" });
    for (let run = 0; run < 4; run++) {
      await scene.once();
      await scene.sim.advance(HOUR);
    }
    assert.deepEqual([scene.sim.cloud.history.length, scene.machines.length], [1, 0]);
  });

  it("buys for a label that an agent gives every node, and not again for one that a person gave one node", async () => {
    const batch = await controlled([FOUR]);
    batch.ask("first", 1, WHOLE);
    await batch.untilServed("first");
    batch.sim.editNode(first(batch.sim.view.nodes.all()).name, { labels: { special: "yes" } });
    batch.ask("second", 1, WHOLE, { placement: { nodeSelector: { special: "yes" } } });
    await batch.sim.advance(DAY);
    assert.deepEqual([batch.sim.cloud.history.length, batch.machines.length], [2, 1]);
  });

  it("counts a DaemonSet's pod as it was admitted, also once the last such pod has gone", async () => {
    const batch = await controlled([N2]);
    const placement = { requests: { cpu: 1500 }, tolerations: [{ operator: "Exists" as const }] };
    batch.sim.deploy({ name: "agent", kind: "DaemonSet", placement });
    const template = first(batch.sim.view.daemonSets.all());
    batch.sim.view.daemonSets.put({ ...template, placement: { ...template.placement, requests: {} } });
    batch.ask("first", 1, 100);
    await batch.untilServed("first");
    batch.sim.scale("first", 0);
    await batch.sim.until(() => !batch.createdPools.length, HOUR);
    batch.ask("second", 1, WHOLE);
    await batch.untilServed("second");
    assert.deepEqual([batch.sim.cloud.history.length, batch.machines], [2, ["n2-highcpu-8"]]);
  });
});

describe("a pod that the scheduler never places", () => {
  it("costs at most two machines at once, with a growing pause, and then none", async () => {
    const batch = await controlled([N2], { autoscalingPolicy: { consolidationDelayMinutes: 1 } });
    const peak = peakOf(batch);
    refuseToSchedule(batch, "cursed");
    batch.ask("cursed", 1);
    await batch.sim.advance(DAY);
    const { history } = batch.sim.cloud;
    const pauses = history.slice(1).map(({ createdAt }, at) => createdAt - (history[at]?.createdAt ?? 0));
    assert.deepEqual([peak.machines, history.length, batch.machines], [2, 5, []]);
    assert.deepEqual(
      pauses,
      pauses.toSorted((a, b) => a - b),
    );
    assert.notEqual(history[0]?.machineType, history[1]?.machineType);
    assert.match(String(batch.status?.message), /have not taken or kept the pod 5 times.*`pulumi up`/);
  });

  it("holds up neither other pods, nor consolidation, nor migration", async () => {
    const batch = await controlled([SPOT_N2, N2], MIGRATING);
    refuseToSchedule(batch, "cursed");
    batch.sim.cloud.stock("n2", 0, { spot: true });
    batch.ask("cursed", 1, 100);
    batch.ask("giant", 1, 500_000);
    batch.ask("work", 12, WHOLE);
    await batch.untilServed("work");
    batch.sim.scale("work", 1);
    batch.sim.cloud.stock("n2", Infinity, { spot: true });
    await batch.sim.advance(3 * HOUR);
    assert.deepEqual(batch.machines, ["spot n2-highcpu-4"]);
  });

  it("gets a new node where only the present ones are refused to it, as by a limit on attached disks", async () => {
    const batch = await controlled([FOUR]);
    batch.ask("first", 1, 100);
    await batch.untilServed("first");
    const full = first(batch.sim.view.nodes.all()).labels[Label.hostname];
    batch.sim.plane.scheduler.refuses = (pod, node) => pod.owner?.name === "second" && node.name === full;
    batch.ask("second", 1, 100);
    await batch.sim.until(() => batch.isServed("second"), 5 * MINUTE);
    assert.equal(batch.sim.cloud.history.length, 2);
  });
});

describe("a burst of pods", () => {
  it("gets no more machines while those of its plan boot", async () => {
    const batch = await controlled([{ machineFamily: "e2" }]);
    for (let app = 0; app < 20; app++) {
      const requests = { cpu: 250 * (1 + ((app * 5) % 12)), memory: (1 + ((app * 7) % 15)) * 2 ** 30 };
      batch.ask(`app-${app}`, 3 + (app % 9), 0, { placement: { requests } });
      await batch.sim.advance(100);
    }
    await batch.sim.until(() => batch.sim.view.nodes.all().length);
    assert.equal(new Set(batch.sim.cloud.history.map(({ createdAt }) => createdAt)).size, 1);
  });
});
