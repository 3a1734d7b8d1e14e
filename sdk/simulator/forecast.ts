/** Runs the real engine on a copy of a cluster, to say what a change would do. */
import { blockersOn } from "../engine/termination/blockers.js";
import { type ClusterView, idOf } from "../engine/model/cluster-view.js";
import type { Decision } from "../engine/reconcile.js";
import { goesWithNode, isProtected } from "../engine/workloads/pod-classes.js";
import { isLive, workloadPodsOn } from "../engine/workloads/pods.js";
import type { DrainHold } from "../engine/model/reasons.js";
import type { StrategyName } from "../engine/model/pool-record.js";
import { STRATEGY_RULES } from "../engine/rollout/strategies/rules.js";
import type { Machine, Node } from "../engine/model/cluster.js";
import { runUntilSettled, failureOf } from "../runtime/run/until-settled.js";
import { markDeleting, writePool } from "../runtime/pool/store.js";
import { ownerOf } from "../runtime/session.js";
import type { Timings } from "../runtime/status/timings.js";
import { type PoolDoc } from "../runtime/pool/resource.js";
import { machineCounts, type Row, traced } from "../runtime/status/timeline.js";
import type { Catalogue } from "../spec/catalogue.js";
import { HOUR } from "../spec/duration.js";
import { Label } from "../spec/names.js";
import { parse } from "../spec/parse.js";
import { differingFields } from "../spec/revision.js";
import { type pack, type PoolSecret, storedSpec } from "../spec/stored.js";
import { modelNewNodes, withWaitsOver } from "./assumptions.js";
import { meanOf, startTimeOf, startTimesIn } from "./start-times.js";
import { type Bottleneck, bottleneckOf } from "./bottleneck.js";
import { copyPool, machineOf, openForecastSession, withoutOrder } from "./copy-pool.js";
import { watchLosses, withoutPreStop } from "./lost-requests.js";
import { shapeOrGuess } from "./nodes.js";
import { DEFAULTS } from "./settings.js";
import { Simulator } from "./simulator.js";

/** What was read from the real cluster. It is left as it is. */
export interface Snapshot {
  view: ClusterView;
  doc: PoolDoc;
  sealed: PoolSecret;
  catalogue: Catalogue;
  clusterId: string;
  clusterVersion: string;
  now: number;
  /** The checks that fail now, with their answers. */
  failingChecks: ReadonlyMap<string, string>;
}

export interface Forecast {
  pool: string;
  certain: {
    strategy?: StrategyName;
    /** The fields of the machine that change. */
    changes: string[];
    replaced: number;
    added: number;
    removed: number;
    peakMachines: number;
    fewestUsable: number;
    blockers: DrainHold[];
    /** `drain.onTimeout` would get past the blockers. */
    isForced: boolean;
    /** Pods whose grace period `force` would shorten. */
    graceCut: string[];
    /** Pods that run to completion, and would be evicted before they have. */
    workCut: string[];
    /** Pods that a node would wait for until they end. */
    awaited: string[];
    /** Pods that would go with their nodes, and run nowhere else. Those of DaemonSets are left out. */
    notMoved: string[];
    /** Workloads whose pods a Service sends traffic to, and that stop with no `preStop` hook. */
    withoutPreStop: string[];
    /** Why the run would end before it changes anything. */
    stop?: string;
    /** That stop is the refusal of a shrink, or of the old pool's deletion after a rename. */
    refusesRemoval: boolean;
    /** False where the counts above depend on timing, on demand or on a stop that is only estimated. */
    countsAreExact: boolean;
  };
  estimated: {
    /** Why the run may end before its goal, later on. */
    stop?: string;
    /** Workloads that have no ready pod for a while. */
    down: string[];
    /** Deployments that `drain.surgeReplicas` cannot help, and that are drained as usual. */
    notSurged: string[];
    duration: number;
    /** In US dollars, at list prices. */
    extraCost?: number;
    bottleneck?: Bottleneck;
    timings: Record<keyof Timings | "podStart", { value: number; source: "measured" | "assumed" }>;
  };
  startedAt: number;
  timeline: Row[];
  machines: ReturnType<typeof machineCounts>;
}

/**
 * A forecast decides only once in each `pace`, as deciding at every change would take minutes in a large pool. This is
 * the most that it may be, as a share of the shortest thing that a rollout waits for.
 */
const COARSEST = { SURGE: 0.15, BLUE_GREEN: 0.03 };
/** Below this many nodes the pace is finer, in proportion. Above it, up to twice that share of a pod's start will do. */
const LARGE_POOL = 100;
/**
 * Deciding at intervals makes each step late. This many intervals are therefore taken off the simulated times: all
 * those of a surge's cycle off the boot, and half of one off a pod's start.
 */
const LAG = { boot: 5, pod: 0.5 };

function costOf({ cloud, clock, settings: { catalogue } }: Simulator, from: number, size: number) {
  function priceOf({ machineType, spot }: Machine) {
    const shape = catalogue.shapeOf(machineType);
    return (shape && catalogue.hourlyPrice(shape, { spot })) ?? NaN;
  }
  const paid = cloud.history.reduce(
    (sum, it) => sum + priceOf(it) * ((it.goneAt ?? clock.now()) - Math.max(it.createdAt, from)),
    0,
  );
  const usual = (meanOf(cloud.history.map(priceOf)) ?? 0) * size * (clock.now() - from);
  return Number.isNaN(paid) ? undefined : Math.max(0, paid - usual) / HOUR;
}

/** `parts` are the pool as it would be written. Under a `newName` they make another pool, and this one is deleted. */
export async function forecast(
  snapshot: Snapshot,
  parts: ReturnType<typeof pack>,
  newName?: string,
): Promise<Forecast> {
  const { view, doc, catalogue, clusterId, now, failingChecks } = snapshot;
  const { name: pool, status } = doc;
  const spec = parse(storedSpec, { ...doc.spec, ...parts.spec }, `Pool ${pool}`);
  const nodes = view.nodes.by("pool", pool);
  const outdated = nodes.filter((node) => node.labels[Label.revision] !== spec.revision);
  const moving = outdated.flatMap((node) => workloadPodsOn(view, node).filter(isLive));

  const measured = { ...status?.timings, podStart: startTimeOf(moving) };
  const timing = (what: keyof typeof measured) =>
    ({
      value: measured[what] ?? DEFAULTS[what],
      source: measured[what] === undefined ? "assumed" : "measured",
    }) as const;
  const timings = {
    boot: timing("boot"),
    teardown: timing("teardown"),
    podStart: timing("podStart"),
    podStop: timing("podStop"),
  };
  const values = Object.fromEntries(Object.entries(timings).map(([what, { value }]) => [what, value]));
  const startOf = startTimesIn(view, timings.podStart.value);

  const share = COARSEST[spec.settings.upgradeSettings.strategy === "BLUE_GREEN" ? "BLUE_GREEN" : "SURGE"];
  const size = nodes.length / LARGE_POOL;
  const pace = Math.floor(
    share * Math.min(timings.boot.value * Math.min(1, size), timings.podStart.value * Math.min(2, size)),
  );
  const templates = { ...snapshot.sealed.templates, ...parts.sealed.templates };
  // Every machine can be had, so the simulated cloud sells even a type that the catalogue lacks.
  const shapes = Object.values(templates).map(({ nodeConfig }) => shapeOrGuess(catalogue, nodeConfig.machineType));
  const boot = timings.boot.value - LAG.boot * pace;
  const sim = new Simulator({ ...values, boot, catalogue, shapes, clusterId, start: now, isForecast: true });
  const context = { view, drain: spec.settings.drain };
  sim.load(withWaitsOver(context, nodes), (pod) => ({ start: Math.max(0, startOf(pod) - LAG.pod * pace) }));
  const original = nodes.flatMap((node) => machineOf(node, snapshot.sealed));
  sim.cloud.adopt(ownerOf(clusterId, pool), original);
  const sealed = { ...parts.sealed, templates };
  if (!newName) modelNewNodes(sim, { pool, spec, sealed, view, catalogue, machines: original });
  const connection = sim.connect();
  const { cluster, clock } = connection;

  const rows = new Map<string, Row>();
  let busy: string[] = [];
  let strategy: StrategyName | undefined;
  let fewestUsable = Infinity;
  let refusesRemoval = false;
  let hasActed = false;
  sim.onEffect(({ kind }) => (hasActed ||= kind !== "patchNode"));
  const losses = watchLosses(sim, spec.settings.drain);
  const onDecision = ({ record, usable, waits }: Decision) => {
    refusesRemoval = waits.some((wait) => wait.kind === "blocked" && (wait.shrinking ?? wait.deleting));
    const wereBusy = busy;
    busy = [...record.launches, ...record.retirements].map(({ name }) => name);
    const changing = [...new Set([...wereBusy, ...busy])].flatMap((name) => rows.get(name) ?? []);
    for (const row of traced(changing, record, clock.now())) rows.set(row.name, row);
    strategy ??= record.rollout?.strategy;
    fewestUsable = Math.min(fewestUsable, usable);
  };
  async function run() {
    await copyPool(cluster, doc, snapshot.sealed);
    await writePool(cluster, newName ?? pool, { ...parts, spec: withoutOrder(parts.spec) }, doc.spec);
    const session = await openForecastSession(connection, { failingChecks, pace });
    if (newName) {
      await runUntilSettled(session, newName, { print: () => {} });
      await markDeleting(cluster, pool, doc.spec, "drain");
    }
    return runUntilSettled(session, pool, { print: () => {}, onDecision });
  }
  const last = await sim.run(run());

  const timeline = [...rows.values()];
  const counts = machineCounts(timeline, now, sim.cloud.machines.length);
  const created = sim.cloud.history.length - original.length;
  const deleted = sim.cloud.history.length - sim.cloud.machines.length;
  const replaced = Math.min(created, deleted);
  const [from, to] = [
    snapshot.sealed.templates[status?.record.rollout?.from ?? doc.spec.revision],
    parts.sealed.templates[spec.revision],
  ];
  const { drain } = spec.settings;
  const rules = strategy && STRATEGY_RULES[strategy];
  const mostGrace = drain.onTimeout === "force" && rules ? rules.longestForcedGrace : Infinity;
  const duration = clock.now() - now;
  const drains = rules?.drains === true;
  const stop = last && failureOf(pool, last);
  const isStopCertain = !hasActed;
  const isDrained = (node: Node) =>
    strategy ? drains && node.labels[Label.revision] !== spec.revision : !sim.view.nodes.get(node.name);
  const going = nodes.filter(isDrained);
  const podsGoing = going.flatMap((node) => workloadPodsOn(view, node).filter(isLive));
  const drained = podsGoing.filter((pod) => !goesWithNode(context, pod));
  const isTimingFree = !spec.settings.upgradeSettings.auto && rules?.boughtBy !== "autoscaler";
  return {
    pool,
    certain: {
      strategy,
      changes: differingFields(from, to),
      replaced,
      added: created - replaced,
      removed: deleted - replaced,
      peakMachines: Math.max(...counts.map(({ count }) => count)),
      fewestUsable,
      blockers: drains ? outdated.flatMap((node) => blockersOn(context, node)) : [],
      isForced: drain.onTimeout === "force",
      graceCut: drains ? moving.filter((pod) => pod.gracePeriod > mostGrace).map(idOf) : [],
      workCut: drained.filter((pod) => pod.runsToCompletion && !isProtected(context, pod)).map(idOf),
      awaited: drained.filter((pod) => isProtected(context, pod)).map(idOf),
      notMoved: podsGoing.filter((pod) => goesWithNode(context, pod)).map(idOf),
      withoutPreStop: withoutPreStop(context, drained),
      stop: isStopCertain ? stop : undefined,
      refusesRemoval: refusesRemoval && stop !== undefined && (isStopCertain || newName !== undefined),
      countsAreExact: isStopCertain || (isTimingFree && !stop),
    },
    estimated: {
      stop: isStopCertain ? undefined : stop,
      ...losses(),
      duration,
      extraCost: costOf(sim, now, Math.max(original.length, sim.cloud.machines.length)),
      bottleneck:
        drains && replaced
          ? bottleneckOf({ view, moving, startOf, timeline, duration, podStop: timings.podStop.value })
          : undefined,
      timings,
    },
    startedAt: now,
    timeline,
    machines: counts,
  };
}
