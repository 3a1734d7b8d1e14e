/** One seeded storm over a compute class, whose demand, rules and stock change as well. */
import assert from "node:assert/strict";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import { HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { FOUR, MIGRATING, N2, N2D, SPOT_N2 } from "../engine/classes/support.js";
import { ClassScene } from "../support/class-scene.js";
import { A, B } from "../support/scene.js";
import { randomFrom, VERSIONS, weatherOver } from "./weather.js";

const RULES = [
  [SPOT_N2, N2D],
  [N2, N2D],
  [N2D, N2],
  [FOUR, N2D],
];

const SETTINGS: ClassInput["upgradeSettings"][] = [
  { maxSurge: 1 },
  { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "2m" } },
  { strategy: "BLUE_GREEN", blueGreenSettings: { autoscaledRolloutPolicy: { waitForDrainDuration: "2m" } } },
];

export async function classStorm(seed: number) {
  const random = randomFrom(seed);
  const { between, pick } = random;
  const batch = new ClassScene(
    {
      nodeLocations: pick([[A], [A, B]]),
      version: VERSIONS[0],
      priorities: pick(RULES),
      whenUnsatisfiable: "DoNotScaleUp",
      autoscalingPolicy: { consolidationDelayMinutes: 1 },
      upgradeSettings: pick(SETTINGS),
      ...pick([{}, MIGRATING]),
    },
    { latency: pick([0, 20, 400]) },
  );
  const { sim, scene } = batch;
  const { start, brief, blow, recover, told } = weatherOver(scene, random);
  let up: ReturnType<typeof start> | undefined;
  const edit = (changes: Partial<ClassInput>) => (up?.kill(), (up = start(batch.startUp(changes))));
  const apps = ["api", "plain"];

  try {
    batch.ask("plain", 2, 500);
    await batch.serve("api", between(2, 6), 1500);
    sim.addBudget({ name: "api" });
    start(scene.startController());
    await blow({
      "a new version": () => edit({ version: pick(VERSIONS) }),
      "new rules": () => edit({ priorities: pick(RULES) }),
      "a change of demand": () => sim.scale(pick(apps), between(2, 9)),
      "another change of demand": () => sim.scale("api", between(2, 9)),
      "a family sold out": () => {
        sim.cloud.stock("n2", 0);
        brief(() => sim.cloud.stock("n2", Infinity), 10 * MINUTE);
      },
    });
    await recover(() => edit({}));

    start(scene.startController());
    const isServed = () =>
      apps.every(batch.isServed) && sim.view.nodes.all().every(({ version }) => version === batch.input.version);
    await sim.until(isServed, HOUR);
    // Whatever is left once nothing asks for it has leaked.
    for (const app of apps) sim.scale(app, 0);
    await sim.until(() => !sim.pools.size, HOUR);
    const left = [sim.cloud.machines, sim.view.nodes.all(), sim.plane.tokens.outstanding(), scene.failures];
    assert.deepEqual(left.flat(), []);
  } catch (error) {
    throw told(`Storm ${seed}, with ${JSON.stringify(batch.input)}`, error);
  }
}
