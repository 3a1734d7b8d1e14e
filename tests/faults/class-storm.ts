/** One seeded storm over a compute class, whose demand, rules and stock change as well. */
import assert from "node:assert/strict";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import { HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { MIGRATING } from "../engine/autoscaler/support.js";
import { ClassScene } from "../support/class-scene.js";
import { OTHER_CLOUD, OTHER_SIMULATOR } from "../support/other-cloud.js";
import { A, B } from "../support/scene.js";
import { randomFrom, VERSIONS, weatherOver } from "./weather.js";

const rulesOf = (family: string, other: string, machineType: string) => [
  [{ machineFamily: family, spot: true }, { machineFamily: other }],
  [{ machineFamily: family }, { machineFamily: other }],
  [{ machineFamily: other }, { machineFamily: family }],
  [{ machineType }, { machineFamily: other }],
];

const CLOUDS = {
  google: { family: "n2", rules: rulesOf("n2", "n2d", "n2-standard-4"), zones: [A, B], input: {}, simulator: {} },
  "another cloud": {
    family: "Dsv5",
    rules: rulesOf("Dsv5", "m5", "Standard_D4s_v5"),
    zones: ["fsn1", "nbg1"],
    input: OTHER_CLOUD,
    simulator: OTHER_SIMULATOR,
  },
};

const SETTINGS: ClassInput["upgradeSettings"][] = [
  { maxSurge: 1 },
  { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "2m" } },
  { strategy: "BLUE_GREEN", blueGreenSettings: { autoscaledRolloutPolicy: { waitForDrainDuration: "2m" } } },
];

/** Under steady demand a class stops buying and removing, and keeps no empty node but for its floor or its headroom. */
async function assertComesToRest({ sim, input }: ClassScene) {
  const purchasesAndMachines = () => [sim.cloud.history.length, sim.cloud.machines.length];
  await sim.advance(2 * HOUR);
  const atRest = purchasesAndMachines();
  await sim.advance(20 * MINUTE);
  assert.deepEqual(purchasesAndMachines(), atRest, "machines still come and go");
  const nodes = sim.view.nodes.all();
  const empty = nodes.filter(({ name }) => !sim.view.pods.by("node", name).length);
  const floor = input.minimumCapacity?.targetNodeCount ?? 0;
  assert.ok(nodes.length >= floor, "it is under its floor");
  assert.ok(empty.length <= (input.headroom ? 3 : 0) || nodes.length === floor, "an empty node stays");
}

export async function classStorm(seed: number, cloud: keyof typeof CLOUDS = "google") {
  const { family, rules, zones, input, simulator } = CLOUDS[cloud];
  const random = randomFrom(seed);
  const { between, pick } = random;
  const batch = new ClassScene(
    {
      ...input,
      nodeLocations: pick([zones.slice(0, 1), zones]),
      version: VERSIONS[0],
      priorities: pick(rules),
      whenUnsatisfiable: "DoNotScaleUp",
      autoscalingPolicy: { consolidationDelayMinutes: 1 },
      upgradeSettings: pick(SETTINGS),
      ...pick([{}, MIGRATING]),
      ...pick([{}, {}, { minimumCapacity: { targetNodeCount: 2 } }, { headroom: { cpu: "3" } }]),
    },
    { ...simulator, latency: pick([0, 20, 400]) },
  );
  const { sim, scene } = batch;
  const { start, brief, blow, recover, told } = weatherOver(scene, random);
  let up: ReturnType<typeof start> | undefined;
  const edit = (changes: Partial<ClassInput>) => {
    up?.kill();
    up = start(batch.startUp(changes));
    return up;
  };
  const apps = ["api", "plain"];

  try {
    batch.ask("plain", 2, 500);
    await batch.serve("api", between(2, 6), 1500);
    sim.addBudget({ name: "api" });
    batch.ask("cursed", 0, 200);
    sim.plane.scheduler.refuses = (pod) => pod.owner?.name === "cursed";
    start(scene.startController());
    await blow({
      "a new version": () => edit({ version: pick(VERSIONS) }),
      "new rules": () => edit({ priorities: pick(rules) }),
      "a change of demand": () => sim.scale(pick(apps), between(2, 9)),
      "another change of demand": () => sim.scale("api", between(2, 9)),
      "a pod that the scheduler never places": () => sim.scale("cursed", 1),
      "a family sold out": () => {
        sim.cloud.stock(family, 0);
        brief(() => sim.cloud.stock(family, Infinity), 10 * MINUTE);
      },
    });
    await recover(() => edit({}));

    start(scene.startController());
    const isServed = () =>
      apps.every(batch.isServed) && sim.view.nodes.all().every(({ version }) => version === batch.input.version);
    await sim.until(isServed, HOUR);
    // Hours of virtual time take longer than the storm itself.
    if (seed % 5 === 0) await assertComesToRest(batch);
    // Whatever is left once nothing asks for it has leaked.
    for (const app of [...apps, "cursed"]) sim.scale(app, 0);
    await batch.up({ minimumCapacity: undefined, headroom: undefined });
    await sim.until(() => !sim.pools.size, HOUR);
    const left = [sim.cloud.machines, sim.view.nodes.all(), sim.plane.tokens.outstanding(), scene.failures];
    assert.deepEqual(left.flat(), []);
  } catch (error) {
    throw told(`Storm ${seed}, with ${JSON.stringify(batch.input)}`, error);
  }
}
