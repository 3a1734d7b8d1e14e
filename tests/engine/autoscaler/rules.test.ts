import assert from "node:assert/strict";
import { shapeOf } from "../../../sdk/clouds/google/catalogue.js";
import { HOUR } from "../../../sdk/spec/duration.js";
import { GPU_RESOURCE, Label } from "../../../sdk/spec/names.js";
import type { ClassScene } from "../../support/class-scene.js";
import { A, B } from "../../support/scene.js";
import { first, times } from "../../support/shorthand.js";
import { classOf, FOUR, N2, N2D, type Rules, SPOT_N2, WHOLE } from "./support.js";

const KEY = "projects/example/locations/us-central1/keyRings/example/cryptoKeys/key-1";
const ONE_GPU = { placement: { requests: { cpu: 1000, [GPU_RESOURCE]: 1 } } };

const configOf = ({ sim }: ClassScene) => first(sim.cloud.machines).request?.template.nodeConfig;
const zonesOf = ({ sim }: ClassScene) => sim.cloud.machines.map(({ zone }) => zone).sort();

async function served(rules: Rules, ...pods: [] | [number, number, Parameters<ClassScene["ask"]>[3]?]) {
  const batch = classOf(rules);
  await batch.serve("work", pods[0] ?? 1, pods[1], pods[2]);
  return batch;
}

describe("a rule", () => {
  it("for a family gives a machine with its cores, memory, Spot and key", async () => {
    const batch = await served([{ ...SPOT_N2, minCores: 16, minMemoryGb: 64, storage: { bootDiskKMSKey: KEY } }]);
    assert.deepEqual(configOf(batch), { machineType: "n2-standard-16", spot: true, bootDiskKmsKey: KEY });
  });

  it("for a type gives that type with its storage", async () => {
    const storage = { bootDiskType: "pd-balanced", bootDiskSize: 250, localSSDCount: 4, bootDiskKMSKey: KEY } as const;
    const batch = await served([{ machineType: "n2-standard-32", spot: true, storage }]);
    const disks = { diskType: "pd-balanced", diskSizeGb: 250, localSsdCount: 4, bootDiskKmsKey: KEY };
    assert.deepEqual(configOf(batch), { machineType: "n2-standard-32", spot: true, ...disks });
  });

  it("for a type with GPUs serves a pod that needs one", async () => {
    const rule = { machineType: "g2-standard-16", spot: false, gpu: { type: "nvidia-l4", count: 1 } };
    assert.deepEqual((await served([rule], 1, 0, ONE_GPU)).machines, ["g2-standard-16"]);
  });

  it("with only a GPU finds a type that has it, or one that can take it", async () => {
    assert.deepEqual((await served([{ gpu: { type: "nvidia-l4" } }], 1, 0, ONE_GPU)).machines, ["g2-standard-4"]);
    const gpu = { type: "nvidia-tesla-t4", count: 2 };
    assert.deepEqual(configOf(await served([{ gpu }], 1, 0, ONE_GPU))?.guestAccelerators, [gpu]);
  });

  it("with no machine field means E2", async () => {
    assert.deepEqual((await served([{ spot: true }])).families, ["spot e2"]);
  });

  it("limits how long a machine runs, and can ask for flex-start", async () => {
    const batch = await served([{ ...FOUR, flexStart: { enabled: true }, maxRunDurationSeconds: 7200 }]);
    assert.deepEqual(configOf(batch), { ...FOUR, flexStart: true, maxRunDuration: 2 * HOUR });
  });

  it("limits the pods of a node, and gets nodes enough for the rest", async () => {
    assert.equal((await served([{ ...FOUR, maxPodsPerNode: 8 }], 20, 10)).machines.length, 3);
  });

  it("labels and taints its nodes, as does nodePoolConfig, and serves only pods that tolerate that", async () => {
    const taints = [{ key: "special", effect: "NoSchedule" as const }];
    const nodePoolConfig = { nodeLabels: { team: "data" }, serviceAccount: "nodes@example.com" };
    const batch = classOf([{ ...N2, nodeLabels: { tier: "gold" }, taints }, N2D], { nodePoolConfig });
    const placement = { tolerations: [{ operator: "Exists" as const }], nodeSelector: { tier: "gold", team: "data" } };
    await batch.serve("tolerant", 1, 1000, { placement });
    assert.equal(configOf(batch)?.serviceAccount, "nodes@example.com");
    await batch.serve("plain", 1, 100);
    assert.deepEqual(batch.families, ["n2", "n2d"]);
  });

  it("keeps to its own zones, or else the default ones, and otherwise spreads evenly", async () => {
    const zones = async (rules: Rules, priorityDefaults = {}) => {
      const batch = classOf(rules, { nodeLocations: [A, B], priorityDefaults });
      await batch.serve("work", 2, WHOLE);
      return zonesOf(batch);
    };
    const inB = { location: { zones: [B] } };
    assert.deepEqual(await zones([FOUR]), [A, B]);
    assert.deepEqual(await zones([FOUR], inB), [B, B]);
    assert.deepEqual(await zones([{ ...FOUR, location: { zones: [A] } }], inB), [A, A]);
  });

  it("with a higher score goes first, and of tied rules the cheaper", async () => {
    const scored = (machineFamily: string, priorityScore: number) => ({ machineFamily, priorityScore });
    assert.deepEqual((await served([scored("e2", 1), scored("c2", 9), scored("n2d", 9)])).families, ["n2d"]);
  });

  it("takes the cheapest type that the pods fit", async () => {
    const sized = (cpu: number, gb: number) => ({ placement: { requests: { cpu, memory: gb * 2 ** 30 } } });
    assert.deepEqual((await served([N2], 1, 0, sized(7000, 2))).machines, ["n2-highcpu-8"]);
    assert.deepEqual((await served([N2], 1, 0, sized(500, 10))).machines, ["n2-highmem-2"]);
  });

  it("leaves room for DaemonSets", async () => {
    const batch = classOf([N2]);
    const placement = { requests: { cpu: 1500 }, tolerations: [{ operator: "Exists" as const }] };
    batch.sim.deploy({ name: "agent", kind: "DaemonSet", placement });
    await batch.serve("work", 1, WHOLE);
    assert.deepEqual([batch.machines, batch.sim.cloud.history.length], [["n2-highcpu-8"], 1]);
  });

  it("gives pods that must be apart a node each, and no more", async () => {
    const selector = [{ key: "app", operator: "In" as const, values: ["work"] }];
    const podAntiAffinity = [{ selector, namespaces: "all" as const, topologyKey: Label.hostname }];
    assert.equal((await served([N2], 3, 100, { placement: { podAntiAffinity } })).sim.cloud.history.length, 3);
  });

  it("does not inherit a type of boot disk that its family cannot boot from", async () => {
    const batch = classOf([{ machineFamily: "c4" }], { nodeConfig: { diskType: "pd-ssd", diskSizeGb: 50 } });
    await batch.serve("work", 1);
    assert.deepEqual([configOf(batch)?.diskType, configOf(batch)?.diskSizeGb], [undefined, 50]);
  });
});

describe("large Spot N2, then any Spot N2, then on-demand N2", () => {
  const rules = [{ ...SPOT_N2, minCores: 64 }, SPOT_N2, N2];
  const coresOf = ({ sim }: ClassScene) => shapeOf(first(sim.cloud.machines).machineType)?.vcpus;

  it("starts with 64 cores, and then fills that node before it adds another", async () => {
    const batch = await served(rules);
    await batch.serve("more", 10);
    assert.deepEqual([batch.families, coresOf(batch), batch.machines.length], [["spot n2"], 64, 1]);
  });

  it("takes a Spot machine that just fits when the large ones are out", async () => {
    const batch = classOf(rules);
    batch.sim.cloud.stock("n2-highcpu-64", 0);
    await batch.serve("work", 1);
    assert.deepEqual([batch.families, coresOf(batch)], [["spot n2"], 2]);
  });

  it("takes on-demand when Spot is out", async () => {
    const batch = classOf(rules);
    batch.sim.cloud.stock("n2", 0, { spot: true });
    await batch.serve("work", 1);
    assert.deepEqual(batch.families, ["n2"]);
  });
});

describe("a rule with reservations", () => {
  const reservation = { name: "n2-shared-reservation", zone: A, machineType: "n2-standard-8", count: 1 };
  const specific = [{ name: reservation.name, project: "reservation-project" }];
  const named = { ...N2, reservations: { affinity: "Specific" as const, specific } };
  const reserved = ({ sim }: ClassScene) => sim.cloud.machines.filter((it) => it.reservation).length;

  it("uses a shared one with the type that it holds, and then the next rule", async () => {
    const batch = classOf([named, SPOT_N2, N2]);
    batch.sim.cloud.reserve(reservation);
    await batch.serve("work", 3, WHOLE);
    assert.deepEqual([reserved(batch), batch.families], [1, ["n2", "spot n2"]]);
    assert.deepEqual(configOf(batch)?.reservationAffinity?.values, [
      "projects/reservation-project/reservations/n2-shared-reservation",
    ]);
  });

  it("looks for a named one only in the zone that has it", async () => {
    const batch = classOf([{ ...FOUR, reservations: named.reservations }, N2D], { nodeLocations: [A, B] });
    batch.sim.cloud.reserve({ ...reservation, ...FOUR, zone: B, count: 2 });
    await batch.serve("work", 2, WHOLE);
    assert.deepEqual([reserved(batch), zonesOf(batch)], [2, times(2, B)]);
  });

  for (const [affinity, does, used, families] of [
    ["AnyBestEffort", "goes on with on-demand once they are full", 1, ["n2"]],
    ["AnyThenFail", "gives way to the next rule once they are full", 1, ["n2", "n2d"]],
    ["None", "leaves them alone", 0, ["n2"]],
  ] as const) {
    it(`of affinity ${affinity} ${does}`, async () => {
      const batch = classOf([{ ...FOUR, reservations: { affinity } }, N2D]);
      batch.sim.cloud.reserve({ ...reservation, ...FOUR, specific: false });
      await batch.serve("work", 2, WHOLE);
      assert.deepEqual([reserved(batch), batch.families], [used, families]);
    });
  }
});
