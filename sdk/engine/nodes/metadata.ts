/** Keeps each node's labels, taints and cordon as the pool wants them, and undoes only marks that we made. */
import { z } from "zod";
import { type Catalogue, gpusOf } from "../../spec/catalogue.js";
import { Annotation, GPU_RESOURCE, kubeletMaySet, Label, machinePrefix, TaintKey } from "../../spec/names.js";
import { type Taint, taintId, type Template } from "../../spec/node-config.js";
import { idOf } from "../model/cluster-view.js";
import { tolerates } from "../scheduling/fit.js";
import type { PoolMember } from "../model/pool-member.js";
import { memoized } from "../model/memo.js";
import type { ReconcileContext } from "../context.js";
import { isFinished } from "../workloads/pods.js";
import { labelOf } from "../scheduling/selector.js";
import type { Labels, Machine, Node, NodePatch, Pod } from "../model/cluster.js";

const marksSchema = z.object({
  owner: z.string().optional(),
  machine: z.string().optional(),
  zone: z.string().optional(),
  labels: z.array(z.string()).default([]),
  annotations: z.array(z.string()).default([]),
  taints: z.array(z.string()).default([]),
  cordon: z.boolean().optional(),
  /** When we took it out of the load balancers. */
  excludedAt: z.number().optional(),
  /** The value of the hostname label that we have taken off. */
  hostname: z.string().optional(),
  /** Labels that we have removed, and that GKE puts back when the node restarts. */
  dropped: z.record(z.string(), z.string()).optional(),
});

/** Anyone who can annotate a node can write this, so it is never trusted beyond that node. */
export const managedMetadataOf = memoized((node: Node): Readonly<z.output<typeof marksSchema>> => {
  try {
    return marksSchema.parse(JSON.parse(node.annotations[Annotation.marks] ?? "{}"));
  } catch {
    return marksSchema.parse({});
  }
});

/**
 * Where to look for a node's machine. A cloud answers a malformed name or an unknown zone with an error, which would
 * stop the whole pool, so the marks count only if they name what could be one of its machines.
 */
export function placeOf(node: Node, { pool, ownerId }: { pool: string; ownerId: string }, zones: readonly string[]) {
  const marks = managedMetadataOf(node);
  const prefix = machinePrefix(pool, ownerId);
  const name = node.name.startsWith(prefix) ? node.name : marks.machine;
  const known = [...zones, ...(node.providerId?.split("/").slice(-2, -1) ?? [])];
  const zone = [marks.zone, node.labels[Label.zone]].find((it) => it && known.includes(it));
  if (!zone || !name) return undefined;
  const isOurs = name.startsWith(prefix) && /^[a-z0-9]{1,10}$/.test(name.slice(prefix.length));
  // An adopted machine keeps the name that its provider ID ends with.
  const isAdopted =
    marks.owner === ownerId && node.providerId?.endsWith(`/${name}`) && /^[a-z][-a-z0-9]{0,62}$/.test(name);
  return isOurs || isAdopted ? { name, zone } : undefined;
}

/** What a rollout or a termination wants of one node, beside the pool's own labels and taints. */
export interface DesiredNodeState {
  cordon?: boolean;
  /** Leave the load balancers. */
  excludeFromLoadBalancers?: boolean;
  /** Steer evicted pods elsewhere. */
  preferNoSchedule?: boolean;
  /** Keep cluster-autoscaler from removing it. */
  scaleDownDisabled?: boolean;
  /** See `scheduling/hostname-spread.ts`. */
  hideHostname?: boolean;
}

export const OUTDATED: Taint = { key: TaintKey.outdated, value: "", effect: "PreferNoSchedule" };

export const hasOutdatedTaint = (node: Node) => node.taints.some((taint) => taint.key === TaintKey.outdated);

/** An agent removes such a taint when it is ready, so we set it once and never put it back. */
export const isStartupTaint = ({ key }: Taint) => /(not-ready|\/uninitialized)$|^(startup|ignore)-taint\./.test(key);

/** The cloud or its GPU agent puts such a taint on a node for good. */
export const isCloudTaint = ({ permanentTaints }: Catalogue, taint: Taint) =>
  !isStartupTaint(taint) && [GPU_RESOURCE, Label.arch, ...permanentTaints].some((start) => taint.key.startsWith(start));

export const poolLabels = ({ settings, observed }: ReconcileContext, revision: string): Labels => ({
  ...settings.labels,
  [Label.pool]: observed.pool,
  [Label.recyclingPool]: observed.pool,
  [Label.revision]: revision,
});

export function machineLabels(catalogue: Catalogue, { nodeConfig }: Template): Labels {
  const gpu = gpusOf(catalogue, nodeConfig);
  return {
    [Label.machineFamily]: catalogue.familyOf(nodeConfig.machineType),
    ...(nodeConfig.spot && { [Label.spot]: "true" }),
    ...(nodeConfig.flexStart && { [Label.flexStart]: "true" }),
    ...(gpu && { [Label.accelerator]: gpu.type }),
  };
}

/** What a new machine's node registers with. */
export function registration(context: ReconcileContext, revision: string, template: Template) {
  const labels = Object.entries({ ...machineLabels(context.catalogue, template), ...poolLabels(context, revision) });
  const { taints, startupTaints } = context.settings;
  return {
    labels: Object.fromEntries(labels.filter(([key]) => kubeletMaySet(key))),
    taints: [...taints, ...startupTaints],
  };
}

/** A node that has not joined cannot say which of its marks are ours, so the record does while there are launches. */
export function recordRegistered({ record, settings }: ReconcileContext) {
  const { labels = [], taints = [] } = record.registered ?? {};
  const lasting = settings.taints.filter((taint) => !isStartupTaint(taint));
  const registered = {
    labels: [...new Set([...labels, ...Object.keys(settings.labels)])],
    taints: [...new Set([...taints, ...lasting.map(taintId)])],
  };
  record.registered = record.launches.length ? registered : undefined;
}

/** `claimed` entries are ours whoever set them. `wished` ones are ours only if nobody else had. */
function mapChanges(current: Labels, owned: string[], claimed: Labels, wished: Labels) {
  const isFree = (key: string) => owned.includes(key) || labelOf(current, key) === undefined;
  const wanted = { ...Object.fromEntries(Object.entries(wished).filter(([key]) => isFree(key))), ...claimed };
  const changes = [
    ...owned.filter((key) => !Object.hasOwn(wanted, key) && Object.hasOwn(current, key)).map((key) => [key, null]),
    ...Object.entries(wanted).filter(([key, value]) => labelOf(current, key) !== value),
  ];
  return { owned: Object.keys(wanted).sort(), changes: Object.fromEntries(changes) as Record<string, string | null> };
}

/** A NoExecute taint evicts at once and past every budget, so it waits until the node's pods all tolerate it for good. */
function awaitTolerations(context: ReconcileContext, node: Node, taint: Taint) {
  if (
    taint.effect !== "NoExecute" ||
    node.taints.some((it) => taintId(it) === taintId(taint) && it.value === taint.value)
  ) {
    return true;
  }
  // Kubernetes goes by the first toleration that matches.
  const stays = ({ placement: { tolerations = [] } }: Pod) => {
    const toleration = tolerations.find((it) => tolerates([it], taint));
    return toleration !== undefined && toleration.seconds === undefined;
  };
  const hurt = context.view.pods
    .by("node", node.name)
    .find((pod) => !isFinished(pod) && pod.owner?.kind !== "DaemonSet" && !stays(pod));
  if (hurt) context.wait({ kind: "taintWithheld", taint: taintId(taint), pod: idOf(hurt) }, "stuck");
  return !hurt;
}

/** GKE keeps the labels that a node pool was created with, so those that the pool has given up must be removed again. */
function droppedLabels(context: ReconcileContext, node: Node, owned: string[]): Labels | undefined {
  if (!node.labels[Label.gkeNodePool]) return undefined;
  const present = Object.entries(node.labels).filter(([key]) => owned.includes(key) && kubeletMaySet(key));
  const wanted = poolLabels(context, "");
  const isDropped = ([key]: [string, string]) => !Object.hasOwn(wanted, key) && key !== Label.excludeFromLoadBalancers;
  const dropped = [...Object.entries(managedMetadataOf(node).dropped ?? {}), ...present].filter(isDropped);
  return dropped.length ? Object.fromEntries(dropped) : undefined;
}

function patchFor(
  context: ReconcileContext,
  member: PoolMember,
  node: Node,
  desired: DesiredNodeState,
): NodePatch | undefined {
  const had = { ...managedMetadataOf(node) };
  const registered = member.launch?.request && context.record.registered;
  if (registered)
    Object.assign(had, {
      labels: [...had.labels, ...registered.labels],
      taints: [...had.taints, ...registered.taints],
    });
  const dropped = droppedLabels(context, node, had.labels);
  const returned = Object.entries(dropped ?? {}).flatMap(([key, value]) => (node.labels[key] === value ? key : []));
  const labels = mapChanges(
    node.labels,
    [...had.labels, ...returned],
    poolLabels(context, member.revision),
    desired.excludeFromLoadBalancers ? { [Label.excludeFromLoadBalancers]: "" } : {},
  );
  const hostname = node.labels[Label.hostname] ?? had.hostname;
  const shownHostname = desired.hideHostname ? undefined : hostname;
  if (shownHostname !== node.labels[Label.hostname]) labels.changes[Label.hostname] = shownHostname ?? null;
  const annotations = mapChanges(
    node.annotations,
    had.annotations,
    (member.initialized || member.passed) && member.machine ? { [Annotation.admitted]: member.machine.id } : {},
    desired.scaleDownDisabled ? { [Annotation.scaleDownDisabled]: "true" } : {},
  );

  const lasting = context.settings.taints.filter(
    (taint) => !isStartupTaint(taint) && awaitTolerations(context, node, taint),
  );
  const wanted = desired.preferNoSchedule ? [...lasting, OUTDATED] : lasting;
  const ours = new Set([...had.taints, ...wanted.map(taintId)]);
  const taints = [...node.taints.filter((taint) => !ours.has(taintId(taint))), ...wanted];
  const textOf = (all: readonly Taint[]) => String(all.map((taint) => `${taintId(taint)}=${taint.value}`).sort());

  const cordon = (desired.cordon && (had.cordon || !node.unschedulable)) || undefined;
  const unschedulable = desired.cordon || (node.unschedulable && !had.cordon);
  const patch: NodePatch = {
    ...(Object.keys(labels.changes).length && { labels: labels.changes }),
    ...(textOf(taints) !== textOf(node.taints) && { taints }),
    ...(unschedulable !== node.unschedulable && { unschedulable }),
  };
  const excluded = labels.owned.includes(Label.excludeFromLoadBalancers);
  const excludedAt = Label.excludeFromLoadBalancers in labels.changes ? context.now : had.excludedAt;
  const marks = JSON.stringify({
    owner: context.observed.ownerId,
    machine: member.name,
    zone: member.zone,
    labels: labels.owned,
    annotations: annotations.owned,
    taints: wanted.map(taintId),
    cordon,
    excludedAt: excluded ? excludedAt : undefined,
    hostname: desired.hideHostname ? hostname : undefined,
    dropped,
  });
  // A node that is still joining gets the annotation with its first real change.
  const stale = member.initialized && marks !== node.annotations[Annotation.marks];
  if (!stale && !Object.keys({ ...patch, ...annotations.changes }).length) return undefined;
  return { ...patch, annotations: { ...annotations.changes, [Annotation.marks]: marks } };
}

/**
 * Nodes that needed no patch, with the inputs for which that held. It changes no decision, and saves comparing the
 * metadata of every node of a large pool in each one.
 */
const inLine = new WeakMap<Node, { settings: object; machine: Machine; desired: DesiredNodeState }>();

const isSameState = (a: DesiredNodeState, b: DesiredNodeState) =>
  !a.cordon === !b.cordon &&
  !a.excludeFromLoadBalancers === !b.excludeFromLoadBalancers &&
  !a.preferNoSchedule === !b.preferNoSchedule &&
  !a.scaleDownDisabled === !b.scaleDownDisabled &&
  !a.hideHostname === !b.hideHostname;

export function syncNodeMetadata(context: ReconcileContext, member: PoolMember, desired: DesiredNodeState) {
  const { node, machine, termination } = member;
  if (!node || !machine || termination?.stage === "deleting") return;
  const last = inLine.get(node);
  if (last?.settings === context.settings && last.machine === machine && isSameState(last.desired, desired)) return;

  const waits = context.waits.length;
  const patch = patchFor(context, member, node, desired);
  if (!patch && member.initialized && !member.launch && waits === context.waits.length)
    inLine.set(node, { settings: context.settings, machine, desired });
  if (patch) context.perform(node.uid, { kind: "patchNode", node, patch }, 0);
}
