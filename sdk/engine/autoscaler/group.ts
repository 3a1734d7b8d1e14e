/** What the autoscaler sees. A group is one compute class with its pools, or all autoscaled pools that have no class. */
import { z } from "zod";
import type { Catalogue } from "../../spec/catalogue.js";
import type { ClassSettings } from "../../spec/compute-class.js";
import { Label } from "../../spec/names.js";
import type { Taint, Template } from "../../spec/node-config.js";
import type { Shape } from "../../spec/shape.js";
import { FORMAT, type Origin, type PoolSpec } from "../../spec/stored.js";
import type { ClusterView } from "../model/cluster-view.js";
import { isInitialized } from "../model/pool-member.js";
import { backoff, type PoolRecord } from "../model/pool-record.js";
import { type NodeTemplate, templateNode } from "../scheduling/template-node.js";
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

export const classRecord = z.object({
  format: z.literal(FORMAT),
  /** The pools' refusals, which must outlive the pools. */
  backoffs: z.array(backoff),
  /** When nodes were let go for better ones, within the last hour. */
  moves: z.array(z.number()),
  /** Rounds of machines that the cloud took back. */
  losses: z.object({ rounds: z.int(), at: z.number() }).optional(),
  /** The digest of the rules, and when they last changed. */
  rules: z.object({ digest: z.string(), at: z.number() }).optional(),
  attempt: z.int(),
});
export type ClassRecord = z.output<typeof classRecord>;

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

/** A node of this kind as it will be once it has joined. A real one of the same type knows its room best. */
export function expectedNode(kind: PoolTemplate | GroupPool, zone: string, name: string): Node {
  const node = templateNode(kind.catalogue, kind, zone, name);
  if (!("nodes" in kind)) return node;
  const { machineType } = kind.template.nodeConfig;
  const twin = kind.nodes.find(
    (it) => isTarget(kind, it) && isInitialized(it) && it.labels[Label.machineType] === machineType,
  );
  return twin ? { ...node, allocatable: twin.allocatable } : node;
}
