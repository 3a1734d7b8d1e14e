import assert from "node:assert/strict";
import type { Failure } from "../../sdk/engine/world.js";
import { MachineError } from "../../sdk/runtime/ports.js";
import { Label } from "../../sdk/spec/names.js";
import { OWNER, ZONE } from "../support/machines.js";
import { contract } from "./worlds.js";

const failure = (kind: Failure["kind"], scope?: Failure["scope"]) => (error: unknown) => {
  assert.ok(error instanceof MachineError, String(error));
  assert.deepEqual([error.failure.kind, scope && error.failure.scope], [kind, scope]);
  return true;
};

const templateOf = (machineType: string, spot?: boolean) => ({ version: "1.34.1", nodeConfig: { machineType, spot } });

contract("Machines", (test) => {
  test("creates the machine that was asked for", async ({ machines, request }) => {
    const asked = await request({ template: templateOf("n2d-standard-2", true) });
    const machine = await machines.create(asked);
    const { name, zone, revision, machineType, spot, state } = machine;
    assert.deepEqual(
      [name, zone, revision, machineType, spot, state],
      [asked.name, ZONE, asked.revision, "n2d-standard-2", true, "running"],
    );
    assert.deepEqual(await machines.get(asked), machine);
  });

  test("joins its node with the labels, taints and version of the request", async ({ addNode }) => {
    const taints = [{ key: "dedicated", value: "web", effect: "NoSchedule" }] as const;
    const node = await addNode({ labels: { team: "web" }, taints });
    assert.deepEqual([node.labels.team, node.labels[Label.zone], node.version], ["web", ZONE, "1.34.1"]);
    assert.deepEqual(node.taints, taints);
    assert.ok(Number(node.allocatable.cpu) > 3000 && Number(node.allocatable.cpu) <= 4000);
  });

  test("lists the machines of every zone", async ({ machines, request, poll }) => {
    const zones = [ZONE, "europe-west1-b"];
    for (const zone of zones) await machines.create(await request({ zone }));
    await poll(async () => (await machines.list()).length === 2);
    assert.deepEqual((await machines.list()).map(({ zone }) => zone).sort(), zones.sort());
  });

  test("answers a repeated request with the same machine", async ({ machines, request }) => {
    const asked = await request();
    assert.equal((await machines.create(asked)).id, (await machines.create(asked)).id);
    assert.equal((await machines.list()).length, 1);
  });

  test("makes one machine when a reply is lost and the request is repeated", async (scene) => {
    const { machines } = scene;
    const asked = await scene.request();
    await scene.loseCreateReply();
    await machines.create(asked).catch(failure("unknown"));
    assert.deepEqual([await machines.create(asked)], await machines.list());
  });

  test("deletes a machine, however often it is asked to", async ({ machines, request }) => {
    const machine = await machines.create(await request());
    await machines.delete(machine);
    assert.equal(await machines.get(machine), undefined);
    await machines.delete(machine);
  });

  test("leaves a machine that has taken a deleted one's name", async ({ machines, request }) => {
    const old = await machines.create(await request());
    await machines.delete(old);
    const successor = await machines.create(await request({ name: old.name }));
    assert.notEqual(successor.id, old.id);
    await machines.delete(old);
    assert.deepEqual(await machines.get(old), successor);
  });

  test("neither shows, adopts nor deletes another owner's machine", async ({ machines, machinesOf, request }) => {
    const machine = await machines.create(await request());
    const stranger = await machinesOf({ ...OWNER, id: "012345ffffffffff" });
    assert.deepEqual([await stranger.list(), await stranger.get(machine)], [[], undefined]);
    await assert.rejects(stranger.create(await request({ name: machine.name })), MachineError);
    await stranger.delete(machine);
    assert.deepEqual(await machines.get(machine), machine);
  });

  test("describes the machine types of a zone", async ({ machines }) => {
    const shape = (await machines.shapes(ZONE)).find(({ machineType }) => machineType === "n2-standard-4");
    assert.deepEqual([shape?.vcpus, shape?.memoryGb, shape?.arch], [4, 16, "amd64"]);
  });

  test("reports a stockout, leaves nothing behind, and still sells other families", async (scene) => {
    const { machines, request } = scene;
    await scene.stock("n2", 0);
    const asked = await request();
    await assert.rejects(machines.create(asked), failure("stockout", "zone"));
    assert.equal(await machines.get(asked), undefined);
    await machines.create(await request({ template: templateOf("n2d-standard-4") }));
  });

  test("counts the headroom under a quota, and reports the quota once it is used", async (scene) => {
    const { machines, request } = scene;
    await scene.quota("n2", 6);
    const asked = await request();
    assert.equal((await machines.headroom(ZONE, asked.template))?.count, 1);
    await machines.create(asked);
    assert.equal((await machines.headroom(ZONE, asked.template))?.count, 0);
    await assert.rejects(machines.create(await request()), failure("quota", "region"));
  });
});
