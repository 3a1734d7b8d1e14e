import { type ClusterView, idOf, workloadOf } from "../../sdk/engine/model/cluster-view.js";
import type { Pod } from "../../sdk/engine/model/cluster.js";

/** Counts the pods that runners evict or delete. Each new pod is taken to succeed its workload's earliest moved one. */
export class Moves {
  total = 0;
  /** The most times that one replica was moved. */
  mostPerPod = 0;
  /** By `Deployment default/web` and the like. */
  readonly byWorkload = new Map<string, number>();
  /** By pod UID: the moves that led to it. */
  private readonly generations = new Map<string, number>();
  /** By workload: the generations of successors that have not been seen yet. */
  private readonly awaited = new Map<string, number[]>();

  constructor(private readonly view: ClusterView) {}

  count(pod: Pod) {
    const workload = workloadOf(pod) ?? idOf(pod);
    this.match(workload, []);
    const generation = (this.generations.get(pod.uid) ?? 0) + 1;
    this.awaited.set(workload, [...(this.awaited.get(workload) ?? []), generation]);
    this.byWorkload.set(workload, (this.byWorkload.get(workload) ?? 0) + 1);
    this.mostPerPod = Math.max(this.mostPerPod, generation);
    this.total++;
  }

  /** Looks for the successors of moved pods. */
  follow() {
    for (const [workload, generations] of this.awaited) {
      this.match(workload, generations);
      if (!generations.length) this.awaited.delete(workload);
    }
  }

  private match(workload: string, generations: number[]) {
    for (const { uid } of this.view.pods.by("workload", workload)) {
      if (!this.generations.has(uid)) this.generations.set(uid, generations.shift() ?? 0);
    }
  }
}
