/** Sentences for the autoscaler's decisions: why this machine, or why none. */
import type { PassedOver, Placing } from "../../engine/autoscaler/scale-up.js";
import type { Misfit } from "../../engine/scheduling/fit.js";

const MISFITS: Record<Misfit, string> = {
  cordoned: "its nodes are cordoned",
  taint: "the pod does not tolerate its taints",
  selector: "the pod's node selector or architecture rules it out",
  room: "the pod's requests do not fit it",
  volume: "the pod's volume is in another zone",
  diskType: "it cannot attach the pod's type of disk",
  ports: "a host port is taken on it",
  affinity: "the pod's affinity to other pods cannot be met",
  spread: "the pod's topology spread cannot be met",
  unsupported: "the pod has a constraint that cannot be judged",
};

const ruleOf = (rule: number | undefined, classed: boolean) =>
  rule !== undefined ? `priorities[${rule}]` : classed ? "ScaleUpAnyway" : "autoscaling";

function why(passed: PassedOver): string {
  switch (passed.kind) {
    case "refused": {
      const { machineType, zone, failure } = passed.backoff;
      return `${failure.kind} for ${machineType} in ${zone}, "${failure.message.slice(0, 150)}"`;
    }
    case "poolFull":
      return `pool ${passed.pool} is at its maximum`;
    case "poolStopped":
      return `pool ${passed.pool} is stuck or being deleted`;
    case "limit":
      return `it would pass limits.${passed.of}`;
    case "noMachine":
      return "no pool or machine type meets it";
    case "misfit":
      return MISFITS[passed.misfit];
  }
}

export function describePlacing({ offer, passedOver }: Placing, classed: boolean): string {
  const reasons = passedOver
    .slice(0, 10)
    .map((it) => `${ruleOf(it.rule, classed)}: ${why(it)}`)
    .join("; ");
  if (!offer) return `No node can be added. ${reasons || "The class has no rules"}`;
  const { machineType, spot } = offer.kind.template.nodeConfig;
  const chosen = `Adding ${spot ? "Spot " : ""}${machineType} in ${offer.zone} to pool ${offer.kind.pool}, by ${ruleOf(offer.rule, classed)}`;
  return reasons ? `${chosen}. Passed over ${reasons}` : chosen;
}
