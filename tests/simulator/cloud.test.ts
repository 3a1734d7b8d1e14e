import assert from "node:assert/strict";
import type { MachineError } from "../../sdk/runtime/ports.js";
import { Simulator } from "../../sdk/simulator/index.js";
import { DAY, HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { GPU_RESOURCE, Label } from "../../sdk/spec/names.js";
import { launch, OWNER, requestFor, ZONE } from "../support/machines.js";

const outcome = (call: Promise<unknown>) =>
  call.then(
    () => "ok",
    (error: MachineError) => error.failure.kind,
  );

describe("a simulated cloud", () => {
  let sim: Simulator;
  beforeEach(() => void (sim = new Simulator()));

  it("lets a machine join only with a valid token and a sound image", async () => {
    await launch(sim, "good");
    await launch(sim, "bad", { image: "never-joins" });
    await sim.run(sim.connect().machines(OWNER).create(requestFor("stranger")));
    await sim.advance(HOUR);
    assert.deepEqual(
      sim.view.nodes.all().map(({ name, labels }) => [name, labels[Label.zone]]),
      [["good", ZONE]],
    );
  });

  it("gives the same machine for a request whose reply was lost", async () => {
    const machines = sim.connect().machines(OWNER);
    const request = requestFor("a");
    sim.cloud.loseReplies();
    assert.equal(await outcome(sim.run(machines.create(request))), "unknown");
    await sim.run(machines.create(request));
    assert.equal(sim.cloud.history.length, 1);
  });

  it("tells stock, quota and reservations apart", async () => {
    sim.cloud.stock("c3", 0);
    sim.cloud.quota("n2d", 3);
    sim.cloud.reserve({ name: "mine", zone: ZONE, machineType: "n2-standard-4", count: 1 });
    const reservationAffinity = { consumeReservationType: "SPECIFIC_RESERVATION" as const, values: ["mine"] };
    assert.equal(await outcome(launch(sim, "a", { machineType: "c3-standard-4" })), "stockout");
    assert.equal(await outcome(launch(sim, "b", { machineType: "n2d-standard-4" })), "quota");
    assert.equal(await outcome(launch(sim, "c", { reservationAffinity })), "ok");
    assert.equal(await outcome(launch(sim, "d", { reservationAffinity })), "reservation");
  });

  it("lags in its list, but not when asked for one machine", async () => {
    sim.cloud.listLag = MINUTE;
    const machine = await launch(sim, "a");
    const machines = sim.connect().machines(OWNER);
    assert.deepEqual([await machines.list(), await machines.get(machine)], [[], machine]);
  });

  it("queues a flex-start machine until there is stock, and takes it back after seven days", async () => {
    sim.cloud.stock("n2", 0);
    assert.equal((await launch(sim, "a", { flexStart: true })).state, "queued");
    await sim.advance(10 * MINUTE);
    sim.cloud.stock("n2", 1);
    await sim.advance(7 * DAY - 1);
    assert.equal(sim.view.nodes.get("a")?.ready, "True");
    await sim.advance(1);
    assert.deepEqual(sim.cloud.machines, []);
  });

  it("hands a cordoned Node to the machine that takes its name, and keeps that one from a stale delete", async () => {
    const old = await launch(sim, "a");
    await sim.advance(MINUTE);
    sim.cordon("a");
    sim.cloud.recreate("a");
    await sim.run(sim.connect().machines(OWNER).delete(old));
    await sim.advance(HOUR);
    const { ready, unschedulable } = sim.plane.nodes.get("a");
    assert.deepEqual([ready, unschedulable, sim.cloud.machines.length], ["True", true, 1]);
  });

  it("registers GPUs late when told to", async () => {
    sim.cloud.behave(() => ({ gpuDelay: 2 * MINUTE }));
    await launch(sim, "a", { machineType: "g2-standard-4" });
    await sim.until(() => sim.view.nodes.get("a")?.allocatable[GPU_RESOURCE]);
    assert.equal(sim.elapsed, 3 * MINUTE);
  });
});
