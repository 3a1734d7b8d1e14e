/** What would block a drain of any nodes, and what it would hurt, by the judgements of the preflight and the forecast. */
import { type ClusterView, idOf, workloadOf } from "../engine/model/cluster-view.js";
import type { Node, Pod } from "../engine/model/cluster.js";
import type { DrainHold } from "../engine/model/reasons.js";
import { Destinations } from "../engine/scheduling/destinations.js";
import { Packing } from "../engine/scheduling/fit.js";
import { selectsGkeNodePool } from "../engine/scheduling/future-node.js";
import { CORDON } from "../engine/scheduling/node-filters.js";
import { blockersOn } from "../engine/termination/blockers.js";
import {
  type DrainContext,
  isProtected,
  isReplica,
  livePodsToDrain,
  localVolumesOf,
  needsDestination,
} from "../engine/workloads/pod-classes.js";
import { isServing } from "../engine/workloads/pods.js";
import { explain } from "../runtime/status/pod-messages.js";
import { formatDuration } from "../spec/duration.js";
import { Label } from "../spec/names.js";
import { drain, health } from "../spec/safeguards.js";
import { budgetChains } from "./bottleneck.js";
import { startTimesIn } from "./start-times.js";
import { withoutPreStop } from "./lost-requests.js";
import { DEFAULTS } from "./settings.js";

/** The worst first. Only a `blocker` stops a drain. */
const SEVERITIES = ["blocker", "dataLoss", "outage", "workCut", "wait", "droppedRequests", "pace"] as const;

export interface Finding {
  severity: (typeof SEVERITIES)[number];
  /** Pods, workloads, claims or budgets, as `namespace/name`. */
  subjects: string[];
  problem: string;
  remedy: string;
}

export interface DrainCheck {
  nodes: number;
  pods: number;
  findings: Finding[];
  /** Modelled, in milliseconds: a surge of one with the default settings. */
  estimate: { duration: number; boot: number };
}

/** Budgets that take less than this share of the time are not worth changing. */
const PACE_WORTH_TELLING = 0.25;
const SLOWEST_BUDGETS = 5;

/** One pod of each workload with a hard spread or an affinity, drained from its node beside that node's replacement. */
function strandedBySpread(context: DrainContext, pods: Pod[]): DrainHold[] {
  const { view } = context;
  const constrained = pods.filter(
    (pod) => (pod.placement.spread ?? pod.placement.podAffinity) && needsDestination(context, pod),
  );
  const open = view.nodes.all().filter((node) => node.ready === "True" && !node.unschedulable);
  return [...new Map(constrained.map((pod) => [workloadOf(pod), pod])).values()].flatMap((pod): DrainHold[] => {
    const node = view.nodes.get(pod.node ?? "");
    if (!node) return [];
    const packing = new Packing(view);
    packing.addNode({ ...node, unschedulable: true, taints: [...node.taints, CORDON] });
    const destinations = new Destinations(view, [...open], packing);
    const name = "the replacement";
    destinations.add({
      ...node,
      name,
      ready: "True",
      unschedulable: false,
      labels: { ...node.labels, [Label.hostname]: name },
    });
    const lacks = destinations.reserve(pod);
    return lacks === "spread" || lacks === "affinity" ? [{ kind: "nowhere", pod: idOf(pod), lacks }] : [];
  });
}

function blockersAmong(context: DrainContext, nodes: readonly Node[], pods: Pod[]): Finding[] {
  const holds = [
    ...nodes.flatMap((node) => blockersOn(context, node)),
    ...pods.filter(selectsGkeNodePool).map((pod): DrainHold => ({ kind: "gkeNodePool", pod: idOf(pod) })),
    ...strandedBySpread(context, pods),
  ];
  const explained = holds.map((hold) => ({ pod: hold.pod, ...explain(hold) }));
  return [...Map.groupBy(explained, ({ cause }) => cause)].map(([problem, alike]) => ({
    severity: "blocker",
    subjects: alike.map(({ pod }) => pod),
    problem,
    remedy: alike[0]?.remedy ?? "",
  }));
}

function harmsTo(context: DrainContext, pods: Pod[]): Finding[] {
  const { view } = context;
  const isOnlyReady = (pod: Pod) =>
    isServing(pod) &&
    isReplica(context, pod) &&
    view.pods.by("workload", workloadOf(pod) ?? "").filter(isServing).length === 1;
  const holdsData = (pod: Pod) => pod.hostPaths ?? localVolumesOf(view, pod).length;
  return [
    {
      severity: "dataLoss",
      subjects: pods.filter((pod) => pod.safeToEvict && holdsData(pod)).map(idOf),
      problem: "marked as safe to evict, so the data on its node goes with the machine",
      remedy: "remove the annotation if that data matters",
    },
    {
      severity: "outage",
      subjects: pods.filter(isOnlyReady).flatMap((pod) => workloadOf(pod) ?? []),
      problem: "down while its only ready pod moves",
      remedy: "add a replica or, for a Deployment, set drain.surgeReplicas",
    },
    {
      severity: "workCut",
      subjects: pods.filter((pod) => pod.owner && pod.runsToCompletion && !isProtected(context, pod)).map(idOf),
      problem: "cut short if it still runs",
      remedy: 'annotate the pod karpenter.sh/do-not-disrupt="true", or add a "wait" rule to drain.rules',
    },
    {
      severity: "wait",
      subjects: pods.filter((pod) => isProtected(context, pod)).map(idOf),
      problem: "left to finish, so its node waits until drain.timeout",
      remedy: "start after it has ended, or raise drain.timeout",
    },
    {
      severity: "droppedRequests",
      subjects: withoutPreStop(context, pods),
      problem: "behind a Service, and stopping with no preStop hook",
      remedy: "add a preStop sleep of a few seconds, unless the app goes on serving after SIGTERM",
    },
  ];
}

export function checkDrain(view: ClusterView, nodes: readonly Node[], settings = drain.parse({})): DrainCheck {
  const context = { view, drain: settings };
  const pods = nodes.flatMap((node) => livePodsToDrain(context, node));
  const { boot, podStop, teardown } = DEFAULTS;
  const chains = budgetChains({ view, moving: pods, startOf: startTimesIn(view, DEFAULTS.podStart), podStop });
  const cycle = boot + health.parse({}).stableFor + podStop + teardown;
  const duration = Math.max(nodes.length * cycle, boot + (chains[0]?.time ?? 0));
  const slow = chains
    .slice(0, SLOWEST_BUDGETS)
    .filter(({ pods, atOnce, time }) => pods > atOnce && time > PACE_WORTH_TELLING * Math.min(duration, 10 * cycle));
  const paces = slow.map(({ budget, pods, atOnce, time }): Finding => ({
    severity: "pace",
    subjects: [budget],
    problem: `letting ${pods} pods move ${atOnce} at a time, which takes ${formatDuration(time)} however large the surge`,
    remedy: "allow more disruptions, or make the pods start sooner",
  }));
  const findings = [...blockersAmong(context, nodes, pods), ...harmsTo(context, pods), ...paces]
    .filter(({ subjects }) => subjects.length)
    .map((it) => ({ ...it, subjects: [...new Set(it.subjects)].sort() }))
    .sort(
      (a, b) =>
        SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) || b.subjects.length - a.subjects.length,
    );
  return {
    nodes: nodes.length,
    pods: pods.length,
    findings,
    estimate: { duration: nodes.length ? duration : 0, boot },
  };
}
