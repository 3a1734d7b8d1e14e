/** A node as it is expected to be once its machine has joined. */
import { type Catalogue, gpusOf } from "../../spec/catalogue.js";
import { clientsPerGpu } from "../../spec/features.js";
import { Label } from "../../spec/names.js";
import type { Taint, Template } from "../../spec/node-config.js";
import { isStartupTaint, machineLabels } from "../nodes/metadata.js";
import type { Labels, Node } from "../model/cluster.js";

/** What the new nodes of one pool are like, whether or not that pool exists yet. */
export interface NodeTemplate {
  pool: string;
  template: Template;
  labels: Labels;
  taints: readonly Taint[];
}

/** The labels that a kubelet and a cloud controller give every node. */
export function wellKnownLabels(catalogue: Catalogue, name: string, zone: string, machineType: string): Labels {
  const region = catalogue.regionOf(zone);
  const arch = catalogue.archOf(machineType);
  return {
    [Label.hostname]: name,
    [Label.zone]: zone,
    ...(region && { [Label.region]: region }),
    [Label.os]: "linux",
    ...(arch && { [Label.arch]: arch }),
    [Label.machineType]: machineType,
  };
}

export function templateNode(catalogue: Catalogue, given: NodeTemplate, zone: string, name: string): Node {
  const { template, pool, labels, taints } = given;
  const { machineType, diskSizeGb } = template.nodeConfig;
  const shape = catalogue.shapeOf(machineType);
  const gpus = gpusOf(catalogue, template.nodeConfig)?.count;
  const options = {
    maxPods: template.maxPodsPerNode,
    gpus: gpus && gpus * clientsPerGpu(template.features),
    diskSizeGb,
  };
  return {
    uid: name,
    name,
    resourceVersion: "",
    createdAt: 0,
    labels: {
      ...shape?.labels,
      ...machineLabels(catalogue, template),
      ...labels,
      [Label.pool]: pool,
      [Label.recyclingPool]: pool,
      ...wellKnownLabels(catalogue, name, zone, machineType),
    },
    annotations: {},
    taints: taints.filter((taint) => !isStartupTaint(taint)),
    unschedulable: false,
    ready: "True",
    version: template.version,
    allocatable: shape ? catalogue.allocatable(shape, options) : {},
  };
}
