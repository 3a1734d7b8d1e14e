import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { first, times } from "../../support/shorthand.js";
import { classOf, controlled, FOUR, MIGRATING, N2, N2D, WHOLE } from "./support.js";

const floor = (targetNodeCount: number) => ({ minimumCapacity: { targetNodeCount } });

describe("minimumCapacity", () => {
  it("is bought by `pulumi up` with no pod, down the rules, and is kept and refilled", async () => {
    const batch = classOf([FOUR, { machineType: "n2d-standard-4" }], floor(3));
    batch.sim.cloud.stock("n2", 2);
    await batch.up();
    const wanted = [...times(2, "n2-standard-4"), "n2d-standard-4"];
    assert.deepEqual(batch.machines, wanted);
    batch.startController();
    batch.sim.cloud.preempt(first(batch.sim.cloud.machines).name);
    await batch.sim.advance(3 * HOUR);
    assert.deepEqual([batch.machines, batch.sim.cloud.history.length], [wanted, 4]);
    assert.match(String(batch.status?.staying?.[0]?.reason), /minimumCapacity needs it/);
    await batch.up(floor(1));
    await batch.sim.advance(HOUR);
    assert.equal(batch.machines.length, 1);
  });

  it("of a rule keeps that rule's nodes from migration, and counts them where an earlier rule takes them too", async () => {
    const batch = await controlled([N2D, N2, { ...FOUR, ...floor(2) }], MIGRATING);
    batch.ask("app", 2, WHOLE);
    await batch.sim.advance(3 * HOUR);
    assert.deepEqual(
      batch.machines.filter((type) => type.startsWith("n2-")),
      times(2, "n2-standard-4"),
    );
    assert.ok(batch.sim.cloud.history.length <= 4);
  });

  it("says so where it cannot be met", async () => {
    const batch = await controlled([FOUR], { ...floor(3), limits: { cores: 8 } });
    assert.match(String(batch.status?.message), /^minimumCapacity is not met.*limits.cores/);
  });
});

describe("headroom", () => {
  it("lets pods start at once, grows back behind them, and shrinks when they have gone", async () => {
    const batch = await controlled([FOUR], { headroom: { cpu: "6", memory: "8Gi" } });
    assert.equal(batch.machines.length, 2);
    batch.ask("app", 2, WHOLE);
    await batch.sim.until(() => batch.isServed("app"), batch.sim.settings.podStart + 1000);
    await batch.sim.advance(5 * MINUTE);
    assert.equal(batch.machines.length, 4);
    batch.sim.scale("app", 0);
    await batch.sim.advance(3 * HOUR);
    assert.deepEqual([batch.machines.length, batch.sim.cloud.history.length], [2, 4]);
  });

  it("is refused with its field where memory has no unit", () =>
    assert.rejects(
      classOf([FOUR], { headroom: { memory: "32" } }).up(),
      /headroom.memory must be an amount with a unit/,
    ));
});
