/** Sentences for the autoscaler's decisions: why this machine, why none, and why a node stays. */
import type { Stay } from "../../engine/autoscaler/removable.js";
import type { Plan } from "../../engine/autoscaler/savings.js";
import type { PassedOver, Placing } from "../../engine/autoscaler/scale-up.js";
import type { Misfit } from "../../engine/scheduling/fit.js";
import type { Offer } from "../../engine/autoscaler/tiers.js";
import type { Pin } from "../../engine/termination/blockers.js";
import { Annotation } from "../../spec/names.js";
import { money } from "./class-cost.js";
import { timeOf } from "./messages.js";
import { describeHolds, some } from "./pod-messages.js";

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

function describeStop(stop: NonNullable<Placing["stop"]>): string {
  switch (stop.kind) {
    case "claim":
      return "No node would help, as a PersistentVolumeClaim of the pod is missing or has no volume";
    case "trying":
      return "The last new node did not take the pod, so just one more is on its way";
    case "checkingCapacity":
      return `The next rule is tried at ${timeOf(stop.until)}, after capacityCheckWaitTimeSeconds`;
    case "futile": {
      const next = stop.until
        ? `before ${timeOf(stop.until)}, or while two stand idle`
        : "until the pod changes or `pulumi up` runs";
      return `New nodes have not taken or kept the pod ${stop.misses} times, so no other is bought ${next}. \`kubectl describe pod\` gives the scheduler's reason`;
    }
  }
}

const machineOf = ({ kind, zone }: Offer) => {
  const { machineType, spot } = kind.template.nodeConfig;
  return `${spot ? "Spot " : ""}${machineType} in ${zone}`;
};

export function describeSwap({ going, offers }: Plan): string {
  const before = going.reduce((sum, { price = 0 }) => sum + price, 0);
  const after = offers.reduce((sum, { price }) => sum + price, 0);
  const names = some(going.map(({ node }) => node.name));
  return `Adding ${offers.map(machineOf).join(", ")} in place of ${names}, for ${money(after)} instead of ${money(before)}`;
}

export const RELEASES = {
  consolidation: "its pods fit on other nodes",
  migration: "its pods have room under a better rule",
  expiry: "it is about to expire, and its pods have room elsewhere",
};

const PINS: Record<Pin, string> = {
  constraint: "has a scheduling constraint that cannot be judged",
  localVolume: "has a local volume",
  marked: "is marked as not safe to evict",
  bare: "has no controller",
  job: "runs to completion",
};

const STAYS = {
  fixedSize: "Its pool has a fixed size",
  notReady: "It has not proved itself yet, or is not Ready",
  scaleDownDisabled: `It is annotated ${Annotation.scaleDownDisabled}`,
  onHold: "It is held",
  poolBusy: "Its pool is paused, or is replacing nodes",
  poolMinimum: "Its pool is at its minimum",
  threshold: "Its pods request more than the consolidation threshold",
  awaited: "Waiting pods are about to land on it, or it is about to expire",
  turn: "Other nodes have their turn first",
  swapping: "It goes once its cheaper replacement has joined",
  worseRule: "Its pods would move to a node of a worse rule",
  headroom: "It holds the class's headroom",
  noSaving: "Its pods fit neither on the other nodes nor on a clearly cheaper machine",
};

export function describeStay(stay: Stay): string {
  switch (stay.kind) {
    case "pinned":
      return `Pod ${stay.pod} ${PINS[stay.pin]}`;
    case "held":
      return describeHolds([stay.hold]);
    case "floor":
      return `${stay.field} needs it`;
    case "delay":
      return `It goes at ${timeOf(stay.until)}, after consolidationDelayMinutes`;
    default:
      return STAYS[stay.kind];
  }
}

export function describePlacing({ offer, passedOver, stop }: Placing, classed: boolean): string {
  const reasons = passedOver
    .slice(0, 10)
    .map((it) => `${ruleOf(it.rule, classed)}: ${why(it)}`)
    .join("; ");
  if (stop) return reasons ? `${describeStop(stop)}. So far, ${reasons}` : describeStop(stop);
  if (!offer) return `No node can be added. ${reasons || "The class has no rules"}`;
  const chosen = `Adding ${machineOf(offer)} to pool ${offer.kind.pool}, by ${ruleOf(offer.rule, classed)}`;
  return reasons ? `${chosen}. Passed over ${reasons}` : chosen;
}
