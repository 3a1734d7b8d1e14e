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

/** Fails the run if the workload ever has no ready pod. */
function neverDown({ sim }: Scene, workload: string) {
  const serves = () => sim.podsOf(workload).some((pod) => pod.ready && pod.deletingAt === undefined);
  sim.onStep(() => assert.ok(serves(), `${workload} is down`));
}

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
