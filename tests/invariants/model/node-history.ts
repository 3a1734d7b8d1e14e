/** What has happened to each node and machine, and by whose hand. */
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { belongsToNode, isCordoned, isLive, isReady, marksOnlyOn, nameOf, uidOf } from "./objects.js";
import { Layout } from "./scheduling.js";
import type { Act, Machine, World } from "./world.js";

interface Past {
  /** When its Ready condition last changed. */
  since: number;
  /** It has been healthy for long enough to count. */
  proven: boolean;
  /** When a runner cordoned it. */
  cordonedAt?: number;
  runnersMarks: Set<string>;
  othersMarks: Set<string>;
}

/** The node as it was before the node controller noticed its failure. */
const unfailed = (node: V1Node): V1Node => ({
  ...node,
  spec: { ...node.spec, taints: node.spec?.taints?.filter(({ key }) => !/\/(not-ready|unreachable)$/.test(key)) },
});

export class NodeHistory {
  /** Machines that a runner has asked to delete. */
  readonly condemned = new Set<Machine>();
  /** The evictions that a runner may not have seen yet. */
  private evictions: { pool?: string; workload?: string; wasReady: boolean; at: number }[] = [];
  private readonly pasts = new Map<string, Past>();

  constructor(private readonly world: World) {
    for (const node of world.nodes()) Object.assign(this.of(node), { proven: isReady(node), since: -Infinity });
  }

  of(node: V1Node): Past {
    const past = this.pasts.get(uidOf(node)) ?? {
      since: this.world.now(),
      proven: false,
      runnersMarks: new Set(),
      othersMarks: new Set(),
    };
    this.pasts.set(uidOf(node), past);
    return past;
  }

  noteChange(before: V1Node | undefined, after: V1Node) {
    const past = this.of(after);
    if (!before || uidOf(before) !== uidOf(after)) return;
    if (isReady(before) !== isReady(after)) past.since = this.world.now();
    if (!isCordoned(after)) past.cordonedAt = undefined;
    for (const mark of marksOnlyOn(after, before)) if (!past.runnersMarks.has(mark)) past.othersMarks.add(mark);
    for (const mark of marksOnlyOn(before, after)) {
      past.runnersMarks.delete(mark);
      past.othersMarks.delete(mark);
    }
  }

  noteAct(act: Act) {
    if (act.kind === "deleteMachine") this.condemned.add(act.machine);
    if (act.kind === "evictPod") {
      const [pool, workload] = [this.world.machineOf(act.node)?.pool, this.world.workloadOf(act.pod)?.key];
      this.evictions = [...this.unseenBy(), { pool, workload, wasReady: isReady(act.pod), at: this.world.now() }];
    }
    if (act.kind !== "patchNode") return;
    const past = this.of(act.node);
    for (const mark of marksOnlyOn(act.after, act.node)) past.runnersMarks.add(mark);
    if (cordons(act)) past.cordonedAt = this.world.now();
  }

  /** A runner cannot know of a failure that comes between its decision and its call. */
  hasJustFailed(node: V1Node | undefined) {
    return !!node && !isReady(node) && this.world.now() - this.of(node).since <= this.world.lag;
  }

  /** Nor can it know of what other pools have evicted in that time. */
  unseenBy = (pool?: string) =>
    this.evictions.filter((it) => it.pool !== pool && this.world.now() - it.at <= this.world.lag);

  seemsReady = (pod: V1Pod) => isReady(pod) || (isLive(pod) && this.hasJustFailed(this.world.node(pod.spec?.nodeName)));

  /**
   * Whether the scheduler could bind the pod's successor to another node, or to one of `extra`. A runner cannot know
   * where pods that were made a moment ago will land, so any arrangement of those will do.
   */
  hasPlace(pod: V1Pod, extra: V1Node[] = []) {
    const { world } = this;
    const nodes = [...extra, ...world.nodes().map((node) => (this.hasJustFailed(node) ? unfailed(node) : node))];
    const left = pod.spec?.nodeName ?? "";
    if (new Layout(world, nodes, [pod]).holdsLifted(left)) return true;
    const isNew = (it: V1Pod) => world.now() - createdAt(it) <= world.lag && !isReady(it) && !belongsToNode(it);
    const others = nodes.filter((node) => nameOf(node) !== left);
    const landed = others.flatMap((node) => world.podsOn(nameOf(node))).filter((it) => isLive(it) && isNew(it));
    const unseen = this.unseenBy(world.machineOf(world.node(left) ?? {})?.pool).map(({ workload }) => workload);
    const known = landed.filter((it) => !unseen.includes(world.workloadOf(it)?.key));
    return [
      [pod, ...known],
      [...known, pod],
    ].some((placed) => new Layout(world, nodes, placed, [pod, ...landed]).holdsLifted(left));
  }
}

export const createdAt = ({ metadata }: V1Pod) => new Date(metadata?.creationTimestamp ?? 0).getTime();

export const cordons = (act: Act) => act.kind === "patchNode" && !isCordoned(act.node) && isCordoned(act.after);
