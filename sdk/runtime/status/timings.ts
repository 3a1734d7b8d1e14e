import { z } from "zod";
import type { ClusterView } from "../../engine/model/cluster-view.js";
import type { Decision } from "../../engine/reconcile.js";
import type { Row } from "./timeline.js";

export const timings = z.object({ boot: z.number(), teardown: z.number(), podStop: z.number() }).partial();
export type Timings = z.output<typeof timings>;

/** A new measurement counts for this much, so that the last dozen or so decide. */
const WEIGHT = 0.15;

/** Times what the runner sees from start to end. What began before it came is left out. */
export class Stopwatch {
  private readonly stopping = new Map<string, number>();
  private readonly timed = new WeakSet<Row>();
  private readonly measured: Timings = {};

  constructor(private readonly since: number) {}

  read(decision: Decision, rows: readonly Row[], view: ClusterView, stableFor: number, now: number): Timings {
    for (const [uid, at] of this.stopping) {
      if (view.pods.get(uid)) continue;
      this.stopping.delete(uid);
      this.add("podStop", now - at);
    }
    for (const action of decision.actions.values()) if (action.kind === "evict") this.stopping.set(action.pod.uid, now);
    for (const row of rows) {
      const { activity, from = 0, to } = row.spans.at(-1) ?? {};
      if (to !== now || from < this.since || this.timed.has(row)) continue;
      this.timed.add(row);
      if (activity === "booting") this.add("boot", Math.max(0, to - from - stableFor));
      if (activity === "deleting") this.add("teardown", to - from);
    }
    return this.measured;
  }

  private add(what: keyof Timings, took: number) {
    const mean = this.measured[what] ?? took;
    this.measured[what] = Math.round(mean + WEIGHT * (took - mean));
  }
}
