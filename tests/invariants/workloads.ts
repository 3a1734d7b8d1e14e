/** No budget is bypassed, nothing irreplaceable is destroyed, and no workload loses more than it can spare. */
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import type { Invariant, Rule } from "./model/invariant.js";
import * as is from "./model/objects.js";
import { HOSTNAME, idOf, labelsOf, nameOf, RECYCLE, ZONE } from "./model/objects.js";
import * as pods from "./model/pods.js";
import type { PoolHistory } from "./model/pool-history.js";
import type { Machine, Workload } from "./model/world.js";

/** The pods that a workload's own rolling update takes at once. */
function updateStepOf({ kind, spec }: Workload) {
  if (kind !== "Deployment") return 1;
  if (spec?.strategy?.type === "Recreate") return Infinity;
  const given = spec?.strategy?.rollingUpdate?.maxUnavailable ?? "25%";
  return Math.max(1, typeof given === "number" ? given : Math.floor((parseFloat(given) * (spec?.replicas ?? 0)) / 100));
}

const ordinalOf = (pod: V1Pod) => Number(nameOf(pod).split("-").at(-1));

/** An empty node like `sample`, in the zone of the node that it would replace. */
function replacementFor(node: V1Node, sample: V1Node): V1Node {
  const labels = { ...labelsOf(sample), [HOSTNAME]: "replacement", [ZONE]: labelsOf(node)[ZONE] ?? "" };
  return { metadata: { name: "replacement", labels }, status: sample.status };
}

export const workloads: Invariant = ({ world, history, breach }) => {
  /** The claims of evicted pods whose owners accepted the loss of their data. */
  const forfeited = new Set<string>();

  function isForced(pool: PoolHistory, node: V1Node | undefined) {
    const since = (node && history.of(node).cordonedAt) ?? pool.startedAt ?? Infinity;
    const isDue = (timeout: number) => pool.phase === "DeletingBlue" || world.now() + world.lag >= since + timeout;
    return is.isForcedByHand(node) || pool.asked.some((it) => it.teardown || (it.force && isDue(it.drainTimeout)));
  }

  function goesBeforeReplacement(pool: PoolHistory, node: V1Node, pod: V1Pod) {
    const recycled = is.isRequested(node, RECYCLE);
    if (!pool.asked.some((it) => it.maxUnavailable > 0 || (recycled && it.recycleDeletesFirst))) return false;
    const zone = labelsOf(node)[ZONE] ?? "";
    const revision = world.machineOf(node)?.revision;
    const staying = pool.nodes(zone).filter((it) => pool.isUsable(it));
    const samples = pool.nodes().filter((it) => recycled || world.machineOf(it)?.revision !== revision);
    // A zone that shrinks while it rolls keeps its old size until it has all its new nodes.
    const { zones, nodeCount = Infinity } = pool.wishes;
    const isWhole = staying.filter((it) => samples.includes(it)).length >= nodeCount;
    if (!zones.includes(zone) || isWhole || staying.length >= Math.max(nodeCount, pool.sizeOf(zone).most)) return false;
    return !samples.length || samples.some((sample) => history.hasPlace(pod, [replacementFor(node, sample)]));
  }

  function needsPlace(pool: PoolHistory, pod: V1Pod, workload: Workload) {
    if (is.isReleased(pod)) return false;
    if (is.isCrashLooping(pod) || is.priorityOf(pod) < 0 || pods.volumesOf(world, pod).some(is.isLocal)) return false;
    const others = world.podsOf(workload.key).filter((it) => it !== pod);
    if (!others.some(is.isUnschedulable)) return true;
    return !is.runsToCompletion(pod) && others.filter(history.seemsReady).length < pool.owedTo(workload);
  }

  /** An ordered StatefulSet makes no successor while a pod with a lower ordinal is not ready. */
  function isBehindUnready(pod: V1Pod, { key, spec }: Workload) {
    const lowerReady = world.podsOf(key).filter((it) => ordinalOf(it) < ordinalOf(pod) && history.seemsReady(it));
    return spec?.podManagementPolicy === "OrderedReady" && lowerReady.length < ordinalOf(pod);
  }

  /** Its successor should have started first, and nothing stood in the way of that. */
  function mustBeReleased(pool: PoolHistory, pod: V1Pod, workload: Workload) {
    const [isSingle, maySurge] = [
      workload.spec?.replicas === 1,
      workload.spec?.strategy?.rollingUpdate?.maxSurge !== 0,
    ];
    if (!pool.asked.every((it) => (it.surgeReplicas && maySurge) || (it.surgeSingleReplicas && isSingle))) return false;
    if (workload.kind !== "Deployment" || updateStepOf(workload) === Infinity || is.claimsOf(pod).length) return false;
    if (
      world.hasQuota(is.namespaceOf(pod)) ||
      !world.podsOf(workload.key).every((it) => is.isReady(it) || !is.isLive(it))
    )
      return false;
    const { affinity, topologySpreadConstraints = [] } = pod.spec ?? {};
    const repels = affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    return !repels.length && !topologySpreadConstraints.length && history.hasPlace(pod);
  }

  /** Why the workload cannot spare this ready pod now. */
  function shortfallOf(pool: PoolHistory, pod: V1Pod, workload: Workload) {
    const left = world.podsOf(workload.key).filter((it) => it !== pod && history.seemsReady(it)).length;
    const owed = pool.owedTo(workload);
    // The user has allowed the app's own updates to take its only pod, and its successor runs.
    const handsOver =
      workload.spec?.replicas === 1 &&
      workload.spec.strategy?.rollingUpdate?.maxUnavailable === 1 &&
      world.podsOf(workload.key).some((it) => it !== pod && it.status?.phase === "Running" && !is.isCrashLooping(it));
    if (is.isReleased(pod) ? left < owed && !handsOver : mustBeReleased(pool, pod, workload))
      return "went before its successor was ready";
    if (isBehindUnready(pod, workload)) return "went while a pod with a lower ordinal was not ready";
    if (pods.budgetsOf(world, pod).length) return undefined;
    if (!left && owed > 1) return `was the last ready pod of ${owed}`;
    const lost = world.podsOf(workload.key).filter((it) => pods.waitsForLostVolume(world, it)).length;
    return left + lost < owed - updateStepOf(workload) ? `left ${left} of ${owed} pods ready` : undefined;
  }

  function bypassesBudget(pool: PoolHistory, pod: V1Pod) {
    if (pod.status?.phase === "Pending") return false;
    if (!is.isReady(pod) && pool.asked.some((it) => it.deleteUnhealthyPods)) return false;
    return pods.budgetsOf(world, pod).some(({ spec, status }) => {
      const isHealthy = !!status && (status.currentHealthy ?? 0) >= (status.desiredHealthy ?? 0);
      return is.isReady(pod) || !(isHealthy || spec?.unhealthyPodEvictionPolicy === "AlwaysAllow");
    });
  }

  /** `evicted` is true where the Eviction API has consulted the budgets. */
  function judgeLoss(pool: PoolHistory, node: V1Node, pod: V1Pod, evicted: boolean) {
    const consents = pool.asked.some((it) => pods.consentsToLoss(it, pod));
    if (consents || isForced(pool, node)) for (const claim of is.claimsOf(pod)) forfeited.add(claim);
    if (!is.isLive(pod) || isForced(pool, node) || pool.asked.some((it) => pods.goesWithNode(world, it, pod))) return;
    const fault = (rule: Rule, what: string) => breach(rule, `${idOf(pod)} on ${nameOf(node)} ${what}`);
    const workload = world.workloadOf(pod);
    if (!consents && !workload) fault("barePod", "has no controller, and was destroyed");
    if (!consents && pods.hasLocalData(world, pod)) fault("localData", "was parted from its data");
    if (!consents && pods.asksToFinish(pod) && is.isReady(node)) fault("protectedJob", "was not left to finish");
    if (!evicted && bypassesBudget(pool, pod)) fault("disruptionBudget", "went without its budget being asked");

    const mayStrand = pool.wishes.force && pool.isShrinking(labelsOf(node)[ZONE] ?? "");
    if (!workload || mayStrand || !is.isReady(node)) return;
    if (needsPlace(pool, pod, workload) && !history.hasPlace(pod) && !goesBeforeReplacement(pool, node, pod))
      fault("destination", "had nowhere to go");
    const serves = is.isReady(pod) && pods.isService(world, pool.wishes, pod);
    const shortfall = serves && shortfallOf(pool, pod, workload);
    if (shortfall) fault("availability", shortfall);
  }

  function judgeShutdown(pool: PoolHistory, node: V1Node, pod: V1Pod) {
    const graceEnds = new Date(pod.metadata?.deletionTimestamp ?? 0).getTime();
    if (is.isFinished(pod) || graceEnds <= world.now() + world.lag || !is.isReady(node)) return;
    if (pool.asked.some((it) => it.force || it.teardown || pods.goesWithNode(world, it, pod))) return;
    breach("shutdown", `${idOf(pod)} was still shutting down when ${nameOf(node)} went`);
  }

  /** A machine whose Node has been deleted still holds the data, and its volumes still name it. */
  function judgeDisk(pool: PoolHistory, machine: Machine, node: V1Node | undefined) {
    if (isForced(pool, node)) return;
    const host = node ?? { metadata: { name: machine.name, labels: { [HOSTNAME]: machine.name } } };
    for (const volume of world.volumes().filter(is.isLocal)) {
      const [claim, affinity] = [is.claimOf(volume), volume.spec?.nodeAffinity?.required];
      if (!claim || !affinity || forfeited.has(claim) || !is.selectsNode(affinity, host)) continue;
      const users = world.pods().filter((pod) => is.claimsOf(pod).includes(claim));
      if (!users.some((pod) => pods.consentsToLoss(pool.wishes, pod)))
        breach("localData", `local volume ${nameOf(volume)} went with ${machine.name}`);
    }
  }

  return {
    onAct(act, pool) {
      if (act.kind === "createMachine" || act.kind === "patchNode") return;
      const { node } = act;
      const machine = act.kind === "deleteMachine" ? act.machine : world.machineOf(act.node);
      if (!machine?.running) return;
      if ("pod" in act) return judgeLoss(pool, act.node, act.pod, act.kind === "evictPod");
      for (const pod of node ? world.podsOn(nameOf(node)) : []) {
        judgeLoss(pool, node as V1Node, pod, false);
        judgeShutdown(pool, node as V1Node, pod);
      }
      if (act.kind === "deleteMachine") judgeDisk(pool, machine, node);
    },
  };
};
