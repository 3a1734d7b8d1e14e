/** A pool as the cluster holds it: a custom resource in the clear, and a Secret for all that may be private. */
import { z } from "zod";
import type { Cloud } from "./cloud.js";
import type { Hooks } from "./hooks.js";
import { labels, type MachineConfig, type Taint, taints, type Template } from "./node-config.js";
import { type Pool, type PoolInput, settingFields } from "./pool.js";
import { digest, revisionOf } from "./revision.js";
import type { MachineRule } from "./rules.js";
import { type Checks, health } from "./safeguards.js";

/** Of the custom resources' specs, and of a class's record. A runner refuses a newer one. */
export const FORMAT = 1;
/** Of a pool's record. */
export const RECORD_FORMAT = 2;

export const VERBS = ["pause", "cancel", "resume", "rollback", "complete"] as const;
export type Verb = (typeof VERBS)[number];

export const LONGEST_REASON = 500;

export const authorship = {
  /** Who gave it, as the API server knew them. */
  by: z.string().max(LONGEST_REASON).optional(),
  /** Why, in their words. */
  reason: z.string().max(LONGEST_REASON).optional(),
};

/** Laid over a template. Null removes a field. */
export type Overrides = { [Field in keyof MachineConfig]?: MachineConfig[Field] | null };

export interface Origin {
  overrides: Overrides;
  maxPodsPerNode?: number;
  nodeLabels?: Record<string, string>;
  taints?: Taint[];
  features?: Template["features"];
  /** How long a flex-start request may queue before it counts as refused. */
  queueTimeout?: number;
}

export const storedSpec = z.strictObject({
  /** The version of this layout. */
  format: z.literal(FORMAT),
  /** The Pulumi resource or the compute class that the pool belongs to. */
  owner: z.string(),
  /** Tells a resource from its replacement, which has the same URN. Deleting the former must leave the pool. */
  incarnation: z.string().optional(),
  /** The hash of the machine template that the nodes should have. */
  revision: z.string(),
  /** The Kubernetes version of that template. */
  version: z.string(),
  /** The digest of the Secret's contents that this spec was written with. */
  sealed: z.string(),
  /** The inputs that replace no machine, as the program gives them. */
  settings: z.strictObject({
    ...settingFields,
    /** When a new node counts, and when a rollout has failed. */
    health: health.prefault({}),
    /** For the nodes. */
    labels: labels.default({}),
    /** For the nodes. */
    taints: taints.default([]),
    /** Taints that a node joins with, and that an agent removes. */
    startupTaints: taints.default([]),
  }),
  /** Grows with each `pulumi up`, which tries again whatever had failed. */
  attempt: z.int().default(0),
  /** An operator's last command. */
  command: z.strictObject({ id: z.int(), verb: z.enum(VERBS), now: z.boolean().optional(), ...authorship }).optional(),
  /** Who ran the last `pulumi up`, as the API server knew them. */
  appliedBy: z.string().optional(),
  /** The autoscaler's last request: nodes to add by zone, and the provider IDs of machines to let go. */
  demand: z
    .strictObject({
      id: z.int(),
      add: z.record(z.string(), z.int().min(1)).optional(),
      release: z.array(z.string()).optional(),
    })
    .optional(),
  /** For a pool that a compute class has created: what sets it apart from the class's others. */
  origin: z.custom<Origin>().optional(),
  /** The pool is being deleted, with a drain or without one, or its machines are being handed back. */
  deleting: z.enum(["drain", "teardown", "abandon"]).optional(),
});
export type StoredSpec = z.input<typeof storedSpec>;
export type PoolSpec = z.output<typeof storedSpec>;

export interface PoolSecret {
  cloud: Cloud;
  /** By revision: the wanted one, and those that a rollback or a started launch may need. */
  templates: Record<string, Template>;
  fallback: MachineRule[];
  checks: Checks;
  hooks?: Hooks;
  notify?: Pool["notify"];
}

export function templateOf({ version, nodeConfig, networkConfig, maxPodsPerNode }: Pool): Template {
  const { labels: _labels, taints: _taints, startupTaints: _startupTaints, ...machine } = nodeConfig;
  return { version, nodeConfig: machine, networkConfig, maxPodsPerNode };
}

/** Settings are stored as they were given, so that `kubectl get -o yaml` shows what the program says. */
export function split(input: PoolInput, pool: Pool) {
  const { http: _http, prometheus: _prometheus, ...health } = input.health ?? {};
  const { http, prometheus } = pool.health;
  const { cloud, fallback, hooks, notify } = pool;
  const given = Object.keys(settingFields).map((field) => [field, input[field as keyof typeof settingFields]]);
  const { labels, taints, startupTaints } = input.nodeConfig;
  const settings = { ...Object.fromEntries(given), health, labels, taints, startupTaints } as StoredSpec["settings"];
  return pack(templateOf(pool), settings, { cloud, fallback, checks: { http, prometheus }, hooks, notify });
}

export function pack(template: Template, settings: StoredSpec["settings"], rest: Omit<PoolSecret, "templates">) {
  const revision = revisionOf(template);
  const sealed: PoolSecret = { ...rest, templates: { [revision]: template } };
  const spec: Omit<StoredSpec, "owner"> = {
    format: FORMAT,
    revision,
    version: template.version,
    sealed: digest(sealed, 12),
    settings,
  };
  return { spec, sealed };
}
