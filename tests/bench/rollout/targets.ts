/** Sets the runs' figures against each other, and against the targets. */
import type { Forecast } from "../../../sdk/simulator/forecast.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import type { Measurement } from "../measurement.js";
import type { Figures } from "./stage.js";

export interface Foretold {
  said: Forecast;
  found: Figures;
}

export interface Run extends Figures {
  profile: string;
  contender: string;
  bound: number;
  foretold?: Foretold;
}

const SPEED_UPS: Record<string, Record<string, number>> = {
  "boot-limited": { waves: 1.7, window: 1.3 },
  auto: { window: 2 },
};

export const columnsOf = (run: Run) => ({
  bound: run.bound / SECOND,
  peakMachines: run.peakMachines,
  movesPerPod: run.movesPerPod,
  pendingPodSeconds: run.pendingPodSeconds,
  refusals: run.refusals,
  requests: run.requests,
});

const rowOf = (run: Run): Measurement => ({
  name: `${run.profile}, ${run.contender}`,
  value: run.duration / SECOND,
  unit: "s",
  columns: columnsOf(run),
  detail: run.requestsByKind,
});

export function accuracyOf({ said, found }: Foretold): Measurement[] {
  const counts = (["replaced", "peakMachines", "fewestUsable"] as const).map((count) => ({
    name: `forecast ${count}: ${said.certain[count]} for ${found[count]}, off by`,
    value: Math.abs(said.certain[count] - found[count]),
    unit: "",
    atMost: 0,
  }));
  const [told, took] = [said.estimated.duration, found.duration];
  const name = `forecast duration: ${(told / SECOND).toFixed(1)} s for ${(took / SECOND).toFixed(1)} s, off by`;
  return [...counts, { name, value: 100 * Math.abs(told / took - 1), unit: "%", atMost: 10 }];
}

function verdictsOn(ours: Run, runs: Run[]): Measurement[] {
  const { profile } = ours;
  const rivals = runs.filter((run) => run.profile === profile && run !== ours);
  const verdicts: Measurement[] = [
    profile === "auto"
      ? { name: "Pending for lack of room", value: ours.pendingPodSeconds, unit: "pod-s", atMost: 0 }
      : { name: "time over the bound", value: ours.duration / ours.bound, unit: "x", atMost: 1.15 },
    ...rivals.map(({ contender, duration }) => ({
      name: `speed against ${contender}`,
      value: duration / ours.duration,
      unit: "x",
      // A window that may take nodes away has a larger budget than ours.
      atLeast: SPEED_UPS[profile]?.[contender] ?? (contender.includes("maxUnavailable") ? undefined : 1),
    })),
    { name: "moves per pod", value: ours.movesPerPod, unit: "", atMost: 1.02 },
    { name: "evictions refused", value: (100 * ours.refusals) / ours.evictions, unit: "%", atMost: 1 },
    ...rivals
      .filter(({ contender }) => contender === "window")
      .map((it) => ({
        name: "requests over the window's",
        value: ours.requests / it.requests,
        unit: "x",
        atMost: 0.5,
      })),
    ...(ours.foretold ? accuracyOf(ours.foretold) : []),
  ];
  return verdicts.map((it) => ({ ...it, name: `${profile}: ${it.name}` }));
}

export function judge(runs: Run[]): Measurement[] {
  const ours = runs.filter(({ contender }) => contender === "ours");
  const ratios = ours.filter(({ profile }) => profile !== "auto").map(({ duration, bound }) => duration / bound);
  const mean = ratios.reduce((sum, ratio) => sum + ratio, 0) / ratios.length;
  return [
    ...runs.map(rowOf),
    ...ours.flatMap((run) => verdictsOn(run, runs)),
    ...(ratios.length ? [{ name: "mean time over the bound", value: mean, unit: "x", atMost: 1.1 }] : []),
  ];
}
