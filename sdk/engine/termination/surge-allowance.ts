import { Label } from "../../spec/names.js";
import type { Pod, Selector } from "../model/cluster.js";
import { CORDON, tolerates } from "../scheduling/node-filters.js";
import { type DrainContext, isReplica } from "../workloads/pod-classes.js";

/** A released pod loses this label, so such a selector no longer matches it. */
const selectsByHash = ({ selector = [] }: { selector?: Selector }) =>
  selector.some(({ key }) => key === Label.podTemplateHash);

/** How many pods of this pod's Deployment may have their successors started first at one time. */
export function surgeAllowance(context: DrainContext, pod: Pod): number {
  const { view, drain } = context;
  const deployment = drain.surgeReplicas || drain.surgeSingleReplicas ? view.deploymentOf(pod) : undefined;
  if (!deployment || deployment.recreates || !isReplica(context, pod)) return 0;
  if (view.volumesOf(pod).some((volume) => volume.exclusive || volume.local)) return 0;
  // Its successor could land on the node that is being drained.
  if (pod.assigned || tolerates(pod.placement.tolerations, CORDON)) return 0;
  if ([...view.pdbsOf(pod), ...view.servicesOf(pod)].some(selectsByHash)) return 0;
  // A spread that counts the released pod would send its successor to another domain, and end up skewed.
  if (deployment.replicas > 1 && !(pod.placement.spread ?? []).every(selectsByHash)) return 0;
  if (drain.surgeSingleReplicas && deployment.replicas === 1) return 1;
  return drain.surgeReplicas ? deployment.maxSurge : 0;
}
