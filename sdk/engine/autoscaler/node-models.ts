/** Models a node to come on the real nodes of its kind. Where there has been none, it is an estimate. */
import { gpusOf } from "../../spec/catalogue.js";
import { DAY } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { taintId } from "../../spec/node-config.js";
import { isSameData, revisionOf } from "../../spec/revision.js";
import { mostOfEach, type Resources } from "../../spec/shape.js";
import { type ClusterView, idOf } from "../model/cluster-view.js";
import type { Node } from "../model/cluster.js";
import { memoized } from "../model/memo.js";
import { isInitialized } from "../model/pool-member.js";
import { isCloudTaint } from "../nodes/metadata.js";
import { admittedRequestsOf, Packing } from "../scheduling/fit.js";
import { commonLabelsOf, inheritedLabels } from "../scheduling/future-node.js";
import { templateNode } from "../scheduling/template-node.js";
import { type Group, type GroupPool, isTarget, type PoolTemplate } from "./group.js";
import type { NodeModel } from "./record.js";

/** These keep the record small, although a feature discovery agent gives a node about a hundred labels. */
const MOST = { models: 20, labels: 200 };
const FORGOTTEN_AFTER = 30 * DAY;

const revisionOfTemplate = memoized(revisionOf);

function allocatableOf(view: ClusterView, node: Node): Resources {
  const left = { ...node.allocatable };
  for (const { placement } of view.pods.by("node", node.name).filter((pod) => pod.mirror)) {
    for (const [name, amount] of Object.entries({ ...placement.requests, pods: 1 }))
      left[name] = (left[name] ?? 0) - amount;
  }
  return left;
}

/** The newest node is the best evidence of the next one, so an older node never overrules what it has shown. */
function modelOf(view: ClusterView, pool: GroupPool, known: NodeModel | undefined): NodeModel | undefined {
  const { version, nodeConfig } = pool.template;
  const { machineType } = nodeConfig;
  const nodes = pool.nodes
    .filter((it) => isInitialized(it) && isTarget(pool, it) && it.labels[Label.machineType] === machineType)
    .filter((it) => it.ready === "True" && !it.unschedulable)
    .sort((a, b) => b.createdAt - a.createdAt || (a.name < b.name ? -1 : 1))
    .slice(0, 3);
  const [newest] = nodes;
  if (!newest || newest.createdAt < (known?.createdAt ?? 0)) return known;
  const earlier = newest.createdAt === known?.createdAt ? [known.allocatable] : [];
  const own = new Set(pool.taints.map(taintId));
  return {
    pool: pool.pool,
    revision: revisionOfTemplate(pool.template),
    version,
    machineType,
    createdAt: newest.createdAt,
    labels: Object.fromEntries(Object.entries(commonLabelsOf(newest, nodes)).slice(0, MOST.labels)),
    taints: newest.taints.filter((taint) => isCloudTaint(pool.catalogue, taint) && !own.has(taintId(taint))),
    // A node whose device plugin is down lists no devices, which says nothing of the next node.
    allocatable: mostOfEach([...nodes.map((node) => allocatableOf(view, node)), ...earlier]),
  };
}

function learnDaemonSets({ view, record }: Group) {
  const learnt = view.daemonSets.all().flatMap((daemonSet) => {
    const template = daemonSet.placement.requests;
    const known = record.daemonSets?.[idOf(daemonSet)];
    const remembered = isSameData(known?.template, template) ? known?.admitted : undefined;
    const admitted = admittedRequestsOf(view, daemonSet) ?? remembered ?? template;
    return isSameData(admitted, template) ? [] : [[idOf(daemonSet), { template, admitted }] as const];
  });
  record.daemonSets = learnt.length ? Object.fromEntries(learnt) : undefined;
}

export function learnFromNodes(group: Group) {
  const { view, record, pools, now } = group;
  const known = record.models ?? [];
  const present = pools.flatMap((pool) => {
    const own = known.find((it) => isModelOf(it, pool));
    return modelOf(view, pool, own) ?? [];
  });
  const past = known.filter(
    (it) => it.createdAt > now - FORGOTTEN_AFTER && !pools.some(({ pool }) => pool === it.pool),
  );
  const newestFirst = (a: NodeModel, b: NodeModel) => b.createdAt - a.createdAt || (a.pool < b.pool ? -1 : 1);
  const models = [...present, ...past.sort(newestFirst).slice(0, Math.max(0, MOST.models - present.length))];
  record.models = models.length ? models.sort(newestFirst) : undefined;
  learnDaemonSets(group);
}

const isModelOf = (model: NodeModel, { pool, template }: PoolTemplate) =>
  model.pool === pool && model.revision === revisionOfTemplate(template);

/** A class makes all its pools from one image, so a node of another size says much about this one. */
function isSibling(model: NodeModel, { origin, catalogue, template }: PoolTemplate) {
  const { version, nodeConfig } = template;
  const isSameFamily = catalogue.familyOf(model.machineType) === catalogue.familyOf(nodeConfig.machineType);
  const hasSameGpus = model.labels[Label.accelerator] === gpusOf(catalogue, nodeConfig)?.type;
  const isSameModel = (model.labels[Label.spot] === "true") === Boolean(nodeConfig.spot);
  return origin !== undefined && model.version === version && isSameFamily && hasSameGpus && isSameModel;
}

/** The estimate, less the share by which the sibling fell short of its own, and with the resources that its agents add. */
function scaledFrom(sibling: NodeModel, { catalogue }: PoolTemplate, estimate: Resources): Resources {
  const shape = catalogue.shapeOf(sibling.machineType);
  const expected = shape ? catalogue.allocatable(shape) : {};
  const scaled = (name: "cpu" | "memory") =>
    Math.floor((estimate[name] ?? 0) * Math.min(1, (sibling.allocatable[name] ?? 0) / (expected[name] ?? 1)));
  return { ...sibling.allocatable, ...estimate, cpu: scaled("cpu"), memory: scaled("memory") };
}

/** A machine with shared cores lists twice the CPU that it can sustain, which must not make it look like a bargain. */
function believable({ allocatable }: NodeModel, estimate: Resources): Resources {
  const { cpu = 0 } = allocatable;
  return estimate.cpu && cpu > 1.5 * estimate.cpu ? { ...allocatable, cpu: estimate.cpu } : allocatable;
}

/** A node of this kind, as it will be once it has joined. */
export function expectedNode({ record }: Group, kind: PoolTemplate, zone: string, name: string): Node {
  const estimate = templateNode(kind.catalogue, kind, zone, name);
  const { models = [] } = record;
  const own = models.find((it) => isModelOf(it, kind));
  const sibling = own ?? models.find((it) => isSibling(it, kind));
  const nearest = sibling ?? models[0];
  const zoneLabels = Object.fromEntries(kind.catalogue.zoneLabels.map((key) => [key, zone]));
  return {
    ...estimate,
    labels: {
      ...(!own && zoneLabels),
      ...(nearest && inheritedLabels(nearest.labels, estimate.labels)),
      ...estimate.labels,
    },
    taints: [...estimate.taints, ...(sibling?.taints ?? [])],
    allocatable: own
      ? believable(own, estimate.allocatable)
      : sibling
        ? scaledFrom(sibling, kind, estimate.allocatable)
        : estimate.allocatable,
  };
}

/** A packing that also knows the pods of DaemonSets that have none now. */
export const packingOf = ({ view, record }: Group) => new Packing(view, (id) => record.daemonSets?.[id]?.admitted);
