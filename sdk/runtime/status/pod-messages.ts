/** Sentences about the pods that hold up a drain: grouped by cause, and sorted so that they do not flap. */
import type { Misfit } from "../../engine/scheduling/fit.js";
import type { DrainHold, Shortage } from "../../engine/model/reasons.js";

const SHOWN = 3;
const STOPPING = "stopping";

export function some(names: readonly string[]): string {
  const sorted = [...new Set(names)].sort();
  return sorted.slice(0, SHOWN).join(", ") + (sorted.length > SHOWN ? ` and ${sorted.length - SHOWN} more` : "");
}

const CONSENT =
  'annotate the pod cluster-autoscaler.kubernetes.io/safe-to-evict="true" or add an "evict" rule to drain.rules to let it go';

const UNFIT: Partial<Record<Misfit, string>> = {
  room: "its requests do not fit it (choose a larger machine, or lower them)",
  selector: "its node selector or affinity does not match that node's labels or architecture (change one or the other)",
  taint: "it does not tolerate that node's taints for good (add a toleration with no tolerationSeconds)",
  volume: "its volume is in a zone that the pool would not have (keep that zone)",
  diskType: "that machine cannot attach its type of disk (choose another machine family)",
  ports: "a DaemonSet takes its host port there (free that port)",
};

const SHORTAGES: Record<Shortage, string> = {
  node: "without anywhere to go, as no other node is Ready and schedulable (add one)",
  match: "not allowed on any other node by its selectors, tolerations or volumes (add a node that suits it)",
  boot: "waiting for room on a node that is on its way",
  room: "without room on any other node that it may use (add capacity there)",
  spread:
    "kept off every other node by its topology spread, in which a cordoned node still counts as a domain (set nodeTaintsPolicy: Honor or whenUnsatisfiable: ScheduleAnyway on the constraint)",
  affinity: "kept off every other node by its affinity or anti-affinity to other pods (add a node, or relax that)",
  devices: "using a resource claim that no other node is known to satisfy (move the pod yourself)",
};

function causeOf(hold: DrainHold): string {
  switch (hold.kind) {
    case "evicting":
    case "terminating":
      return STOPPING;
    case "critical":
      return "system-critical or an agent of its node, so evicted last";
    case "largerFirst":
      return "waiting for other pods to have their nodes, as room is scarce";
    case "job":
      return 'work marked safe-to-evict "false" or do-not-disrupt, left to finish (let it end, or add an "evict" rule to drain.rules)';
    case "waitRule":
      return 'left to finish, by a "wait" rule in drain.rules (let it end, or remove the rule)';
    case "successor":
      return "waiting for a successor to become ready (if that lasts, see why its workload's new pods are not ready)";
    case "budget":
      return `held by budget ${hold.budget}, with ${hold.healthy} healthy and ${hold.desired} required (if that lasts, see why ${hold.unready ? `${hold.unready} is` : "its other pods are"} not ready)`;
    case "closedBudget":
      return `held by budget ${hold.budget}, which requires all ${hold.desired} of its pods and so can never open (relax it, add a replica, list it in drain.operatorBudgets, or set drain.surgeReplicas, which helps a Deployment that rolls and has no single-attach disk)`;
    case "unhealthy":
      return `already unhealthy and held by budget ${hold.budget}, with ${hold.healthy} healthy and ${hold.desired} required, so waiting is unlikely to help (set unhealthyPodEvictionPolicy: AlwaysAllow on the budget, or drain.deleteUnhealthyPods)`;
    case "failedBudget":
      return `held by budget ${hold.budget}, which allows nothing as its controller fails with "${hold.message.slice(0, 300)}" (give it a whole number as minAvailable, or list it in drain.operatorBudgets)`;
    case "twoBudgets":
      return `covered by budgets ${hold.budgets.join(" and ")}, and Kubernetes evicts no pod that has two (remove one, or narrow its selector)`;
    case "bare":
      return `without a controller, so nothing would bring it back (let it finish, delete it, or ${CONSENT})`;
    case "localVolume":
      return `using local volume ${some(hold.volumes)}, whose data would be lost (move the data, or ${CONSENT})`;
    case "hostPath":
      return `writing to hostPath ${some(hold.paths)}, whose data would be lost (move the data, mount it read-only, or ${CONSENT})`;
    case "idleVolume":
      return "a claim on a local volume, whose data would be lost with its machine (move the data, and delete the claim)";
    case "lastReady":
      return `the last ready pod of ${hold.workload} until its replacement is ready (if that lasts, see why it is not)`;
    case "paced":
      return `waiting for other pods of ${hold.workload}, which has no budget and ${hold.ready} of ${hold.expected} ready (if that lasts, see why they are not)`;
    case "unrecovered":
      return `part of ${hold.workload}, which has had ${hold.ready} of ${hold.expected} pods ready since this pool last moved one (mend it, or accept that with \`nodepools resume\`)`;
    case "ordered":
      return `in a StatefulSet that would not replace it while ${hold.predecessor} is not ready (mend that pod)`;
    case "noSuccessor":
      return `irreplaceable, as the API server refuses new pods with "${hold.message.slice(0, 300)}" (mend that)`;
    case "unfit":
      return `unable to run on a node of the new revision, as ${UNFIT[hold.misfit] ?? "its constraints rule that node out"}`;
    case "gkeNodePool":
      return "selecting cloud.google.com/gke-nodepool, which has another value on each revision's nodes (use a label from nodeConfig.labels, or nodepools.internal/pool)";
    case "nowhere":
      return SHORTAGES[hold.lacks];
    case "refused":
      return `refused eviction with "${hold.message.slice(0, 300)}"`;
  }
}

/** A cause ends with its remedy, in brackets. */
export function explain(hold: DrainHold) {
  const whole = causeOf(hold);
  const [, cause = whole, remedy = ""] = /^(.*) \(([^()]*)\)$/s.exec(whole) ?? [];
  return { cause, remedy };
}

export function describeHolds(holds: readonly DrainHold[]): string {
  const groups = new Map<string, string[]>();
  for (const hold of holds) {
    const cause = causeOf(hold);
    if (!groups.get(cause)?.push(hold.pod)) groups.set(cause, [hold.pod]);
  }
  const sentences = new Map(
    [...groups].map(([cause, pods]) => [cause, `${some(pods)} ${pods.length > 1 ? "are" : "is"} ${cause}`]),
  );
  // Pods that are merely stopping come last.
  const stopping = sentences.get(STOPPING) ?? [];
  sentences.delete(STOPPING);
  const lines = [...sentences.values()].sort().concat(stopping);
  return lines.slice(0, 10).join("; ") + (lines.length > 10 ? `; and ${lines.length - 10} more causes` : "");
}
