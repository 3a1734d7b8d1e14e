/** Decides when a new machine has become a node that counts. */
import { gpusOf } from "../../spec/catalogue.js";
import { MINUTE, SECOND } from "../../spec/duration.js";
import { GROUP, TaintKey } from "../../spec/names.js";
import { type Taint, taintId } from "../../spec/node-config.js";
import { noteJoined } from "./unavailable-offerings.js";
import { applyOffering } from "./offerings.js";
import { idOf } from "../model/cluster-view.js";
import { workloadPodsOn } from "../workloads/pods.js";
import { admits, Packing } from "../scheduling/fit.js";
import { endLaunch } from "./launch.js";
import { awaitHooks } from "../nodes/hooks.js";
import { isCloudTaint, isStartupTaint } from "../nodes/metadata.js";
import type { ProvisionedMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import type { NotInitializedReason } from "../model/reasons.js";
import type { Launch } from "../model/pool-record.js";
import type { DaemonSet, Node, Pod } from "../model/cluster.js";

/** A Node that is older than its machine shows the previous machine as Ready, until Kubernetes misses its kubelet. */
const STALE_READY = MINUTE;

/** The DaemonSet controller creates a node's pod within moments, unless the API server refuses it. */
const DAEMON_CREATED_WITHIN = 10 * SECOND;

/** Any other taint that neither the pool nor the cloud has put there means "not ready yet". */
const isOurs = ({ key }: Taint) => key === TaintKey.unschedulable || key.startsWith(`${GROUP}/`);

const releaseOf = (version: string) => /^\d+\.\d+\.\d+/.exec(version)?.[0];

/**
 * Pods that were waiting can fill a new node before a DaemonSet's pod of no higher priority is scheduled. That says
 * nothing against the node, and its replacement would fare the same.
 */
function isCrowdedOut({ view }: ReconcileContext, pod: Pod, node: Node): boolean {
  if (!pod.unschedulable || !admits(node, pod.placement)) return false;
  const packing = new Packing(view);
  if (packing.misfit(pod, node) !== "room") return false;
  for (const other of workloadPodsOn(view, node)) packing.lift(other);
  return !packing.misfit(pod, node);
}

/** Whether the node still lacks this DaemonSet's pod. One that is ready on no established node is not waited for. */
function needsDaemonSet(context: ReconcileContext, daemonSet: DaemonSet, node: Node) {
  const pods = context.view.pods.by("workload", `DaemonSet ${idOf(daemonSet)}`);
  if (!admits(node, daemonSet.placement) || pods.some((pod) => pod.ready && pod.node === node.name)) return false;
  if (pods.some((pod) => isCrowdedOut(context, pod, node))) return false;
  if (pods.some((pod) => pod.ready)) return true;
  if (!pods.length) return !context.awaitDuration(`no pod of ${idOf(daemonSet)} on ${node.uid}`, DAEMON_CREATED_WITHIN);
  const joining = new Set(context.members.map((member) => member.launch && member.node?.name));
  return pods.every((pod) => joining.has(pod.node) || !pod.node);
}

/** NVIDIA's device plugin renames the resource when GPUs are partitioned or shared. */
function gpusOn({ allocatable }: Node, resource: string | undefined): number {
  if (resource === "none") return Infinity;
  const listed = Object.entries(allocatable).filter(([name]) =>
    resource ? name === resource : name.startsWith("nvidia.com/"),
  );
  return listed.reduce((sum, [, count]) => sum + count, 0);
}

function whyNotInitialized(
  context: ReconcileContext,
  { machine, node }: ProvisionedMember,
  { revision, request }: Launch,
): NotInitializedReason | undefined {
  if (machine.state === "queued") return { kind: "capacity" };
  if (!node) return { kind: "node" };
  const inherited = !request && node.createdAt < machine.createdAt;
  if (node.ready !== "True" || (inherited && !context.awaitTime(machine.createdAt + STALE_READY)))
    return { kind: "ready" };

  const template = context.template(revision);
  if (template && releaseOf(node.version) !== releaseOf(template.version)) {
    return { kind: "version", found: node.version, wanted: template.version };
  }
  const own = new Set(context.settings.taints.filter((taint) => !isStartupTaint(taint)).map(taintId));
  const startup = new Set(context.settings.startupTaints.map(taintId));
  const isTemporary = (taint: Taint) =>
    startup.has(taintId(taint)) ||
    (taint.effect !== "PreferNoSchedule" &&
      !own.has(taintId(taint)) &&
      !isOurs(taint) &&
      !isCloudTaint(context.catalogue, taint));
  const taint = node.taints.find(isTemporary);
  if (taint) return { kind: "taint", name: taint.key };

  const [daemonSet] = context.view.daemonSets.all().filter((it) => needsDaemonSet(context, it, node));
  if (daemonSet) return { kind: "daemonSet", name: idOf(daemonSet) };

  const config = template && request && applyOffering(template, request.choice).nodeConfig;
  const wanted =
    (config ? gpusOf(context.catalogue, config) : context.catalogue.shapeOf(machine.machineType)?.gpu)?.count ?? 0;
  return gpusOn(node, context.settings.health.gpuResource) < wanted ? { kind: "gpus", wanted } : undefined;
}

/** Marks the member as initialized once it has been healthy for long enough, and otherwise says what it lacks. */
export function checkInitialized(
  context: ReconcileContext,
  member: ProvisionedMember,
  launch: Launch,
  { isToStay }: { isToStay: boolean },
): NotInitializedReason | undefined {
  const lack = whyNotInitialized(context, member, launch);
  if (lack) return lack;
  member.stabilizing = true;
  const healthy = `healthy ${member.machine.id}`;
  if (!context.awaitDuration(healthy, context.settings.health.stableFor)) return { kind: "stable" };
  if (isToStay && member.node && !awaitHooks(context, "afterReady", member.node, launch, "launch"))
    return { kind: "hook" };

  // `nodes/metadata.ts` writes this on the node, and it counts once the node shows it.
  member.passed = true;
  noteJoined(context.record);
  return undefined;
}

export function finishLaunch(context: ReconcileContext, member: ProvisionedMember) {
  endLaunch(context, member);
  context.emit({ kind: "admitted", node: member.node?.name ?? member.name });
}
