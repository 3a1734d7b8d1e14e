/** Short ways to say what the engine's tests say often. */
import assert from "node:assert/strict";
import type { Effect } from "../../sdk/simulator/index.js";
import { DAY, HOUR } from "../../sdk/spec/duration.js";
import { Annotation } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Scene } from "./scene.js";

export const OLD = { version: "1.33.1" };
export const NEW = { version: "1.34.1" };

export const times = <T>(count: number, value: T): T[] => Array<T>(count).fill(value);

export const configured = (config: Partial<PoolInput["nodeConfig"]>) => ({
  nodeConfig: { machineType: "n2-standard-4", ...config },
});

export function first<T>(items: readonly T[]): T {
  assert.ok(items[0] !== undefined, "there is none");
  return items[0];
}

/** What runners do of one kind from now on, each with the virtual time that has elapsed. */
export function recorded<Kind extends Effect["kind"]>({ sim }: Scene, kind: Kind) {
  const effects: (Effect & { kind: Kind; at: number })[] = [];
  sim.onEffect((effect) => {
    if (effect.kind === kind) effects.push({ ...(effect as Effect & { kind: Kind }), at: sim.elapsed });
  });
  return effects;
}

/** Runs a workload with no budget, and lets its pods start. */
export async function running({ sim }: Scene, spec: Parameters<Scene["sim"]["deploy"]>[0]) {
  sim.deploy(spec);
  await sim.advance(sim.settings.podStart);
}

export const cordoned = (scene: Scene) => scene.nodes.flatMap((node) => (node.unschedulable ? node.name : []));

/** Gives the name of the first node that is cordoned. */
export async function untilCordon(scene: Scene) {
  await scene.sim.until(() => cordoned(scene).length);
  return first(cordoned(scene));
}

/** A pod on the node whose budget is shut for now, as its sibling is not ready. Returns a function that opens it. */
export async function heldPod(scene: Scene, node: string) {
  const labels = { app: "held" };
  scene.sim.deploy({ name: "sibling", labels, placement: { nodeSelector: { absent: "true" } } });
  await running(scene, { name: "held", labels, node });
  scene.sim.addBudget({ name: "held", minAvailable: 1 });
  return () => scene.sim.removeBudget("held");
}

/** The pool is at rest with these versions, and nothing is left over. */
export function assertSettled(scene: Scene, versions: string[]) {
  assert.deepEqual([scene.status.state, scene.versions, cordoned(scene)], ["settled", versions, []]);
  assert.deepEqual(
    scene.sim.view.pods.all().filter((pod) => pod.released && !pod.deletingAt),
    [],
  );
  scene.guard.assertNoLeak();
}

type BlueGreenSettings = NonNullable<NonNullable<PoolInput["upgradeSettings"]>["blueGreenSettings"]>;

export const blueGreen = (
  standardRolloutPolicy: BlueGreenSettings["standardRolloutPolicy"] = {},
  nodePoolSoakDuration?: BlueGreenSettings["nodePoolSoakDuration"],
) => ({
  upgradeSettings: {
    strategy: "BLUE_GREEN",
    blueGreenSettings: { standardRolloutPolicy, nodePoolSoakDuration },
  } as const,
});

export const autoscaledBlueGreen = (
  autoscaledRolloutPolicy: BlueGreenSettings["autoscaledRolloutPolicy"] = {},
  autoscaling: PoolInput["autoscaling"] = { minNodeCount: 3, maxNodeCount: 5 },
) => ({
  autoscaling,
  upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings: { autoscaledRolloutPolicy } } as const,
});

/** Renewing the lease and listing the machines would be nearly all the work in days of virtual time. */
export const FOR_DAYS = { leaseDuration: DAY, resync: HOUR };

/** The virtual time that has elapsed once the pool is in the phase. */
export async function timeOfPhase(scene: Scene, phase: string) {
  await scene.untilPhase(phase);
  return scene.sim.elapsed;
}

/** Sets the annotation on the nodes, or with null removes it. */
export function request({ sim }: Scene, what: "recycle" | "delete", names: string[], value: string | null = "true") {
  for (const name of names) sim.annotate(name, { [Annotation[what]]: value });
}

export const untilGone = ({ sim }: Scene, names: string[]) =>
  sim.until(() => names.every((name) => !sim.view.nodes.get(name)), 6 * HOUR);

/** Waits until the nodes are gone, and a runner in the background has brought the pool to rest. */
export async function untilReplaced(scene: Scene, names: string[]) {
  await untilGone(scene, names);
  await scene.sim.until(() => scene.status.state === "settled", HOUR);
}
