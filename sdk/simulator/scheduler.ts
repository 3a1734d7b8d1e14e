import { idOf, UNBOUND } from "../engine/model/cluster-view.js";
import { holdsRoom, Packing, tolerates } from "../engine/scheduling/fit.js";
import type { Node, Placement, Pod } from "../engine/model/cluster.js";
import { isLive } from "../engine/workloads/pods.js";
import { type Pods } from "./pods.js";
import { digest } from "../spec/revision.js";
import type { World } from "./world.js";

interface Load {
  /** Breaks ties. Names would line a workload's pods up with the order in which nodes are replaced. */
  lot: string;
  node?: Node;
  cpu: number;
  memory: number;
  pods: number;
  /** The shares of its CPU and memory that are requested, added up. */
  share: number;
}

const lighter = (a: Load, b: Load) => (a.share - b.share || a.pods - b.pods || (a.lot < b.lot ? -1 : 0)) < 0;

/** Binds each pod to the least allocated node that fits, and to one with a PreferNoSchedule taint only if it must. */
export class Scheduler {
  private readonly loads = new Map<string, Load>();
  /** The loads of existing nodes, lightest first. Keeping them in order spares each pod a look at the whole cluster. */
  private readonly ranking: Load[] = [];
  private due = false;
  /** Stands for a filter of the real scheduler that the engine knows nothing of. */
  refuses?: (pod: Pod, node: Node) => boolean;

  constructor(
    private readonly world: World,
    private readonly pods: Pods,
  ) {
    world.nodeChanged.on((before, after) => {
      this.adjust((after ?? before)?.name, (load) => (load.node = after));
      this.due = true;
    });
    world.podChanged.on((before, after) => {
      const [held, holds] = [before && holdsRoom(before), after && holdsRoom(after)];
      if (before && held && !holds) this.charge(before, -1);
      if (after && holds && !held) this.charge(after, 1);
      if (!before || held !== holds || before.deletingAt !== after?.deletingAt) this.due = true;
    });
    world.reconciling.on(() => this.schedule());
  }

  private schedule() {
    if (!this.due) return;
    this.due = false;
    const packing = new Packing(this.world.view);
    // Replicas share one placement, so one failure speaks for them all.
    const hopeless = new Set<Placement>();
    const queue = this.world.view.pods.by("node", UNBOUND).filter(isLive);
    for (const pod of queue.sort((a, b) => b.priority - a.priority)) {
      const { placement } = pod;
      // The real scheduler understands what fit does not.
      const plain = placement.unsupported ? { ...pod, placement: { ...placement, unsupported: undefined } } : pod;
      const node = hopeless.has(placement) ? undefined : packing.find(plain, this.candidates(pod));
      if (node) {
        packing.place(pod, node);
        this.pods.update(pod, { node: node.name, unschedulable: false, problem: undefined });
        continue;
      }
      const preemption = hopeless.has(placement) ? undefined : packing.preempt(plain, this.world.view.nodes.all());
      if (preemption) {
        // The room is kept for this pod, as for a nominated one, until the victims have gone.
        packing.place(pod, preemption.node);
        for (const victim of preemption.victims.filter(isLive)) {
          this.world.note(`pod ${idOf(victim)} preempted by ${idOf(pod)}`);
          this.pods.delete(victim);
        }
        if (!pod.unschedulable) this.pods.update(pod, { unschedulable: true });
        for (const victim of preemption.victims) packing.place(victim, preemption.node);
        continue;
      }
      if (!pod.claims.length) hopeless.add(placement);
      if (pod.unschedulable) continue;
      this.world.note(`pod ${idOf(pod)} has nowhere to go`);
      this.pods.update(pod, { unschedulable: true, problem: "no node is available" });
    }
  }

  private *candidates(pod: Pod): Iterable<Node> {
    const { tolerations, requests } = pod.placement;
    const { cpu = 0, memory = 0 } = requests;
    const shunned: Node[] = [];
    for (const load of this.ranking) {
      const { node } = load;
      if (!node || (cpu && load.cpu + cpu > (node.allocatable.cpu ?? 0))) continue;
      if (memory && load.memory + memory > (node.allocatable.memory ?? 0)) continue;
      if (this.refuses?.(pod, node)) continue;
      // Any taint will do: fit turns the node down later if the taint is a hard one.
      if (node.taints.every((taint) => tolerates(tolerations, taint))) yield node;
      else shunned.push(node);
    }
    yield* shunned;
  }

  private charge({ node, placement: { requests } }: Pod, sign: 1 | -1) {
    this.adjust(node, (load) => {
      load.cpu += sign * (requests.cpu ?? 0);
      load.memory += sign * (requests.memory ?? 0);
      load.pods += sign;
    });
  }

  private adjust(name: string | undefined, change: (load: Load) => void) {
    if (name === undefined) return;
    const load = this.loads.get(name) ?? { lot: digest(name, 16), cpu: 0, memory: 0, pods: 0, share: 0 };
    this.loads.set(name, load);
    if (load.node) this.ranking.splice(this.rankOf(load), 1);
    change(load);
    if (!load.node) return;
    const { cpu, memory } = load.node.allocatable;
    load.share = load.cpu / (cpu || 1) + load.memory / (memory || 1);
    this.ranking.splice(this.rankOf(load), 0, load);
  }

  private rankOf(load: Load): number {
    let [low, high] = [0, this.ranking.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (lighter(this.ranking[middle] ?? load, load)) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
