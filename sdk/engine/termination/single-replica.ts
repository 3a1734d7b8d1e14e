/** Gives a Deployment's only pod a ready successor before it moves. The Deployment's annotation is the only state. */
import { Annotation } from "../../spec/names.js";
import { surgeable } from "./blockers.js";
import { idOf, workloadOf } from "../model/cluster-view.js";
import type { Pass } from "../context.js";
import { isLive, isServing } from "../workloads/pods.js";
import type { Deployment, Pod } from "../model/cluster.js";

export function lacksSecondReplica({ view }: Pass, deployment: Deployment, pod: Pod): boolean {
  if (!deployment.annotations[Annotation.surgedFor]) return deployment.replicas === 1;
  return !view.pods.by("workload", workloadOf(pod) ?? "").some((it) => it.uid !== pod.uid && isServing(it));
}

export function addSecondReplica(pass: Pass, pod: Pod) {
  const deployment = surgeable(pass, pod);
  if (!deployment || deployment.annotations[Annotation.surgedFor]) return;
  const annotations = { [Annotation.surgedFor]: `${pass.seen.pool} ${pod.uid}` };
  pass.perform(`up ${pod.uid}`, { kind: "scale", deployment, replicas: 2, annotations });
}

/** Scales back once the pod has left, or no longer has to. A count that someone else has changed since then stays. */
export function restoreReplicas(pass: Pass) {
  for (const deployment of pass.view.deployments.by("surged", "yes")) {
    const [pool, uid = ""] = deployment.annotations[Annotation.surgedFor]?.split(" ") ?? [];
    const pod = pass.view.pods.get(uid);
    const moving = pod && isLive(pod) && pass.members.some((it) => it.retirement && it.node?.name === pod.node);
    if (pool !== pass.seen.pool || moving) continue;
    const replicas = deployment.replicas === 2 ? 1 : deployment.replicas;
    const annotations = { [Annotation.surgedFor]: null };
    pass.perform(`down ${idOf(deployment)} ${uid}`, { kind: "scale", deployment, replicas, annotations });
  }
}
