/** The rest of the way in: from a machine that exists to a node that counts. */
import { gpusOf } from "../../spec/catalogue.js";
import { MINUTE, SECOND } from "../../spec/duration.js";
import { GPU_RESOURCE, GROUP, Label, TaintKey } from "../../spec/names.js";
import { type Taint, taintId } from "../../spec/node-config.js";
import { noteJoined } from "./unavailable-offerings.js";
import { applyChoice } from "./offerings.js";
import { idOf } from "../model/cluster-view.js";
import { admits } from "../scheduling/fit.js";
import { endLaunch } from "./launch.js";
import { isStartupTaint } from "../nodes/metadata.js";
import type { Made } from "../model/pool-member.js";
import type { Pass } from "../context.js";
import type { Lack } from "../model/reasons.js";
import type { Launch } from "../model/pool-record.js";
import type { DaemonSet, Node } from "../model/cluster.js";

/** A Node that is older than its machine shows the previous machine as Ready, until Kubernetes misses its kubelet. */
const STALE_READY = MINUTE;

/** The DaemonSet controller creates a node's pod within moments, unless the API server refuses it. */
const DAEMON_CREATED_WITHIN = 10 * SECOND;

/** Taints that others put on a node for good. Any other that the pool did not ask for means "not ready yet". */
const LASTING = [GPU_RESOURCE, Label.arch, TaintKey.unschedulable, `${GROUP}/`];

const releaseOf = (version: string) => /^\d+\.\d+\.\d+/.exec(version)?.[0];

/** Whether the node still lacks this DaemonSet's pod. One that is ready on no established node is not waited for. */
function needsDaemonSet(pass: Pass, daemonSet: DaemonSet, node: Node) {
  const pods = pass.view.pods.by("workload", `DaemonSet ${idOf(daemonSet)}`);
  if (!admits(node, daemonSet.placement) || pods.some((pod) => pod.ready && pod.node === node.name)) return false;
  if (pods.some((pod) => pod.ready)) return true;
  if (!pods.length) return !pass.lasted(`no pod of ${idOf(daemonSet)} on ${node.uid}`, DAEMON_CREATED_WITHIN);
  const joining = new Set(pass.members.map((member) => member.launch && member.node?.name));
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

function lackOf(pass: Pass, { machine, node }: Made, { revision, request }: Launch): Lack | undefined {
  if (machine.state === "queued") return { kind: "capacity" };
  if (!node) return { kind: "node" };
  const inherited = !request && node.createdAt < machine.createdAt;
  if (node.ready !== "True" || (inherited && !pass.reached(machine.createdAt + STALE_READY))) return { kind: "ready" };

  const template = pass.template(revision);
  if (template && releaseOf(node.version) !== releaseOf(template.version)) {
    return { kind: "version", found: node.version, wanted: template.version };
  }
  const own = new Set(pass.settings.taints.filter((taint) => !isStartupTaint(taint)).map(taintId));
  const startup = new Set(pass.settings.startupTaints.map(taintId));
  const permanent = [...LASTING, ...pass.catalogue.permanentTaints];
  const isTemporary = (taint: Taint) =>
    startup.has(taintId(taint)) ||
    (taint.effect !== "PreferNoSchedule" &&
      !own.has(taintId(taint)) &&
      !permanent.some((it) => taint.key.startsWith(it)));
  const taint = node.taints.find(isTemporary);
  if (taint) return { kind: "taint", name: taint.key };

  const [daemonSet] = pass.view.daemonSets.all().filter((it) => needsDaemonSet(pass, it, node));
  if (daemonSet) return { kind: "daemonSet", name: idOf(daemonSet) };

  const config = template && request && applyChoice(template, request.choice).nodeConfig;
  const wanted =
    (config ? gpusOf(pass.catalogue, config) : pass.catalogue.shapeOf(machine.machineType)?.gpu)?.count ?? 0;
  return gpusOn(node, pass.settings.health.gpuResource) < wanted ? { kind: "gpus", wanted } : undefined;
}

/** Admits the member once it has been healthy for long enough, and otherwise says what it lacks. */
export function admit(pass: Pass, member: Made, launch: Launch): Lack | undefined {
  const lack = lackOf(pass, member, launch);
  if (lack) return lack;
  member.stabilizing = true;
  const healthy = `healthy ${member.machine.id}`;
  if (!pass.lasted(healthy, pass.settings.health.stableFor)) return { kind: "stable" };

  // `marks.ts` writes this on the node, and it counts once the node shows it.
  member.passed = true;
  noteJoined(pass.record);
  return undefined;
}

export function finishLaunch(pass: Pass, member: Made) {
  endLaunch(pass, member);
  pass.tell({ kind: "admitted", node: member.node?.name ?? member.name });
}
