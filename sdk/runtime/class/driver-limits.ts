/** What of a class its driver cannot do. A preview and an update both ask, before anything changes. */
import type { ClassSpec } from "../../spec/compute-class.js";
import { featuresIn, isHonoured, SYSCTLS } from "../../spec/features.js";
import { offersGpus } from "../../engine/provisioning/offerings.js";
import { type Machines, readCatalogue } from "../ports.js";

type Wanted = ClassSpec & { nodeLocations?: string[]; nodeConfig?: { startupScript?: string } };

/** The driver is loaded only for a class that asks for something in doubt. */
export async function beyondDriver(wanted: Wanted, load: () => Promise<Machines>) {
  const features = featuresIn(wanted);
  const withGpus = [...wanted.priorities.entries()].filter(([, rule]) => rule.machineType && rule.gpu?.type);
  if (!features.length && !withGpus.length) return [];
  const machines = await load();
  const catalogue = withGpus.length ? await readCatalogue(machines, wanted.nodeLocations ?? []) : undefined;
  const unhonoured = features.flatMap(({ name, field }) => {
    if (!isHonoured(machines.honours ?? [], name))
      return { field, message: "is not honoured by this cloud's driver: remove it, or on GKE use GkeComputeClass" };
    const isOverridden = name === SYSCTLS && wanted.nodeConfig?.startupScript;
    return isOverridden ? { field, message: "cannot go with nodeConfig.startupScript: set them in that script" } : [];
  });
  const misfitting = withGpus.flatMap(([index, rule]) => {
    const shape = catalogue?.shapeOf(rule.machineType ?? "");
    if (!catalogue || !shape || offersGpus(catalogue, shape, rule)) return [];
    const has = shape.gpu ? `comes with ${shape.gpu.count} of ${shape.gpu.type}` : "cannot take these GPUs";
    return {
      field: `priorities[${index}].gpu`,
      message: `does not suit ${shape.machineType}, which ${has}: change one of them`,
    };
  });
  return [...unhonoured, ...misfitting];
}
