/** A node of the pool's target revision, before there is one. Real nodes say what no template does. */
import { GPU_RESOURCE, Label } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import type { Resources } from "../../spec/shape.js";
import type { ClusterView } from "../model/cluster-view.js";
import { successorOf } from "./destinations.js";
import { type Misfit, Packing } from "./fit.js";
import { managedMetadataOf, poolLabels } from "../nodes/metadata.js";
import { memoized } from "../model/memo.js";
import type { ReconcileContext } from "../context.js";
import { templateNode } from "./template-node.js";
import type { Labels, Node, Pod } from "../model/cluster.js";

/** These follow from the machine, so another machine may not have them at all. */
const MACHINE_LABELS: string[] = [Label.spot, Label.flexStart, Label.accelerator];
/** Other labels repeat these under their own keys, as `topology.gke.io/zone` does. */
const REPEATED = [Label.hostname, Label.zone, Label.arch, Label.machineType];

/** A node to learn from. */
interface Model {
  node: Node;
  template?: Template;
  labels: Labels;
}

/** The node's labels that all its like have, and that are not the pool's own. An agent sets those on a new node too. */
export function commonLabelsOf(node: Node, alike: readonly Node[]): Labels {
  const isCommon = ([key]: [string, string]) =>
    !managedMetadataOf(node).labels.includes(key) && alike.every((it) => Object.hasOwn(it.labels, key));
  return Object.fromEntries(Object.entries(node.labels).filter(isCommon));
}

const modelsOf = memoized((context: ReconcileContext): Model[] => {
  const initialized = context.members.flatMap((it) => (it.initialized && it.node ? { ...it, node: it.node } : []));
  const groups = Map.groupBy(initialized, ({ node, revision }) => `${revision} ${node.labels[Label.machineType]}`);
  const models = [...groups.values()].flatMap(([first, ...others]) => {
    if (!first) return [];
    const labels = commonLabelsOf(
      first.node,
      others.map(({ node }) => node),
    );
    return { node: first.node, template: context.template(first.revision), labels };
  });
  const target = context.template(context.record.target);
  const likeness = ({ node, template }: Model) =>
    (template === target ? 2 : 0) + (node.labels[Label.machineType] === target?.nodeConfig.machineType ? 1 : 0);
  return models.sort((a, b) => likeness(b) - likeness(a));
});

/** A real node's labels, as a new node with its `own` hostname, zone and machine would have them. */
export function inheritedLabels(labels: Labels, own: Labels): Labels {
  const changes = new Map(REPEATED.map((key) => [labels[key], own[key]]));
  const inherited = Object.entries(labels).filter(([key]) => !MACHINE_LABELS.includes(key));
  return Object.fromEntries(inherited.map(([key, value]) => [key, changes.get(value) ?? value]));
}

/** What the real node has, changed by as much as the estimates for its machine and for the new one differ. */
function corrected(real: Resources, before: Resources, after: Resources): Resources {
  if (!before.cpu || !after.cpu) return after.cpu ? { ...real, ...after } : real;
  const result = { ...real };
  for (const name of Object.keys(after)) result[name] = (real[name] ?? 0) + (after[name] ?? 0) - (before[name] ?? 0);
  if (before[GPU_RESOURCE] && !after[GPU_RESOURCE]) result[GPU_RESOURCE] = 0;
  return result;
}

export function futureNode(context: ReconcileContext, zone: string, name: string): Node | undefined {
  const { target } = context.record;
  const template = context.template(target);
  if (!template) return undefined;
  const kind = { pool: context.observed.pool, labels: poolLabels(context, target), taints: context.settings.taints };
  const estimate = templateNode(context.catalogue, { ...kind, template }, zone, name);
  const [model] = modelsOf(context);
  if (!model) return estimate;

  const { nodeConfig, ...rest } = model.template ?? template;
  const machineType = model.node.labels[Label.machineType] ?? nodeConfig.machineType;
  const modelTemplate = { ...rest, nodeConfig: { ...nodeConfig, machineType } };
  const before = templateNode(context.catalogue, { ...kind, template: modelTemplate }, zone, name);
  // On GKE, each revision has node pools of its own.
  const { [Label.gkeNodePool]: _nodePool, ...ofAnyRevision } = model.labels;
  const labels = model.template === template ? model.labels : ofAnyRevision;
  return {
    ...estimate,
    labels: { ...inheritedLabels(labels, estimate.labels), ...estimate.labels },
    allocatable: corrected(model.node.allocatable, before.allocatable, estimate.allocatable),
  };
}

/** Whether it runs only on GKE node pools that it names. */
export function selectsGkeNodePool({ placement: { nodeSelector = {}, nodeAffinity = [] } }: Pod) {
  const namesOne = nodeAffinity.map((term) =>
    term.some(({ key, operator }) => key === Label.gkeNodePool && operator === "In"),
  );
  return Label.gkeNodePool in nodeSelector || (namesOne.length > 0 && namesOne.every(Boolean));
}

/** Why the pod could not run on this new node even alone, with only the DaemonSets beside it. */
export function misfitAlone(view: ClusterView, pod: Pod, node: Node): Misfit | undefined {
  const packing = new Packing(view);
  packing.addNode(node);
  const misfit = packing.misfit(successorOf(view, pod), node);
  return misfit === "affinity" || misfit === "spread" ? undefined : misfit;
}
