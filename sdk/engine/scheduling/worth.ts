import { GPU_RESOURCE } from "../../spec/names.js";
import type { Resources } from "../../spec/shape.js";

/** In cores. Google prices a gibibyte at 0.134 of a core in most families, and a small GPU at about 20 cores. */
const WORTH = { gibibyte: 0.134, gpu: 20 };

/** One number for an amount of resources, so that pods and nodes of different shapes can be compared. */
export const worthOf = (resources: Resources) =>
  (resources.cpu ?? 0) / 1000 +
  ((resources.memory ?? 0) / 2 ** 30) * WORTH.gibibyte +
  (resources[GPU_RESOURCE] ?? 0) * WORTH.gpu;
