/** Fallback, autoscaling and classes on a driver module whose names, sizes and prices are not Google's. */
import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import { poolSchema } from "../../../sdk/spec/pool.js";
import { classStorm } from "../../faults/class-storm.js";
import { OTHER_CLOUD, OTHER_SIMULATOR } from "../../support/other-cloud.js";
import { Scene } from "../../support/scene.js";
import { first } from "../../support/shorthand.js";
import { controlled, MIGRATING, type Rules } from "./support.js";

const POOL = { ...OTHER_CLOUD, nodeConfig: { machineType: "Standard_D4s_v5" } };
const typesOf = ({ sim }: Pick<Scene, "sim">) => sim.cloud.machines.map(({ machineType }) => machineType).sort();
const classOn = (rules: Rules, more = {}) => controlled(rules, { ...OTHER_CLOUD, ...more }, OTHER_SIMULATOR);

describe("a pool on another cloud", () => {
  it("falls back to the cheapest type of a family that is large enough, and of its own architecture", async () => {
    const scene = new Scene(
      { ...POOL, nodeCount: 1, fallback: [{ machineFamily: "Dpsv5" }, { machineFamily: "m5" }] },
      OTHER_SIMULATOR,
    );
    scene.sim.cloud.stock("Dsv5", 0);
    await scene.up();
    assert.deepEqual(typesOf(scene), ["m5.xlarge"]);
    assert.equal(first(scene.nodes).labels[Label.machineFamily], "m5");
  });

  it("scales from zero, by the room that the driver gives for its type", async () => {
    const scene = await Scene.ready({ ...POOL, autoscaling: { maxNodeCount: 5 } }, OTHER_SIMULATOR);
    scene.startController();
    scene.sim.deploy({ name: "fits", replicas: 2, placement: { requests: { cpu: 3400 } } });
    scene.sim.deploy({ name: "large", placement: { requests: { cpu: 3600 } } });
    await scene.sim.advance(5 * MINUTE);
    assert.deepEqual([scene.machines.length, scene.sim.podsOf("fits").every((pod) => pod.ready)], [2, true]);
  });

  it("rolls for any change of driverConfig, and for nothing else in it", async () => {
    const configured = (driverConfig: Record<string, unknown>) => ({
      nodeConfig: { ...POOL.nodeConfig, driverConfig },
    });
    const scene = await Scene.ready({ ...POOL, nodeCount: 1 }, OTHER_SIMULATOR);
    const rolls = [];
    for (const config of [
      {},
      { ip: false },
      { ip: false, nets: [1, 2] },
      { nets: [1, 2], ip: false },
      { ip: false, nets: [2, 1] },
    ]) {
      const before = first(scene.names);
      await scene.up(configured(config));
      rolls.push(first(scene.names) !== before);
    }
    assert.deepEqual(rolls, [false, true, true, false, true]);
    assert.deepEqual(first(scene.machines).request?.template.nodeConfig.driverConfig, { ip: false, nets: [2, 1] });
  });

  it("has names and a driverConfig that Google's drivers refuse", () => {
    const { input } = new Scene({ ...POOL, nodeConfig: { ...POOL.nodeConfig, driverConfig: { ip: true } } });
    const { error } = poolSchema.safeParse({ ...input, cloud: { kind: "gce", project: "some" } });
    assert.deepEqual(
      error?.issues.map(({ path }) => path.join(".")),
      ["nodeConfig.machineType", "nodeLocations.0", "nodeConfig.driverConfig"],
    );
  });
});

describe("a class on another cloud", () => {
  it("buys by the driver's prices where a rule names no family", async () => {
    const batch = await classOn([{ minCores: 8 }]);
    await batch.serve("work", 1, 1000);
    assert.deepEqual(typesOf(batch), ["m5.2xlarge"]);
  });

  it("falls to the next rule, migrates back, and consolidates to nothing", async () => {
    const batch = await classOn([{ machineFamily: "Dsv5" }, { machineFamily: "m5" }], MIGRATING);
    batch.sim.cloud.stock("Dsv5", 0);
    await batch.serve("work", 1, 3000);
    assert.deepEqual(typesOf(batch), ["m5.xlarge"]);
    batch.sim.cloud.stock("Dsv5", Infinity);
    await batch.sim.advance(30 * MINUTE);
    assert.deepEqual(typesOf(batch), ["Standard_D4s_v5"]);
    batch.sim.scale("work", 0);
    await batch.sim.advance(30 * MINUTE);
    assert.deepEqual(typesOf(batch), []);
  });

  it("counts its cores toward limits.cores", async () => {
    const batch = await classOn([{ machineType: "m5.xlarge" }], { limits: { cores: 8 } });
    batch.ask("work", 5, 3000);
    await batch.sim.advance(10 * MINUTE);
    assert.equal(batch.machines.length, 2);
  });

  it("breaks no guarantee in storms", async () => {
    for (let seed = 1; seed <= 15; seed++) await classStorm(seed, "another cloud");
  });
});
