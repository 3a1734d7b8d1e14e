/** What the autoscaler sees. A group is one compute class with its pools, or all autoscaled pools that have no class. */
import { allocatable, archOf, shapeOf } from "../../spec/catalogue.js";
import type { ClassSettings } from "../../spec/compute-class.js";
import { Annotation, Label, regionOf } from "../../spec/names.js";
import type { Taint, Template } from "../../spec/node-config.js";
import type { Shape } from "../../spec/shape.js";
import type { Origin, PoolSpec } from "../../spec/stored.js";
import { gpusOf } from "../choices.js";
import type { ClusterView } from "../cluster-view.js";
import { isStartupTaint, machineLabels } from "../marks.js";
import type { Backoff, PoolRecord } from "../record.js";
import type { Labels, Node } from "../world.js";

/** The class that serves pods which ask for none. Its nodes have no taint. */
export const DEFAULT_CLASS = "default";

export const classTaint = (name: string): Taint => ({ key: Label.computeClass, value: name, effect: "NoSchedule" });

/** What new nodes of one pool are like, whether or not that pool exists yet. */
export interface Kind {
  pool: string;
  template: Template;
  labels: Labels;
  taints: readonly Taint[];
  zones: readonly string[];
  /** For a pool that the class creates. */
  origin?: Origin;
}

export interface GroupPool extends Kind {
  spec: PoolSpec;
  record: PoolRecord;
  /** It cannot get machines without a person's help. */
  stuck: boolean;
  nodes: Node[];
}

export interface ClassRecord {
  format: number;
  /** The pools' refusals, which must outlive the pools. */
  backoffs: Backoff[];
  /** When nodes were let go for better ones, within the last hour. */
  moves: number[];
  /** Rounds of machines that the cloud took back. */
  losses?: { rounds: number; at: number };
  /** The digest of the rules, and when they last changed. */
  rules?: { digest: string; at: number };
  attempt: number;
}

export interface Group {
  /** Absent for the pools that have no class. */
  name?: string;
  /** Whether pods that ask for this class are the group's to serve. */
  serves(asked: string): boolean;
  /** Grows with each `pulumi up`. */
  attempt: number;
  settings: ClassSettings;
  /** Every created pool starts from this. */
  base?: Omit<Template, "nodeConfig"> & { nodeConfig: Partial<Template["nodeConfig"]> };
  /** By zone. */
  shapes: ReadonlyMap<string, Shape[]>;
  /** The machine type that each named reservation holds, by its path and then by the zones that have it. */
  reserved: ReadonlyMap<string, ReadonlyMap<string, string>>;
  pools: GroupPool[];
  record: ClassRecord;
  view: ClusterView;
  now: number;
}

export const drainContextOf = (view: ClusterView, pool: GroupPool) => ({ view, drain: pool.spec.settings.drain });

export const isAdmitted = (node: Node) => node.annotations[Annotation.admitted] !== undefined;

export const zoneOf = (node: Node) => node.labels[Label.zone] ?? "";

export const isLeaving = ({ record }: GroupPool, node: Node) =>
  record.retirements.some((it) => it.providerId === node.providerId);

export const isTarget = ({ record }: GroupPool, node: Node) => node.labels[Label.revision] === record.target;

export const coresOf = ({ template }: Kind) => shapeOf(template.nodeConfig.machineType)?.vcpus ?? 0;

export const gpuCountOf = ({ template }: Kind) => gpusOf(template.nodeConfig)?.count ?? 0;

/** A node of this kind as it will be once it has joined. A real one of the same type knows its room best. */
export function imagine(kind: Kind | GroupPool, zone: string, name: string): Node {
  const { template, pool } = kind;
  const { machineType } = template.nodeConfig;
  const isTwin = (node: Node) =>
    "record" in kind && isTarget(kind, node) && isAdmitted(node) && node.labels[Label.machineType] === machineType;
  const twin = "nodes" in kind ? kind.nodes.find(isTwin) : undefined;
  const shape = shapeOf(machineType);
  return {
    uid: name,
    name,
    resourceVersion: "",
    createdAt: 0,
    labels: {
      ...machineLabels(template),
      ...kind.labels,
      [Label.pool]: pool,
      [Label.recyclingPool]: pool,
      [Label.hostname]: name,
      [Label.zone]: zone,
      [Label.region]: regionOf(zone),
      [Label.os]: "linux",
      [Label.arch]: archOf(machineType),
      [Label.machineType]: machineType,
    },
    annotations: {},
    taints: kind.taints.filter((taint) => !isStartupTaint(taint)),
    unschedulable: false,
    ready: "True",
    version: template.version,
    allocatable:
      twin?.allocatable ??
      (shape ? allocatable(shape, { maxPods: template.maxPodsPerNode, gpus: gpuCountOf(kind) }) : {}),
  };
}
