import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { A, Scene } from "../../support/scene.js";
import {
  assertSettled,
  blueGreen,
  configured,
  first,
  FOR_DAYS,
  NEW,
  OLD,
  recorded,
  running,
  times,
} from "../../support/shorthand.js";

const OPT_IN = { drain: { surgeSingleReplicas: true } };

/** Fails the run if the workload ever has no ready pod. */
function neverDown({ sim }: Scene, workload: string) {
  const serves = () => sim.podsOf(workload).some((pod) => pod.ready && pod.deletingAt === undefined);
  sim.onStep(() => assert.ok(serves(), `${workload} is down`));
}

const scalings = ({ sim }: Scene) => sim.log.flatMap((line) => /scaled .* to (\d+)/.exec(line)?.[1] ?? []);

describe("a workload with one replica", () => {
  async function single(input: Partial<Scene["input"]> = {}) {
    const scene = await Scene.ready({ ...OPT_IN, ...input }, { podStart: MINUTE });
    await running(scene, { name: "api" });
    scene.sim.addBudget({ name: "api", minAvailable: 1 });
    neverDown(scene, "api");
    return scene;
  }

  for (const [strategy, input] of [
    ["surge", {}],
    ["blue-green", blueGreen({}, "1m")],
  ] as const) {
    it(`gets a ready successor first in ${strategy}, under minAvailable 1`, async () => {
      const scene = await single(input);
      await scene.up(NEW);
      assert.deepEqual(scalings(scene), ["2", "1"]);
      assertSettled(scene, times(3, NEW.version));
    });

    it(`keeps its pod when the successor never gets ready in ${strategy}`, async () => {
      const scene = await single(input);
      const pods = scene.sim.podsOf("api").map((pod) => pod.uid);
      assert.match(await scene.failingUp(configured({ image: "breaks-pods" })), /rolled back/);
      assert.deepEqual([scalings(scene), scene.sim.podsOf("api").map((pod) => pod.uid)], [["2", "1"], pods]);
    });
  }

  it("is scaled up once, even across a kill", async () => {
    const scene = await single();
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scalings(scene).length);
    up.kill();
    await scene.up();
    assert.deepEqual(scalings(scene), ["2", "1"]);
  });

  for (const [what, spec] of [
    ["a StatefulSet", { kind: "StatefulSet" }],
    ["the Recreate strategy", { recreates: true }],
    ["a disk that attaches to one node", { volume: {} }],
  ] as const) {
    it(`is not doubled with ${what}, and the refusal says so`, async () => {
      const scene = await Scene.ready(OPT_IN);
      await running(scene, { name: "api", ...spec });
      scene.sim.addBudget({ name: "api", minAvailable: 1 });
      assert.match(await scene.failingUp(NEW), /can never open.*Deployment that rolls and has no single-attach disk/);
      assert.deepEqual(scalings(scene), []);
    });
  }
});

describe("pods that need time", () => {
  it("move one by one when both replicas share a node and have no budget", async () => {
    const scene = await Scene.ready({}, { podStart: MINUTE });
    await running(scene, { name: "api", replicas: 2, node: first(scene.names) });
    neverDown(scene, "api");
    await scene.up(NEW);
  });

  for (const [strategy, input] of [
    ["surge", {}],
    ["blue-green", blueGreen({}, "0s")],
  ] as const) {
    it(`get all of a three-hour grace period in ${strategy}`, async () => {
      const scene = await Scene.ready({ nodeCount: 1, ...input }, FOR_DAYS);
      await running(scene, { name: "worker", gracePeriod: 3 * HOUR, stop: 3 * HOUR });
      const [evictions, deletions] = [recorded(scene, "evict"), recorded(scene, "deleteMachine")];
      await scene.up(NEW);
      assert.ok(first(deletions).at - first(evictions).at >= 3 * HOUR);
    });

    it(`release their node as soon as a protected job succeeds in ${strategy}`, async () => {
      const scene = await Scene.ready({ nodeCount: 1, ...input });
      await running(scene, { name: "job", kind: "Job", safeToEvict: false, run: 5 * MINUTE });
      const [since, deletions] = [scene.sim.elapsed, recorded(scene, "deleteMachine")];
      await scene.up(NEW);
      assert.deepEqual([Math.round((first(deletions).at - since) / MINUTE), scene.guard.moves.total], [5, 0]);
    });
  }
});

describe("a full reservation", () => {
  async function reserved() {
    const reservationAffinity = {
      consumeReservationType: "SPECIFIC_RESERVATION" as const,
      key: "compute.googleapis.com/reservation-name" as const,
      values: ["ours"],
    };
    const scene = new Scene({ nodeCount: 4, ...configured({ reservationAffinity }) });
    scene.sim.cloud.reserve({ name: "ours", zone: A, machineType: "n2-standard-4", count: 4 });
    await scene.up();
    return scene;
  }

  it("is named up front with the way out, and nothing is deleted unasked", async () => {
    const scene = await reserved();
    const since = scene.sim.elapsed;
    assert.match(await scene.failingUp(NEW), /reservation ours leaves 0.*maxSurge 0 and maxUnavailable 1/);
    assert.deepEqual([scene.sim.elapsed, scene.versions], [since, times(4, OLD.version)]);
  });

  it("is upgraded by deleting first, although a slot is slow to free", async () => {
    const scene = await reserved();
    await scene.failingUp(NEW);
    scene.sim.cloud.failNext("create", "reservation", 2);
    await scene.up({ upgradeSettings: { maxSurge: 0, maxUnavailable: 1 } });
    assertSettled(scene, times(4, NEW.version));
  });
});
