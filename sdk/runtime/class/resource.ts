/** Reads what the cluster holds of a compute class, and says which pools are whose. */
import { z } from "zod";
import { classTaint, DEFAULT_CLASS } from "../../engine/autoscaler/group.js";
import { classRecord } from "../../engine/autoscaler/record.js";
import type { StoredClass } from "../../spec/compute-class.js";
import { Label } from "../../spec/names.js";
import { FORMAT } from "../../spec/stored.js";
import { classCost } from "../status/class-cost.js";
import { commonStatusFields } from "../store/conditions.js";
import { withObservedGeneration } from "../pool/migrations.js";
import type { Doc, Watch } from "../ports.js";
import { asPools, parseDoc, type PoolDoc } from "../pool/resource.js";

export const classStatus = z.object({
  ...commonStatusFields,
  /** `Scaling` while nodes come or go, and `Stuck` when the cloud refuses everything. */
  phase: z.enum(["Ready", "Scaling", "Stuck"]),
  /** The nodes of its pools. */
  nodes: z.int(),
  /** Pods for which no rule gives a node. */
  waiting: z.int(),
  /** The first of `notes`. */
  message: z.string(),
  /** What is wrong now. */
  notes: z.array(z.string()),
  /** The latest decisions, each with the rules that were passed over. */
  decisions: z.array(z.string()),
  /** What its nodes cost, at list prices. */
  cost: classCost.optional(),
  /** Why its nodes are not removed, with the first few nodes for each reason. */
  staying: z.array(z.object({ reason: z.string(), count: z.int(), nodes: z.array(z.string()) })).optional(),
  /** What the next runner needs to continue. Never edit it. */
  record: classRecord,
});
export type ClassStatus = z.output<typeof classStatus>;

export type ClassDoc = Doc<StoredClass, ClassStatus>;

const STORED = { title: "Compute class", recordFormat: FORMAT, schema: classStatus, migrate: withObservedGeneration };

export const asClass = (doc: Doc | undefined): ClassDoc | undefined =>
  doc && parseDoc<StoredClass, ClassStatus>(doc, STORED);

/** Of its lease and its Secret. The pools that have no class share one lease. */
export const classLeaseAndSecretName = (name: string | undefined) => (name ? `class-${name}` : "autoscaler");

export const classOwner = (name: string) => `compute class ${name}`;

/** Whether the class gives such names to the pools that it creates: the start of its own, and a hash of the machine. */
export const isNamedAfter = (name: string, pool: string) =>
  /^(.+)-[0-9a-f]{8}$/.exec(pool)?.[1] === name.replace(/^(?=\d)/, "c").slice(0, 31);

export const classLabelOf = (pool: PoolDoc) => pool.spec.settings.labels?.[Label.computeClass];

/** A pool is tied to a class by its label and its taint. The default class also takes the pools that have none. */
export function groupOf({ classes }: Pick<Watch, "classes">, pool: PoolDoc): { name?: string } | undefined {
  const name = classLabelOf(pool);
  if (name && classes.has(name)) {
    const { key, value } = classTaint(name);
    const tainted = pool.spec.settings.taints?.some(
      (it) => it.key === key && it.value === value && /^no_?schedule$/i.test(it.effect),
    );
    return tainted || name === DEFAULT_CLASS ? { name } : undefined;
  }
  if (!pool.spec.settings.autoscaling) return undefined;
  return { name: classes.has(DEFAULT_CLASS) ? DEFAULT_CLASS : undefined };
}

export const poolsIn = (watch: Watch, name: string | undefined) =>
  asPools(watch.pools.values()).filter((pool) => {
    const group = groupOf(watch, pool);
    return group && group.name === name;
  });
