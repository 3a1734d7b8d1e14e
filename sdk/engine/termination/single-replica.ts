/** Gives a Deployment's only pod a ready successor before it moves. The Deployment's annotation is the only state. */
import { Annotation } from "../../spec/names.js";
import { surgeable } from "./blockers.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import type { ReconcileContext } from "../context.js";
import { isLive, isServing } from "../workloads/pods.js";
import type { Deployment, Pod } from "../model/cluster.js";

export function lacksSecondReplica({ view }: ReconcileContext, deployment: Deployment, pod: Pod): boolean {
  if (!deployment.annotations[Annotation.surgedFor]) return deployment.replicas === 1;
  return !view.pods.by("workload", workloadOf(pod) ?? "").some((it) => it.uid !== pod.uid && isServing(it));
}

export function addSecondReplica(context: ReconcileContext, pod: Pod) {
  const deployment = surgeable(context, pod);
  if (!deployment || deployment.annotations[Annotation.surgedFor]) return;
  const annotations = { [Annotation.surgedFor]: `${context.observed.pool} ${pod.uid}` };
  context.perform(`up ${pod.uid}`, { kind: "scale", deployment, replicas: 2, annotations });
}

/** Scales back once the pod has left, or no longer has to. A count that someone else has changed since then stays. */
export function restoreReplicas(context: ReconcileContext) {
  for (const deployment of context.view.deployments.by("surged", "yes")) {
    const [pool, uid = ""] = deployment.annotations[Annotation.surgedFor]?.split(" ") ?? [];
    const pod = context.view.pods.get(uid);
    const moving = pod && isLive(pod) && context.members.some((it) => it.termination && it.node?.name === pod.node);
    if (pool !== context.observed.pool || moving) continue;
    const replicas = deployment.replicas === 2 ? 1 : deployment.replicas;
    const annotations = { [Annotation.surgedFor]: null };
    context.perform(`down ${idOf(deployment)} ${uid}`, { kind: "scale", deployment, replicas, annotations });
  }
}
