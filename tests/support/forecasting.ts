import type { Probe } from "../../sdk/runtime/pool/probe.js";
import { forecast } from "../../sdk/simulator/forecast.js";
import { snapshotOf } from "../../sdk/simulator/snapshot.js";
import { type PoolInput, poolSchema } from "../../sdk/spec/pool.js";
import { split } from "../../sdk/spec/stored.js";
import type { Scene } from "./scene.js";

/** What a preview of these changes would hand to the forecast. */
export async function previewOf({ sim, input }: Scene, changes: Partial<PoolInput>, probe?: Probe) {
  const snapshot = await sim.run(snapshotOf(sim.connect().cluster, input.name, { probe }));
  const edited = { ...input, ...changes };
  return [snapshot, split(edited, poolSchema.parse(edited))] as const;
}

export const foretold = async (scene: Scene, changes: Partial<PoolInput>) =>
  forecast(...(await previewOf(scene, changes)));
