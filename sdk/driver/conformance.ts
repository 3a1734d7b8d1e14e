/** What the engine relies on in a driver. It is plain data, so that any test runner can run it. */
import assert from "node:assert/strict";
import type { Failure } from "../engine/model/cluster.js";
import { MachineError } from "../runtime/ports.js";
import { Label } from "../spec/names.js";
import { type Check, check, OWNER } from "./rig.js";

const failure = (kind: Failure["kind"], scope?: Failure["scope"]) => (error: unknown) => {
  assert.ok(error instanceof MachineError, String(error));
  assert.deepEqual([error.failure.kind, scope && error.failure.scope], [kind, scope]);
  return true;
};

export const conformance: readonly Check[] = [
  check("creates the machine that was asked for", async ({ machines, request, templateOf }, rig) => {
    const asked = await request({ template: templateOf(rig.otherMachineType, rig.spot) });
    const machine = await machines.create(asked);
    const { name, zone, revision, machineType, spot, state } = machine;
    assert.deepEqual(
      [name, zone, revision, machineType, spot, state],
      [asked.name, asked.zone, asked.revision, rig.otherMachineType, rig.spot ?? false, "running"],
    );
    assert.deepEqual(await machines.get(asked), machine);
  }),

  check(
    "joins its node with the labels, taints and version of the request",
    async ({ machines, request, zone }, rig) => {
      const taints = [{ key: "dedicated", value: "web", effect: "NoSchedule" }] as const;
      const node = await rig.nodeOf(await machines.create(await request({ labels: { team: "web" }, taints })));
      assert.deepEqual([node.labels.team, node.labels[Label.zone], node.version], ["web", zone, rig.version]);
      assert.deepEqual(node.taints, taints);
      const vcpus = Number(node.allocatable.cpu) / 1000;
      assert.ok(vcpus > rig.shape.vcpus - 1 && vcpus <= rig.shape.vcpus, `The node offers ${vcpus} vCPUs`);
    },
    "nodeOf",
  ),

  check("lists the machines of every zone", async ({ machines, request, listed }, { zones }) => {
    for (const zone of zones) await machines.create(await request({ zone }));
    assert.deepEqual((await listed(2)).map(({ zone }) => zone).sort(), zones.toSorted());
  }),

  check("answers a repeated request with the same machine", async ({ machines, request, listed }) => {
    const asked = await request();
    assert.equal((await machines.create(asked)).id, (await machines.create(asked)).id);
    assert.equal((await listed(1)).length, 1);
  }),

  check(
    "makes one machine when a reply is lost and the request is repeated",
    async ({ machines, request, listed }, rig) => {
      const asked = await request();
      await rig.loseCreateReply();
      await machines.create(asked).catch(failure("unknown"));
      assert.deepEqual([await machines.create(asked)], await listed(1));
    },
    "loseCreateReply",
  ),

  check("deletes a machine, however often it is asked to", async ({ machines, request }) => {
    const machine = await machines.create(await request());
    await machines.delete(machine);
    assert.equal(await machines.get(machine), undefined);
    await machines.delete(machine);
  }),

  check("leaves a machine that has taken a deleted one's name", async ({ machines, request }) => {
    const old = await machines.create(await request());
    await machines.delete(old);
    const successor = await machines.create(await request({ name: old.name }));
    assert.notEqual(successor.id, old.id);
    await machines.delete(old);
    assert.deepEqual(await machines.get(old), successor);
  }),

  check("neither shows, adopts nor deletes another owner's machine", async ({ machines, request }, rig) => {
    const machine = await machines.create(await request());
    const stranger = await rig.machinesOf({ ...OWNER, id: "012345ffffffffff" });
    assert.deepEqual([await stranger.list(), await stranger.get(machine)], [[], undefined]);
    await assert.rejects(stranger.create(await request({ name: machine.name })), MachineError);
    await stranger.delete(machine);
    assert.deepEqual(await machines.get(machine), machine);
  }),

  check("describes the machine types of a zone", async ({ machines, zone }, { shape }) => {
    const found = (await machines.shapes(zone)).find(({ machineType }) => machineType === shape.machineType);
    assert.deepEqual([found?.vcpus, found?.memoryGb, found?.arch], [shape.vcpus, shape.memoryGb, shape.arch]);
  }),

  check(
    "reports a stockout, leaves nothing behind, and still sells other families",
    async ({ machines, request, templateOf }, rig) => {
      await rig.sellOut();
      const asked = await request();
      await assert.rejects(machines.create(asked), failure("stockout", "zone"));
      assert.equal(await machines.get(asked), undefined);
      await machines.create(await request({ template: templateOf(rig.otherMachineType) }));
    },
    "sellOut",
  ),

  check(
    "counts the headroom under a quota, and reports the quota once it is used",
    async ({ machines, request, zone }, rig) => {
      await rig.setQuota(Math.floor(rig.shape.vcpus * 1.5));
      const asked = await request();
      const assertHeadroom = async (count: number) =>
        machines.headroom && assert.equal((await machines.headroom(zone, asked.template))?.count, count);
      await assertHeadroom(1);
      await machines.create(asked);
      await assertHeadroom(0);
      await assert.rejects(machines.create(await request()), failure("quota", "region"));
    },
    "setQuota",
  ),
];
