/** The apps that will lose requests in a rollout, for a forecast to name. */
import type { Pod } from "../engine/model/cluster.js";
import { workloadOf } from "../engine/model/cluster-view.js";
import { type DrainContext, isReplica } from "../engine/workloads/pod-classes.js";
import { isServing } from "../engine/workloads/pods.js";
import type { Simulator } from "./simulator.js";

const workloadsOf = (pods: readonly Pod[]) => [...new Set(pods.flatMap((pod) => workloadOf(pod) ?? []))].sort();

/** Such a pod gets SIGTERM before kube-proxy and the load balancers have stopped sending it requests. */
export const withoutPreStop = ({ view }: DrainContext, drained: readonly Pod[]) =>
  workloadsOf(drained.filter((pod) => pod.ready && !pod.hasPreStop && view.servicesOf(pod).length > 0));

/** Follows the evictions of a simulated run. */
export function watchLosses(sim: Simulator, drain: DrainContext["drain"]) {
  const { view } = sim;
  const down: Pod[] = [];
  const notSurged: Pod[] = [];
  sim.onEffect((effect) => {
    if (!("pod" in effect) || !isServing(effect.pod) || !isReplica({ view, drain }, effect.pod)) return;
    const { pod } = effect;
    const siblings = view.pods.by("workload", workloadOf(pod) ?? "");
    if (!siblings.some((it) => it.uid !== pod.uid && isServing(it))) down.push(pod);
    if (drain.surgeReplicas && view.deploymentOf(pod) && !pod.released) notSurged.push(pod);
  });
  return () => ({ down: workloadsOf(down), notSurged: workloadsOf(notSurged) });
}
