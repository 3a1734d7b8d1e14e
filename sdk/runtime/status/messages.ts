/** The one place where reasons become sentences, for `pulumi up`, the CLI, Events and logs alike. */
import type { Evidence, NotInitializedReason, OnTimeout, Reason, Refusal } from "../../engine/model/reasons.js";
import type { Cause, Phase, PoolRecord, StrategyName } from "../../engine/model/pool-record.js";
import { STRATEGY_RULES } from "../../engine/rollout/strategies/rules.js";
import { formatDuration } from "../../spec/duration.js";
import type { Verb } from "../../spec/stored.js";
import { describeHolds, some } from "./pod-messages.js";

export const timeOf = (time: number) => new Date(time).toISOString().replace(/\.\d+Z/, "Z");

export const plural = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const ruleOf = (rule: number) => (rule ? `fallback[${rule - 1}]` : "nodeConfig");

const hookOf = ({ point, index, node }: { point: string; index: number; node: string }) =>
  `The hook ${point}[${index}] for ${node}`;

const refusal = ({ rule, machineType, failure }: Refusal) =>
  `${machineType} (${ruleOf(rule)}): ${failure.kind}, "${failure.message.slice(0, 300)}"`;

function lacking(lack: NotInitializedReason): string {
  switch (lack.kind) {
    case "machine":
      return "the cloud to create it";
    case "capacity":
      return "flex-start capacity";
    case "node":
      return "its node to register";
    case "ready":
      return "its node to be Ready";
    case "stable":
      return "its node to stay healthy for health.stableFor";
    case "hook":
      return "its afterReady hooks";
    case "version":
      return `kubelet ${lack.wanted} (it runs ${lack.found})`;
    case "taint":
      return `taint ${lack.name} to go`;
    case "daemonSet":
      return `DaemonSet ${lack.name} to be ready on it`;
    case "gpus":
      return `its ${plural(lack.wanted, "GPU")} to be registered`;
  }
}

const quoted = (message: string | undefined) => (message ? `: "${message.slice(0, 400)}"` : "");

function evidenceOf(evidence: Evidence): string {
  switch (evidence.kind) {
    case "join":
      return `machine ${evidence.machine} still waited for ${lacking(evidence.lack)} after ${formatDuration(evidence.after)}`;
    case "node":
      return `new node ${evidence.node} is no longer Ready`;
    case "pod": {
      const { pod, node, crashLooping, problem } = evidence;
      if (!node) return `pod ${pod} is Pending with no node${quoted(problem)}`;
      const where = `on ${evidence.elsewhere ? "" : "new "}node ${node}`;
      return `pod ${pod} ${crashLooping ? `is crash-looping ${where}` : `is not ready ${where}${quoted(problem)}`}`;
    }
    case "workload":
      return `${evidence.workload} has ${evidence.ready} of ${plural(evidence.required, "pod")} ready, and its controller ${evidence.refusal ? `cannot create the rest${quoted(evidence.refusal)}` : "has not created the rest"}`;
    case "check":
      return `the ${evidence.check} check fails: ${evidence.detail}`;
  }
}

const CAUSES: Record<Cause, string> = {
  upgrade: "to upgrade it",
  rollback: "to roll it back",
  recycle: "to recycle it",
  resize: "to shrink the pool",
  unneeded: "as it is not needed",
  reclaim: "as it never became a healthy node of the wanted revision",
  lost: "as the cloud has stopped it",
  deletion: "to delete the pool",
};

const THEN: Record<OnTimeout, string> = {
  pause: "the rollout pauses",
  skip: "the node is skipped",
  force: "the remaining pods are deleted",
  report: "it is reported as stuck",
  wait: "it is reported as stuck, and waits on without limit",
  cancel: "the node is kept",
};

const DONE: Record<Verb, string> = {
  pause: "An operator paused the rollout",
  cancel: "An operator cancelled the rollout, which finishes the nodes that it has started",
  resume: "An operator resumed the rollout",
  rollback: "An operator asked for a rollback",
  complete: "An operator ended the soak",
};

const PHASES: Partial<Record<Phase, string>> = {
  Converging: "Letting the outdated machines run out",
  CordoningBlue: "Cordoning the blue nodes",
  WaitingToDrain: "Letting the blue nodes finish their work",
  DrainingBlue: "Draining the blue nodes",
  Soaking: "Soaking, with blue kept for a rollback",
  DeletingBlue: "Deleting the blue nodes",
  RollingBack: "Rolling back",
  RolledBack: "Rolled back",
  Deleting: "Deleting the pool",
};

const PREDECESSOR = {
  rolling: "is not Ready yet",
  rolledBack: "has been rolled back. Mend that, and run `nodepools resume` for it, or revert the program",
  missing: "is not in the cluster. Create it, or correct `after`",
  unattended: "has work left and no runner. Run `nodepools run --once`, or `pulumi up`",
};

const USE_SURGE = 'use strategy "SURGE", which needs less';

const NEEDING_LESS: Record<StrategyName | "recycle", string> = {
  surge: "delete first with maxSurge 0 and maxUnavailable 1 (recycleDeletesFirst for a recycle)",
  "blue-green": USE_SURGE,
  "autoscaled blue-green": USE_SURGE,
  "short-lived": USE_SURGE,
  recycle: "set `recycleDeletesFirst: true` to delete the node before its replacement is created",
};

function whyRefused({ verb, phase, strategy }: Extract<Reason, { kind: "commandRefused" }>) {
  if (!strategy) return "no rollout is running (to go back after one has ended, change the program)";
  if (verb === "complete") return "only a blue-green upgrade in phase Soaking can be completed";
  if (verb === "resume") return "the rollout is not paused";
  if (phase === "DeletingBlue") return "blue is being deleted, which cannot be stopped";
  const { drains, canRollBack } = STRATEGY_RULES[strategy];
  if (verb === "pause" || verb === "cancel")
    return drains ? "it is already paused" : `a ${strategy} upgrade evicts nothing`;
  return canRollBack ? "it is already going back" : `${strategy} has no rollback`;
}

export function describe(reason: Reason): string {
  switch (reason.kind) {
    case "rolloutStarted":
      return `Replacing ${plural(reason.total, "machine")} by ${reason.strategy}, to version ${reason.version}`;
    case "held":
      return `${reason.node} is held by ${reason.by ?? "an operator"}${quoted(reason.reason)}. \`nodepools unhold ${reason.node}\` lets it go`;
    case "after":
      return `The rollout comes after pool ${reason.pool}, which ${PREDECESSOR[reason.why]}`;
    case "cycle":
      return `These pools come after each other: ${reason.pools.join(", ")}. Remove one of them from \`after\``;
    case "hookPassed":
      return `${hookOf(reason)} has passed`;
    case "hook":
      return `${hookOf(reason)} has until ${timeOf(reason.deadline)} to pass${reason.detail ? `: ${reason.detail}` : ""}`;
    case "hookFailed":
      return `${hookOf(reason)} has failed, so no other node is drained: ${reason.detail}. Mend that, and run \`pulumi up\` or \`nodepools resume\``;
    case "preDrain":
      return `${reason.node} waits for annotation ${some(reason.annotations)} to be removed, which is overdue from ${timeOf(reason.deadline)}. Check its owner, or remove it`;
    case "phase":
      return PHASES[reason.phase] ?? reason.phase;
    case "launching":
      return `Creating ${reason.machine ?? "a machine"}, ${reason.spot ? "Spot " : ""}${reason.machineType} in ${reason.zone}${reason.rule ? ` by ${ruleOf(reason.rule)}` : ""}`;
    case "launchRefused":
      return `Refused in ${reason.zone}: ${refusal(reason)}`;
    case "admitted":
      return `Node ${reason.node} is ready`;
    case "retiring":
      return `${reason.drained ? `Removing ${reason.machine}, which is drained` : `Draining ${reason.machine} ${CAUSES[reason.cause]}`} (${reason.usable} usable in its zone, ${Math.max(0, reason.floor)} required)`;
    case "tearingDown":
      return `Deleting ${reason.machine} without a drain`;
    case "retired":
      return `Deleted ${reason.machine}${reason.cause === "reclaim" || reason.cause === "lost" ? `, ${CAUSES[reason.cause]}` : ""}`;
    case "spared":
      return `Stopped draining ${reason.machine}`;
    case "foreseen":
      return `Will hold up a drain: ${describeHolds(reason.holds)}`;
    case "forced":
      return `Deleting pod ${reason.pod} on ${reason.node} without an eviction, as the drain settings or \`nodepools force\` allow`;
    case "volumesAbandoned":
      return `Volume ${some(reason.volumes)} did not detach from ${reason.node} within drain.volumeTimeout`;
    case "batch":
      return `Draining batch ${reason.number}: ${reason.size} of ${plural(reason.blue, "blue node")}`;
    case "commanded":
      return DONE[reason.verb];
    case "commandRefused":
      return `Cannot ${reason.verb} in phase ${reason.phase}: ${whyRefused(reason)}. ${reason.possible.length ? `Possible now: ${reason.possible.join(", ")}` : "No command applies now"}`;
    case "gateFailed":
      return `A health gate failed: ${evidenceOf(reason.evidence)}`;
    case "checkExcused":
      return `The ${reason.check} check fails already (${reason.detail}), so it counts only once it has passed`;
    case "joining":
      if (reason.replacedAt)
        return `${reason.machine} still waits for ${lacking(reason.lack)} after health.joinTimeout, and is replaced at ${timeOf(reason.replacedAt)}. Check the image and the startup script`;
      return `${reason.machine ?? "A new machine"} waits for ${lacking(reason.lack)}, since ${timeOf(reason.since)}${reason.deadline ? `; health.joinTimeout ends at ${timeOf(reason.deadline)}` : ""}`;
    case "draining":
      return `${reason.node} is draining since ${timeOf(reason.since)}: ${describeHolds(reason.holds)}. At ${timeOf(reason.deadline)} ${THEN[reason.then]}`;
    case "drainTimedOut":
      return `${reason.node} did not drain within drain.timeout, from ${timeOf(reason.since)}: ${describeHolds(reason.holds)}`;
    case "blocked":
      if (reason.shrinking)
        return `Cannot shrink: ${describeHolds(reason.holds)}. To remove the nodes all the same, set drain.onTimeout to "force"`;
      return `Cannot drain: ${describeHolds(reason.holds)}${reason.deleting ? ". To delete the machines without a drain, set `teardown: true`, or name the pool in NODEPOOLS_TEARDOWN" : ""}`;
    case "nodeless":
      return `${reason.machine} runs, but its Node has been deleted. It is kept until you restart its kubelet or delete it: ${describeHolds(reason.holds)}`;
    case "stopped":
      return `${reason.machine} has stopped, and is kept until you start it or delete it: ${describeHolds(reason.holds)}`;
    case "detaching":
      return `${reason.node} waits until ${timeOf(reason.until)} at most for volume ${some(reason.volumes)} to detach`;
    case "registering":
      return `${reason.node} waits until ${timeOf(reason.until)} for load balancers to use the old nodes again`;
    case "deregistering":
      return `${reason.node} waits until ${timeOf(reason.until)} for load balancers to stop using it`;
    case "deleting":
      return `The cloud is deleting ${reason.machine}`;
    case "verifying":
      return `Waiting for ${some(reason.workloads)} to be ready again, ${reason.deadline ? `until ${timeOf(reason.deadline)} at most` : "once the next machine has joined"}: ${evidenceOf(reason.evidence)}`;
    case "standbys":
      return `Waiting a moment to see that the new standby pods of ${some(reason.workloads)} keep running`;
    case "notBack":
      return `A moved workload has not recovered in time: ${evidenceOf(reason.evidence)}. Mend it, and run \`pulumi up\``;
    case "failingAtStart":
      return `The ${reason.check} check fails before anything has changed (${reason.detail}), so the rollout does not start. Mend that, or set health.startWhenFailing`;
    case "fewerZones":
      return `${reason.workload} ran in ${reason.before.join(", ")}, and now runs only in ${reason.after.join(", ")}. Restart it, or give it a topology spread constraint`;
    case "suspect":
      return `Holding, since ${evidenceOf(reason.evidence)}; the gate fails if that lasts until ${timeOf(reason.deadline)}`;
    case "capacity":
      return `${reason.zone} lacks ${plural(reason.missing, "machine")} since ${timeOf(reason.since)}: ${reason.refusals.slice(0, 10).map(refusal).join("; ")}. Add a fallback rule or another zone, or mend what the cloud names`;
    case "headroom":
      return `${reason.zone} needs room for ${plural(reason.needed, "more machine")}, and ${reason.limit} leaves ${reason.count}. Raise it, or ${NEEDING_LESS[reason.strategy]}`;
    case "breaker":
      return `${reason.rounds} rounds of machines never joined, so none is bought until ${timeOf(reason.until)} or the next \`pulumi up\`. Check the image and the startup script`;
    case "frozen":
      return `Nothing is removed in ${reason.zone} while ${reason.unreachable} of ${reason.of} nodes are unreachable. If the zone is lost for good, take it out of nodeLocations`;
    case "floor":
      return `${reason.zone} has ${reason.usable} usable nodes and must keep ${reason.floor}. Mend its other nodes. From ${timeOf(reason.deadline)} this is reported as stuck`;
    case "taintWithheld":
      return `Taint ${reason.taint} would evict ${reason.pod} at once, past any budget. Add a toleration with no tolerationSeconds or move the pod, or use NoSchedule`;
    case "soaking":
      return `${{ batch: "The batch soaks", pool: "The pool soaks", blue: "Blue may work", zone: "The last zone soaks" }[reason.what]} until ${timeOf(reason.until)}`;
    case "expiring":
      return `${plural(reason.left, "old machine")} will have run out by ${timeOf(reason.until)}`;
    case "window":
      return `The next maintenance window opens at ${timeOf(reason.opensAt)}`;
    case "turn":
      if (!reason.pool) return `${reason.node} waits for the cluster's turn to recycle`;
      return `${reason.node} waits for the recycle in pool ${reason.pool} to end${reason.abandoned ? ", which no runner is working on. Run `nodepools run --once`, or `pulumi up` for that pool" : `. \`nodepools status ${reason.pool}\` says what that waits for`}`;
    case "unfinished":
      return `Replaced ${reason.done} of ${reason.total}, and skipped the rest. ${reason.skipped.slice(0, 3).map(describe).join(". ")}. Mend that, and run \`pulumi up\``;
    case "idle":
      return `Nothing can be done next in phase ${reason.phase}, which is a fault of this package. Roll back or revert the program, and report it with the pool's status`;
    case "failing":
      return `${reason.action} keeps failing: ${reason.message.slice(0, 500).replace(/\.$/, "")}. Check the runner's rights, and the server that answers so`;
  }
}

/** Why the pool is paused or rolled back, and what continues. */
export function describeStop(pool: string, { halt, rolledBack, phase }: PoolRecord): string | undefined {
  const stop = halt ?? rolledBack;
  if (!stop) return undefined;
  const what = halt ? "paused" : phase === "RolledBack" ? "rolled back" : "being rolled back";
  const resume = `\`nodepools resume ${pool}\``;
  if (stop.by !== "operator") {
    return `${describe(stop.reason)}. The rollout is ${what}. Mend that, and run \`pulumi up\` or ${resume}`;
  }
  const other = halt ? `\`nodepools rollback ${pool}\` undoes it` : "reverting the program keeps the old revision";
  return `The rollout is ${what} at an operator's command. ${resume} continues it, and ${other}`;
}

const WARNINGS = new Set<Reason["kind"]>([
  "launchRefused",
  "foreseen",
  "forced",
  "volumesAbandoned",
  "gateFailed",
  "hookFailed",
  "checkExcused",
  "fewerZones",
  "commandRefused",
]);
export const isWarning = ({ kind }: Reason) => WARNINGS.has(kind);
