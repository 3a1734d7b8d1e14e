import assert from "node:assert/strict";
import { loadMachines } from "../../sdk/clouds/index.js";
import type { MachineError } from "../../sdk/runtime/ports.js";
import { shapeOf } from "../../sdk/clouds/google/catalogue.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { testSandbox } from "../support/sandbox.js";

const failsAs = (kind: string) => (error: MachineError) => error.failure.kind === kind;

async function driver() {
  const sandbox = await testSandbox();
  return { sandbox, machines: await loadMachines(sandbox.cloud, OWNER) };
}

describe("the Compute Engine driver on the sandbox", () => {
  it("shows and deletes only the very machine that its owner created", async () => {
    const { sandbox, machines } = await driver();
    const first = await machines.create(requestFor("a", { spot: true }));
    assert.deepEqual([first.state, first.spot, first.revision], ["running", true, "r1"]);

    const stranger = await loadMachines(sandbox.cloud, { ...OWNER, id: "f".repeat(16) });
    await stranger.delete(first);
    assert.deepEqual([await stranger.list(), await stranger.get(first)], [[], undefined]);
    assert.deepEqual(await machines.list(), [first]);

    await machines.delete(first);
    const second = await machines.create(requestFor("a"));
    await machines.delete(first);
    assert.deepEqual(await machines.list(), [second]);
  });

  it("takes as many machines as open reservations hold under ANY_RESERVATION_THEN_FAIL, and none on demand", async () => {
    const { sandbox, machines } = await driver();
    const reserve = (name: string, more: object) =>
      sandbox.reserve({ name, zone: ZONE, machineType: "n2-standard-4", count: 2, specific: false, ...more });
    await reserve("open", {});
    await reserve("named", { specific: true });
    await reserve("larger", { machineType: "n2-standard-8" });
    const reservationAffinity = { consumeReservationType: "ANY_RESERVATION_THEN_FAIL" } as const;
    const requests = ["a", "b", "c", "d"].map((name) => requestFor(name, { reservationAffinity }));
    const create = (request: (typeof requests)[number]) =>
      machines.create(request).then(
        ({ name }) => name,
        ({ failure }: MachineError) => `${failure.kind} ${failure.scope}`,
      );
    for (const round of ["first", "repeated"]) {
      const outcomes = await Promise.all(requests.map(create));
      assert.deepEqual(outcomes, ["a", "b", "reservation zone", "reservation zone"], round);
    }
    assert.deepEqual(
      (await sandbox.machines()).map(({ reservation }) => reservation),
      ["open", "open"],
    );
  });

  it("creates machines from a template, a reservation and a queue, and reports what is short", async () => {
    const { sandbox, machines } = await driver();
    await sandbox.instanceTemplate("base", { disks: [{ boot: true, initializeParams: { sourceImage: "golden" } }] });
    await sandbox.loseReplies(1);
    await machines.create(requestFor("a", { instanceTemplate: "base" }));
    assert.deepEqual(
      (await sandbox.machines()).map(({ image }) => image),
      ["golden"],
    );

    await sandbox.reserve({ name: "mine", zone: ZONE, machineType: "n2-standard-4", count: 1 });
    const reservationAffinity = { consumeReservationType: "SPECIFIC_RESERVATION" as const, values: ["mine"] };
    const reserved = requestFor("b", { reservationAffinity });
    assert.equal((await machines.headroom(ZONE, reserved.template))?.count, 1);
    await machines.create(reserved);
    await assert.rejects(machines.create(requestFor("c", { reservationAffinity })), failsAs("reservation"));

    await sandbox.quota("N2_CPUS", 17);
    const headroom = await machines.headroom(ZONE, requestFor("d").template);
    assert.deepEqual(headroom, { count: 2, limit: "quota N2_CPUS in us-central1" });

    const machineType = "g2-standard-4";
    await sandbox.stock("g2", 0);
    await assert.rejects(machines.create(requestFor("e", { machineType })), failsAs("stockout"));
    assert.equal((await machines.create(requestFor("f", { machineType, flexStart: true }))).state, "queued");
    assert.deepEqual(
      (await machines.shapes(ZONE)).find((it) => it.machineType === machineType),
      shapeOf(machineType),
    );
  });
});
