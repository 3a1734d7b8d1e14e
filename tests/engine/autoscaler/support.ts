import type { ClassInput } from "../../../sdk/spec/compute-class.js";
import { ClassScene } from "../../support/class-scene.js";
import type { SceneOptions } from "../../support/scene.js";
import { FOR_DAYS } from "../../support/shorthand.js";

export type Rules = NonNullable<ClassInput["priorities"]>;

export const N2 = { machineFamily: "n2" };
export const N2D = { machineFamily: "n2d" };
export const SPOT_N2 = { ...N2, spot: true };

/** The one machine type on which a pod of `WHOLE` millicores leaves room for no second. */
export const FOUR = { machineType: "n2-standard-4" };
export const WHOLE = 3000;

export const MIGRATING = { activeMigration: { optimizeRulePriority: true } };
export const NO_CREATION = { nodePoolAutoCreation: { enabled: false } };

/** A class that takes nothing beyond its rules. */
export const classOf = (priorities: Rules, more: Partial<ClassInput> = {}, options: SceneOptions = {}) =>
  new ClassScene({ priorities, whenUnsatisfiable: "DoNotScaleUp", ...more }, { ...FOR_DAYS, ...options });

/** With its controller running. */
export async function controlled(...args: Parameters<typeof classOf>) {
  const batch = classOf(...args);
  await batch.up();
  return Object.assign(batch, { controller: batch.startController() });
}
