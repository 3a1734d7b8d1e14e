/** A made-up cloud with the kinds of names that Azure, AWS and Hetzner use. Its driver only lists its shapes. */
import { catalogueOf } from "../../sdk/spec/catalogue.js";
import type { Shape } from "../../sdk/spec/shape.js";

const shape = (machineType: string, vcpus: number, onDemand: number, more: Partial<Shape> = {}): Shape => ({
  machineType,
  vcpus,
  memoryGb: 4 * vcpus,
  arch: "amd64",
  hourlyPrice: { onDemand, spot: onDemand / 4 },
  ...more,
});

const shapes = [
  shape("Standard_D4s_v5", 4, 0.19, { family: "Dsv5", allocatable: { cpu: 3500 } }),
  shape("Standard_D8s_v5", 8, 0.4, { family: "Dsv5" }),
  shape("Standard_D4ps_v5", 4, 0.15, { family: "Dpsv5", arch: "arm64" }),
  shape("m5.large", 2, 0.1),
  shape("m5.xlarge", 4, 0.2),
  shape("m5.2xlarge", 8, 0.38),
];

export const OTHER_CLOUD = { cloud: { kind: "module" as const, module: "other-cloud" }, nodeLocations: ["fsn1"] };

export const OTHER_SIMULATOR = { shapes, catalogue: catalogueOf(shapes), listsShapesOnly: true };
