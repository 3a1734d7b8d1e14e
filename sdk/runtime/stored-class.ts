/** Reads what the cluster holds of a compute class, and says which pools are whose. */
import { type ClassRecord, classTaint, DEFAULT_CLASS } from "../engine/autoscale/group.js";
import type { StoredClass } from "../spec/compute-class.js";
import { Label } from "../spec/names.js";
import type { Doc, Watch } from "./ports.js";
import { assertReadable, type PoolDoc } from "./stored-pool.js";

/** The first four fields are the columns of `kubectl get`. */
export interface ClassStatus {
  phase: "Ready" | "Scaling" | "Stuck";
  nodes: number;
  /** Pods for which no rule gives a node. */
  waiting: number;
  message: string;
  generation: number;
  /** What is wrong now. */
  notes: string[];
  /** The latest decisions, each with the rules that were passed over. */
  decisions: string[];
  record: ClassRecord;
}

export type ClassDoc = Doc<StoredClass, ClassStatus>;

export function asClass(doc: Doc | undefined): ClassDoc | undefined {
  assertReadable("Compute class", doc);
  return doc as ClassDoc | undefined;
}

/** Of its lease and its Secret. The pools that have no class share one lease. */
export const classCompanionOf = (name: string | undefined) => (name ? `class-${name}` : "autoscaler");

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
  ([...watch.pools.values()] as PoolDoc[]).filter((pool) => {
    const group = groupOf(watch, pool);
    return group && group.name === name;
  });
