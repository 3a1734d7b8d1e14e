/** A forecast in sentences, with what is certain apart from what is estimated. */
import type { StrategyName } from "../engine/model/pool-record.js";
import { describeHolds, some } from "../runtime/status/pod-messages.js";
import { plural } from "../runtime/status/messages.js";
import { formatDuration } from "../spec/duration.js";
import type { Bottleneck } from "./bottleneck.js";
import type { Forecast } from "./forecast.js";

const WHY: Record<StrategyName, string> = {
  surge: "",
  "blue-green": ", as configured",
  "autoscaled blue-green": ", as configured",
  "short-lived": ", as flex-start machines run out by themselves",
};

const TIMINGS = { boot: "a machine boots", teardown: "is deleted", podStart: "a pod starts", podStop: "stops" };

function pace(bottleneck: Bottleneck): string {
  switch (bottleneck.kind) {
    case "budget":
      return `The ${bottleneck.budget} budget sets the pace: its ${bottleneck.pods} pods move ${bottleneck.atOnce} at a time, which takes ${formatDuration(bottleneck.time)}, so more surge will not help`;
    case "boot":
      return `Booting machines sets the pace, with ${formatDuration(bottleneck.time)}, so more of them at once will help`;
    case "drain":
      return `Draining sets the pace, with ${formatDuration(bottleneck.time)} of waiting for pods, volumes and load balancers`;
    case "deletion":
      return `Deleting machines sets the pace, with ${formatDuration(bottleneck.time)}, as each counts toward the limit until it has gone`;
    case "wait":
      return `Soaks, waits and maintenance windows set the pace, with ${formatDuration(bottleneck.time)} together`;
  }
}

export function describeForecast({ certain, estimated }: Forecast): string[] {
  const { strategy, changes, replaced, added, removed, peakMachines, fewestUsable, blockers, graceCut, stop } = certain;
  const { workCut, awaited, notMoved, withoutPreStop, countsAreExact } = certain;
  const { down, notSurged, duration, extraCost, bottleneck, timings } = estimated;
  const work = Object.entries({ replaces: replaced, adds: added, removes: removed }).flatMap(([verb, count]) =>
    count ? `${verb} ${plural(count, "node")}` : [],
  );
  if (!work.length && !strategy && !stop && !estimated.stop) return ["No machine changes"];

  const assumptions = Object.entries(timings).map(
    ([what, { value, source }]) => `${TIMINGS[what as keyof typeof TIMINGS]} in ${formatDuration(value)} (${source})`,
  );
  const counts =
    work.length &&
    `It ${work.join(" and ")}, with at most ${plural(peakMachines, "machine")} and at least ${plural(fewestUsable, "usable node")}`;
  const facts = [
    strategy &&
      `Strategy: ${strategy}${WHY[strategy]}${changes.length ? `, for the change of ${changes.join(", ")}` : ""}`,
    countsAreExact && counts,
    blockers.length &&
      !stop &&
      `${certain.isForced ? "Force would delete these pods after drain.timeout, past what protects them" : "Blockers today"}: ${describeHolds(blockers)}`,
    graceCut.length && `Force would cut the grace period of ${some(graceCut)}`,
    workCut.length &&
      `Work that is cut short if it still runs: ${some(workCut)} (to let a pod finish, annotate it karpenter.sh/do-not-disrupt="true", or add a "wait" rule to drain.rules)`,
    awaited.length && `Work that its node waits for, until drain.timeout: ${some(awaited)}`,
    notMoved.length && `Pods that go with their nodes, and are not moved: ${some(notMoved)}`,
    withoutPreStop.length &&
      `May drop requests, as a Service sends them traffic and they stop with no preStop hook: ${some(withoutPreStop)} (add a preStop sleep of a few seconds, unless the app goes on serving after SIGTERM)`,
    stop && `It would stop: ${stop.replace(/\.$/, "")}`,
  ];
  const guesses = [
    !countsAreExact && counts,
    estimated.stop && `It may stop: ${estimated.stop.replace(/\.$/, "")}`,
    down.length &&
      `Down while their only ready pod moves: ${some(down)} (add a replica or, for a Deployment, set drain.surgeReplicas)`,
    notSurged.length &&
      `Drained as usual, as a successor cannot start first: ${some(notSurged)} (that needs a rolling update with a maxSurge, no single-attach disk, matchLabelKeys on any hard spread, and room for one more pod)`,
    `About ${formatDuration(duration)}${extraCost === undefined ? "" : `, and $${extraCost.toFixed(2)} extra at list prices`}`,
    bottleneck && pace(bottleneck),
    `This takes it that ${assumptions.join(", ")}, that every machine can be had and that every gate passes${awaited.length ? ", and leaves out the wait for work to end" : ""}`,
  ];
  const listed = (lines: (string | number | false | undefined)[]) => lines.flatMap((line) => (line ? `  ${line}` : []));
  return [
    "Certain, as the cluster is now:",
    ...listed(facts),
    ...(work.length || estimated.stop ? ["Estimated:", ...listed(guesses)] : []),
  ];
}
