import { Label } from "../spec/names.js";
import { type ClusterView, UNBOUND } from "./cluster-view.js";
import { type Misfit, Packing } from "./fit.js";
import { isLive } from "./pods.js";
import type { Shortage } from "./reasons.js";
import type { Node, Pod } from "./world.js";

/** These depend on where other pods stand, which the drain itself is changing, or we cannot judge them. */
const UNDECIDED: (Misfit | undefined)[] = ["affinity", "spread", "unsupported"];

/** Where evicted pods could go, counting the room that earlier answers have promised. */
export class Destinations {
  readonly packing: Packing;

  /** `nodes` are in the order that the scheduler is expected to prefer. */
  constructor(
    private readonly view: ClusterView,
    private nodes: Node[],
  ) {
    this.packing = new Packing(view);
    for (const pod of view.pods.by("node", UNBOUND)) if (isLive(pod) && !pod.unschedulable) this.reserve(pod);
  }

  close(node: Node | undefined) {
    this.nodes = this.nodes.filter((it) => it !== node);
  }

  /** Takes room for the pod, if it provably fits on another node. */
  take(pod: Pod): boolean {
    const node = this.packing.find(pod, this.nodes, pod.node);
    if (node) this.packing.place(pod, node);
    return node !== undefined;
  }

  /** Takes room for the pod, or says what it lacks. */
  reserve(pod: Pod): Shortage | undefined {
    // Its owner has agreed to lose the volume, and no node can take the pod until the claim is cleared.
    if (pod.safeToEvict && this.view.volumesOf(pod).some((volume) => volume.local)) return undefined;
    if (this.take(pod)) return undefined;
    const others = this.nodes.filter((node) => node.name !== pod.node);
    if (!others.length) return "node";
    const misfits = others.map((it) => this.packing.misfit(pod, it));
    if (misfits.some((misfit) => UNDECIDED.includes(misfit))) return undefined;
    return misfits.some((misfit) => misfit === "room" || misfit === "ports") ? "room" : "match";
  }

  /** Whether the pod could run on a node like this one, were it empty. */
  suits(pod: Pod, node: Node) {
    const misfit = this.packing.misfit(pod, { ...node, unschedulable: false });
    return misfit !== "selector" && misfit !== "diskType";
  }

  isTiedToZone({ placement, ...pod }: Pod) {
    const keys = (placement.nodeAffinity ?? []).flat().map((requirement) => requirement.key);
    const volumes = this.view.volumesOf({ ...pod, placement });
    return (
      [...keys, ...Object.keys(placement.nodeSelector ?? {})].includes(Label.zone) ||
      volumes.some((it) => it.nodeAffinity)
    );
  }
}
