/** What the autoscaler sees. A group is one compute class with its pools, or all autoscaled pools that have no class. */
import type { Catalogue } from "../../spec/catalogue.js";
import type { ClassSettings } from "../../spec/compute-class.js";
import { Label } from "../../spec/names.js";
import type { Taint, Template } from "../../spec/node-config.js";
import type { Shape } from "../../spec/shape.js";
import type { Origin, PoolSpec } from "../../spec/stored.js";
import type { ClusterView } from "../model/cluster-view.js";
import type { PoolRecord } from "../model/pool-record.js";
import type { ClassRecord } from "./record.js";
import type { NodeTemplate } from "../scheduling/template-node.js";
import type { Node } from "../model/cluster.js";

/** The class that serves pods which ask for none. Its nodes have no taint. */
export const DEFAULT_CLASS = "default";

export const classTaint = (name: string): Taint => ({ key: Label.computeClass, value: name, effect: "NoSchedule" });

/** A pool that a class can grow, or could create. */
export interface PoolTemplate extends NodeTemplate {
  catalogue: Catalogue;
  zones: readonly string[];
  /** For a pool that the class creates. */
  origin?: Origin;
}

export interface GroupPool extends PoolTemplate {
  spec: PoolSpec;
  record: PoolRecord;
  /** It cannot get machines without a person's help. */
  stuck: boolean;
  nodes: Node[];
}

export interface PoolNode {
  pool: GroupPool;
  node: Node;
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
  /** Of the class's own cloud. */
  catalogue: Catalogue;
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

export const zoneOf = (node: Node) => node.labels[Label.zone] ?? "";

export const isLeaving = ({ record }: GroupPool, node: Node) =>
  record.retirements.some((it) => it.providerId === node.providerId);

export const isTarget = ({ record }: GroupPool, node: Node) => node.labels[Label.revision] === record.target;
