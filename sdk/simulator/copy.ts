import { type ClusterView, idOf, workloadOf } from "../engine/model/cluster-view.js";
import type { Pod } from "../engine/model/cluster.js";
import { type ControlPlane, copyTable } from "./control-plane.js";
import { isFinished, isLive } from "../engine/workloads/pods.js";
import type { Conduct } from "./pods.js";
import { attachmentName } from "./volumes.js";
import type { Workload } from "./workloads.js";
import type { World } from "./world.js";

/** Fills an empty world from a view, which it leaves as it is. Controllers are inferred from their pods. */
export function copyCluster(from: ClusterView, world: World, plane: ControlPlane, conductOf: (pod: Pod) => Conduct) {
  const { view } = world;
  plane.workloads.skipNames(1e6);
  copyTable(from.volumes, view.volumes);
  copyTable(from.daemonSets, view.daemonSets);
  copyTable(from.deployments, view.deployments);
  copyTable(from.statefulSets, view.statefulSets);
  copyTable(from.services, view.services);
  for (const attachment of from.attachments.all()) {
    const volume = from.volumes.get(attachment.volume);
    if (volume) view.attachments.put({ ...attachment, name: attachmentName(volume, attachment.node) });
  }
  for (const node of from.nodes.all()) {
    plane.pods.kubelets.set(node.name, { up: node.ready === "True" });
    world.putNode(node);
  }

  // Before the pods, as a new budget searches its whole namespace, and a new pod only an index.
  for (const budget of from.pdbs.all()) {
    const { namespace, name, selector, expected, desired, evictsUnhealthy, failure } = budget;
    const unhealthyPodEvictionPolicy = evictsUnhealthy ? "AlwaysAllow" : "IfHealthyBudget";
    // A budget that counts no pods stays as it is. For the rest, this is their spec for as long as nothing scales.
    if (failure !== undefined || !expected) view.pdbs.put(budget);
    else plane.budgets.add({ namespace, name, selector, minAvailable: desired, unhealthyPodEvictionPolicy });
  }

  for (const pod of from.pods.all()) {
    const conduct = conductOf(pod);
    // A pod that is broken now stays so, but its successor may do better.
    plane.pods.add(pod, pod.crashLooping ? { ...conduct, crashLoops: true } : conduct);
    if (!pod.owner || pod.mirror || isFinished(pod) || plane.workloads.of(pod)) continue;
    plane.workloads.add(inferWorkload(from, pod, pod.owner, conduct));
  }
}

function inferWorkload(from: ClusterView, pod: Pod, { kind, name }: NonNullable<Pod["owner"]>, conduct: Conduct) {
  const pods = from.pods.by("workload", workloadOf(pod) ?? "");
  const id = idOf({ namespace: pod.namespace, name });
  const counted = pods.filter((it) => isLive(it) || (kind === "Job" && it.phase === "Succeeded"));
  const workload: Workload = { kind, name, replicas: counted.length, template: pod, conduct };
  const deployment = kind === "Deployment" ? from.deployments.get(id) : undefined;
  if (deployment) {
    workload.replicas = deployment.replicas;
    if (deployment.refusal?.lasting) workload.refusal = deployment.refusal;
  }
  if (kind === "StatefulSet") workload.members = new Map(pods.map((it) => [it.name, it]));
  if (kind === "DaemonSet")
    workload.template = { ...pod, placement: from.daemonSets.get(id)?.placement ?? pod.placement };
  return workload;
}
