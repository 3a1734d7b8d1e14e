import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { first, recorded } from "../../support/shorthand.js";
import { controlled, FOUR, N2D, WHOLE } from "./support.js";

const FLEX = { ...FOUR, flexStart: { enabled: true } };
const RECYCLED = {
  ...FOUR,
  maxRunDurationSeconds: 4 * 3600,
  flexStart: { enabled: true, nodeRecycling: { leadTimeSeconds: 3600 } },
};

describe("flexStart.nodeRecycling", () => {
  it("replaces each node before it expires, so that its pod never waits for a node", async () => {
    const batch = await controlled([RECYCLED]);
    batch.ask("app", 1, WHOLE);
    await batch.untilServed("app");
    batch.sim.onStep(() => assert.ok(batch.sim.podsOf("app").every((pod) => !pod.unschedulable)));
    await batch.sim.advance(10 * HOUR);
    const hours = batch.sim.cloud.history.map(
      ({ createdAt, goneAt }) => goneAt && Math.round((goneAt - createdAt) / HOUR),
    );
    assert.deepEqual(hours, [3, 3, 3, undefined]);
  });

  it("evicts no pod that must not be, and keeps a node ready for its successor", async () => {
    const batch = await controlled([RECYCLED]);
    batch.ask("app", 1, WHOLE, { safeToEvict: false });
    const evictions = recorded(batch.scene, "evict");
    await batch.sim.advance(4 * HOUR - 5 * MINUTE);
    assert.deepEqual([batch.machines.length, batch.sim.cloud.history.length, evictions.length], [2, 2, 0]);
  });
});

describe("capacityCheckWaitTimeSeconds", () => {
  const WAITING = [{ ...FLEX, capacityCheckWaitTimeSeconds: 1800 }, N2D];

  it("withdraws a request that has queued for that long, and takes the next rule", async () => {
    const batch = await controlled(WAITING);
    batch.sim.cloud.stock("n2", 0);
    batch.ask("app", 1);
    await batch.sim.advance(29 * MINUTE);
    assert.equal(first(batch.sim.cloud.machines).state, "queued");
    await batch.sim.advance(5 * MINUTE);
    assert.deepEqual([batch.families, batch.isServed("app")], [["n2d"], true]);
  });

  it("goes on asking a rule that refuses at once", async () => {
    const batch = await controlled(WAITING);
    const calm = batch.sim.cloud.failNext("create", "stockout", Infinity);
    batch.ask("app", 1);
    await batch.sim.advance(15 * MINUTE);
    assert.match(String(batch.status?.message), /The next rule is tried at/);
    calm();
    await batch.untilServed("app");
    assert.deepEqual(batch.families, ["n2"]);
  });
});
