import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { GPU_RESOURCE } from "../../../sdk/spec/names.js";
import { A, B } from "../../support/scene.js";
import { first, recorded, times } from "../../support/shorthand.js";
import { classOf, controlled, FOUR, N2, N2D, SPOT_N2, WHOLE } from "./support.js";

describe("a class whose own pool has stopped", () => {
  it("has that pool try again at the next update", async () => {
    const batch = classOf([N2], { drain: { timeout: "10m" } });
    await batch.serve("work", 1);
    const node = first(batch.sim.view.nodes.all()).name;
    const stopRefusing = batch.sim.onEviction(() => "not now");
    await assert.rejects(batch.up({ version: "1.34.2" }), /did not drain within drain.timeout/);
    stopRefusing();
    await batch.up();
    assert.equal(batch.sim.view.nodes.get(node), undefined);
  });
});

describe("a class that is refused", () => {
  it("keeps what it got, and asks the next rule for the rest", async () => {
    const batch = classOf([FOUR, { machineType: "n2d-standard-4" }]);
    batch.sim.cloud.stock("n2", 2);
    await batch.serve("work", 5, WHOLE);
    assert.deepEqual(batch.machines, [...times(2, "n2-standard-4"), ...times(3, "n2d-standard-4")]);
    assert.equal(batch.sim.cloud.history.length, 5);
  });

  it("asks the next rule at once, removes the pool that it made in vain, and tells the pod why", async () => {
    const batch = classOf([N2, N2D]);
    batch.sim.cloud.stock("n2", 0);
    const creates = recorded(batch.scene, "createMachine");
    await batch.serve("work", 1);
    assert.deepEqual(
      [creates.length, first(creates.slice(1)).at - first(creates).at],
      [2, batch.sim.settings.provision],
    );
    assert.deepEqual([batch.createdPools.length, batch.sim.plane.tokens.outstanding()], [1, []]);
    const told = batch.sim.events.findLast(({ reason }) => reason === "TriggeredScaleUp");
    assert.match(told?.message ?? "", /by priorities\[1\]. Passed over priorities\[0\]: stockout/);
  });

  it("reaches the last rule although each refusal takes as long as the longest backoff", async () => {
    const spot = ["n2", "n2d", "c2"].map((machineFamily) => ({ machineFamily, spot: true }));
    const batch = classOf([...spot, N2], {}, { provision: 5 * MINUTE, boot: 6 * MINUTE });
    for (const { machineFamily } of spot) batch.sim.cloud.stock(machineFamily, 0, { spot: true });
    const creates = recorded(batch.scene, "createMachine");
    await batch.serve("work", 10);
    assert.deepEqual([batch.families, new Set(creates.map(({ at }) => at)).size], [["n2"], 4]);
  });

  it("moves on from a flex-start request that has queued in vain", async () => {
    const batch = await controlled([{ ...FOUR, flexStart: { enabled: true } }, N2D]);
    batch.sim.cloud.stock("n2", 0);
    batch.ask("work", 1);
    await batch.sim.until(() => batch.isServed("work"), 3 * HOUR);
    assert.deepEqual(batch.families, ["n2d"]);
  });

  it("tries the rule's other zones after a stockout", async () => {
    const batch = classOf([N2, N2D], { nodeLocations: [A, B] });
    batch.sim.cloud.stock("n2", 0, { zone: A });
    await batch.serve("work", 1);
    assert.deepEqual([batch.families, first(batch.sim.cloud.machines).zone], [["n2"], B]);
  });

  it("skips every zone and rule that shares a quota", async () => {
    const batch = classOf([N2, { machineType: "n2-standard-8" }, N2D], { nodeLocations: [A, B] });
    batch.sim.cloud.quota("n2", 0);
    const creates = recorded(batch.scene, "createMachine");
    await batch.serve("work", 1);
    assert.deepEqual([batch.families, creates.length], [["n2d"], 2]);
  });

  it("fails the run for a misspelt reservation, and buys nothing on demand", async () => {
    const reservations = { affinity: "Specific" as const, specific: [{ name: "misspelt" }] };
    const batch = classOf([{ ...N2, reservations }, N2, N2D], { nodeLocations: [A, B] });
    batch.ask("work", 1);
    assert.match(await batch.scene.failure(batch.startUp()), /reservation misspelt does not exist/);
    assert.deepEqual([batch.sim.cloud.history, batch.createdPools], [[], []]);
  });

  it("stops at a missing permission, and goes on with the next run once it is granted", async () => {
    const batch = classOf([N2, N2D]);
    const grant = batch.sim.cloud.failNext("create", "denied", Infinity);
    batch.ask("work", 1);
    assert.match(await batch.scene.failure(batch.startUp()), /denied/);
    grant();
    await batch.up();
    assert.deepEqual(batch.families, ["n2"]);
  });

  it("does not take a later stockout for a missing permission that has been granted since", async () => {
    const batch = await controlled([FOUR, N2D]);
    batch.sim.cloud.failNext("create", "denied");
    batch.ask("work", 1, WHOLE);
    await batch.untilServed("work");
    batch.sim.cloud.stock("n2", 0);
    batch.sim.scale("work", 2);
    await batch.sim.until(() => batch.isServed("work"), 5 * MINUTE);
    assert.deepEqual(batch.families, ["n2", "n2d"]);
  });

  it("retries an error that it does not know a few times, and then moves on", async () => {
    const batch = classOf([FOUR, N2D]);
    batch.sim.cloud.failNext("create", "unknown", 6);
    await batch.serve("work", 1);
    assert.deepEqual([batch.families, batch.sim.cloud.history.length], [["n2d"], 1]);
  });

  it("buys no second machine when a reply is lost", async () => {
    const batch = classOf([N2, N2D]);
    batch.sim.cloud.loseReplies(2);
    await batch.serve("work", 1);
    assert.deepEqual([batch.families, batch.sim.cloud.history.length], [["n2"], 1]);
  });

  it("keeps its backoff through a restart, and serves the pods when stock is back", async () => {
    const batch = await controlled([N2], {}, { leaseDuration: 15_000 });
    batch.sim.cloud.stock("n2", 0);
    batch.ask("work", 1);
    await batch.sim.until(() => batch.status?.record.backoffs.some(({ at, until }) => until - at > 2 * MINUTE), HOUR);
    batch.controller.kill();
    const creates = recorded(batch.scene, "createMachine");
    batch.sim.cloud.stock("n2", 1);
    batch.startController();
    await batch.sim.advance(2 * MINUTE);
    assert.deepEqual([creates, batch.createdPools], [[], []]);
    await batch.untilServed("work");
  });

  it("replaces a preempted Spot machine from the next rule", async () => {
    const batch = await controlled([SPOT_N2, N2]);
    batch.ask("work", 1);
    await batch.untilServed("work");
    batch.sim.cloud.stock("n2", 0, { spot: true });
    batch.sim.cloud.preempt(first(batch.sim.cloud.machines).name);
    await batch.sim.advance(15 * MINUTE);
    assert.deepEqual([batch.families, batch.isServed("work"), batch.createdPools.length], [["n2"], true, 1]);
  });

  it("does not go through a family's types when its machines never join", async () => {
    const batch = await controlled([N2, N2D]);
    batch.sim.cloud.behave(({ template }) => ({ neverJoins: template.nodeConfig.machineType.startsWith("n2-") }));
    batch.ask("work", 1);
    await batch.untilServed("work");
    assert.equal(new Set(batch.sim.cloud.history.map(({ machineType }) => machineType)).size, 2);
  });
});

describe("a class with no rule left", () => {
  it("leaves the pods Pending under DoNotScaleUp, says why, and keeps no pool", async () => {
    const batch = classOf([N2]);
    batch.sim.cloud.stock("n2", 0);
    batch.ask("work", 2);
    await batch.up();
    assert.deepEqual([batch.machines, batch.createdPools, batch.status?.waiting], [[], [], 2]);
    assert.match(batch.scene.text, /No node can be added. priorities\[0\]: stockout/);
  });

  it("creates an E2 pool by default", async () => {
    const batch = classOf([N2], { whenUnsatisfiable: undefined });
    batch.sim.cloud.stock("n2", 0);
    await batch.serve("work", 1);
    assert.deepEqual(batch.families, ["e2"]);
  });

  it("buys no machine that cannot attach the pod's disk, or lacks its GPU", async () => {
    const batch = classOf([N2, { machineFamily: "c4" }]);
    batch.sim.cloud.stock("n2", 0);
    batch.ask("db", 1, 1000, { kind: "StatefulSet", volume: { zone: A, diskType: "pd-balanced" } });
    await batch.up();
    assert.match(batch.status?.message ?? "", /priorities\[1\]: it cannot attach the pod's type of disk/);
    batch.sim.scale("db", 0);
    batch.ask("train", 1, 0, { placement: { requests: { [GPU_RESOURCE]: 1 } } });
    await batch.up({ whenUnsatisfiable: "ScaleUpAnyway" });
    assert.deepEqual(batch.sim.cloud.history, []);
  });

  it("stops at its limit of cores, and of GPUs", async () => {
    const batch = classOf([FOUR, { machineType: "g2-standard-4" }], { limits: { cores: 10 } });
    batch.ask("work", 5, WHOLE);
    await batch.up();
    assert.deepEqual([batch.machines.length, batch.status?.waiting], [2, 3]);
    assert.match(batch.status?.message ?? "", /limits.cores/);
    batch.sim.cloud.stock("n2", 0);
    await batch.up({ limits: { gpus: 1 } });
    assert.deepEqual(batch.machines, ["g2-standard-4", ...times(2, "n2-standard-4")]);
  });
});
