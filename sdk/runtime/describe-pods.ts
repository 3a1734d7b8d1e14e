/** Sentences about the pods that hold up a drain: grouped by cause, and sorted so that they do not flap. */
import type { Hold, Shortage } from "../engine/reasons.js";

const SHOWN = 3;

export function some(names: readonly string[]): string {
  const sorted = [...new Set(names)].sort();
  return sorted.slice(0, SHOWN).join(", ") + (sorted.length > SHOWN ? ` and ${sorted.length - SHOWN} more` : "");
}

const CONSENT = 'annotate the pod cluster-autoscaler.kubernetes.io/safe-to-evict="true" to let it go';

const SHORTAGES: Record<Shortage, string> = {
  node: "without anywhere to go, as no other node is Ready and schedulable (add one)",
  match: "not allowed on any other node by its selectors, tolerations or volumes (add a node that suits it)",
  boot: "waiting for room on a node that is on its way",
  room: "without room on any other node that it may use (add capacity there)",
};

function causeOf(hold: Hold): string {
  switch (hold.kind) {
    case "evicting":
    case "terminating":
      return "stopping";
    case "critical":
      return "system-critical, so evicted last";
    case "job":
      return 'a Job marked safe-to-evict "false", left to finish';
    case "successor":
      return "waiting for a second replica to become ready";
    case "budget":
      return `held by budget ${hold.budget}, with ${hold.healthy} healthy and ${hold.desired} required (if that lasts, see why its other pods are not ready)`;
    case "closedBudget":
      return `held by budget ${hold.budget}, which requires all ${hold.desired} of its pods and so can never open (relax it, add a replica, list it in drain.operatorBudgets, or set drain.surgeSingleReplicas, which helps a Deployment that rolls and has no single-attach disk)`;
    case "unhealthy":
      return `already unhealthy and held by budget ${hold.budget}, with ${hold.healthy} healthy and ${hold.desired} required, so waiting is unlikely to help (set unhealthyPodEvictionPolicy: AlwaysAllow on the budget, or drain.deleteUnhealthyPods)`;
    case "twoBudgets":
      return `covered by budgets ${hold.budgets.join(" and ")}, and Kubernetes evicts no pod that has two (remove one, or narrow its selector)`;
    case "bare":
      return `without a controller, so nothing would bring it back (let it finish, delete it, or ${CONSENT})`;
    case "localVolume":
      return `using local volume ${some(hold.volumes)}, whose data would be lost (move the data, or ${CONSENT})`;
    case "idleVolume":
      return "a claim on a local volume, whose data would be lost with its machine (move the data, and delete the claim)";
    case "lastReady":
      return `the last ready pod of ${hold.workload} until its replacement is ready`;
    case "nowhere":
      return SHORTAGES[hold.lacks];
    case "refused":
      return `refused eviction with "${hold.message.slice(0, 300)}"`;
  }
}

export function describeHolds(holds: readonly Hold[]): string {
  const groups = new Map<string, string[]>();
  for (const hold of holds) {
    const cause = causeOf(hold);
    if (!groups.get(cause)?.push(hold.pod)) groups.set(cause, [hold.pod]);
  }
  const lines = [...groups].map(([cause, pods]) => `${some(pods)} ${pods.length > 1 ? "are" : "is"} ${cause}`);
  // Pods that are merely stopping come last.
  lines.sort((a, b) => Number(a.endsWith(" stopping")) - Number(b.endsWith(" stopping")) || (a < b ? -1 : 1));
  return lines.slice(0, 10).join("; ") + (lines.length > 10 ? `; and ${lines.length - 10} more causes` : "");
}
