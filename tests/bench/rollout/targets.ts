/** Sets the runs' figures against each other, and against the targets. */
import { SECOND } from "../../../sdk/spec/duration.js";
import { type Measurement, median } from "../measurement.js";
import type { Contender } from "./contenders.js";
import type { Figures } from "./stage.js";

export interface Run extends Figures {
  profile: string;
  contender: Contender;
  bound?: number;
}

export const columnsOf = (run: Run) => ({
  bound: (run.bound ?? NaN) / SECOND,
  peakMachines: run.peakMachines,
  fewestUsable: run.fewestUsable,
  movesPerPod: run.movesPerPod,
  pendingPodSeconds: run.pendingPodSeconds,
  refusals: run.refusals,
  requests: run.requests,
});

/** Of one contender's runs on one profile, the one whose time is the median. */
function medianRun(runs: Run[]): Run[] {
  const middle = median(runs.map(({ duration }) => duration));
  return runs.toSorted((a, b) => Math.abs(a.duration - middle) - Math.abs(b.duration - middle)).slice(0, 1);
}

export function judge(all: Run[]): Measurement[] {
  const nameOf = ({ profile, contender }: Run) => `${profile}, ${contender.name}`;
  const runs = [...Map.groupBy(all, nameOf).values()].flatMap(medianRun);
  const rows = runs.map((run) => ({
    name: nameOf(run),
    value: run.duration / SECOND,
    unit: "s",
    columns: columnsOf(run),
    detail: run.requestsByKind,
  }));
  const speeds = runs.flatMap((ours) => {
    const { name, target } = ours.contender.rival ?? {};
    const rival = runs.find(({ profile, contender }) => profile === ours.profile && contender.name === name);
    if (!rival) return [];
    return {
      name: `${nameOf(ours)}: speed against ${name}`,
      value: rival.duration / ours.duration,
      unit: "x",
      atLeast: target,
    };
  });
  const ratios = runs.flatMap(({ contender, duration, bound }) => (contender.rival && bound ? duration / bound : []));
  const mean = ratios.reduce((sum, ratio) => sum + ratio, 0) / ratios.length;
  const overBound = { name: "mean time over the bound", value: mean, unit: "x", atMost: 1.1 };
  return [...rows, ...speeds, ...(ratios.length ? [overBound] : [])];
}
