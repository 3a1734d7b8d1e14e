/** One pool as an onlooker knows it: what was asked of it, and how things stood when its present work began. */
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import type { NodeHistory } from "./node-history.js";
import { belongsToNode, DELETE, isCordoned, isLive, isReady, isRequested, nameOf } from "./objects.js";
import { type Wishes, wishesOf } from "./wishes.js";
import type { Act, Machine, PoolResource, Workload, World } from "./world.js";

/** Taints that say nothing about whether a node has finished starting. */
const LASTING_TAINT = /^(node\.kubernetes\.io|nodepools\.internal|nvidia\.com|kubernetes\.io|cloud\.google\.com)\//;

export const isSettled = ({ metadata, status }: PoolResource) =>
  status?.state === "settled" && (status.observedGeneration ?? 0) >= metadata.generation;

export class PoolHistory {
  readonly name: string;
  /**
   * Every spec since the pool was last settled, the latest last. A runner may be finishing what an earlier one began,
   * so the most lenient of them applies.
   */
  asked: Wishes[];
  /** When a runner first acted, in the work that is under way. */
  startedAt?: number;
  /** When the status first showed the present phase. */
  phaseSince: number;
  /** The pool's machines when it was last settled. */
  private settledMachines: Machine[];
  /** What the autoscaler has asked for since then: nodes by zone, and the provider IDs of machines to let go. */
  private readonly added = new Map<string, number>();
  private readonly released = new Set<string>();
  /** By zone: how many of those the pool did not have then. */
  private readonly releasedNew = new Map<string, number>();
  /** By workload: its ready pods at the start of the work. */
  private readonly readyAtStart = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly history: NodeHistory,
    public resource: PoolResource,
  ) {
    this.name = resource.metadata.name;
    this.asked = [wishesOf(resource.spec)];
    this.phaseSince = world.now();
    this.settledMachines = this.machines();
    this.noteDemand();
  }

  get wishes() {
    return this.asked.at(-1) as Wishes;
  }

  get phase() {
    return this.resource.status?.phase;
  }

  machines = (zone?: string) =>
    this.world.machines().filter((it) => it.pool === this.name && (zone === undefined || it.zone === zone));

  nodes = (zone?: string) =>
    this.world.nodes().filter((node) => {
      const machine = this.world.machineOf(node);
      return machine?.pool === this.name && (zone === undefined || machine.zone === zone);
    });

  pods = () => this.nodes().flatMap((node) => this.world.podsOn(nameOf(node)));

  noteChange(resource: PoolResource) {
    const before = this.resource;
    this.resource = resource;
    if (before.status?.phase !== this.phase) this.phaseSince = this.world.now();
    // A rollout has a start of its own, although the pool's creation or a repair may have been under way since earlier.
    const isAtRest = (phase?: string) => phase === "Ready" || phase === "Creating";
    if (isAtRest(before.status?.phase) && !isAtRest(this.phase)) this.countReady();
    if (before.metadata.generation === resource.metadata.generation) return;
    this.asked.push(wishesOf(resource.spec));
    if (before.spec.demand?.id !== resource.spec.demand?.id) this.noteDemand();
    if (before.spec.revision !== resource.spec.revision && this.startedAt === undefined) this.countReady();
  }

  /** Follows the invariants' look at a change, so that they can still see the work that it ends. */
  closeWork() {
    const settled = isSettled(this.resource);
    if (settled || (this.phase === "RolledBack" && this.resource.status?.state !== "working")) {
      this.startedAt = undefined;
      this.readyAtStart.clear();
    }
    if (!settled) return;
    this.asked = [this.wishes];
    this.settledMachines = this.machines();
    this.added.clear();
    this.released.clear();
    this.releasedNew.clear();
    for (const node of this.nodes()) this.isProven(node);
  }

  noteAct(act: Act) {
    if (act.kind === "deleteMachine" && isRequested(act.node, DELETE)) this.released.add(act.machine.providerId);
    if (this.startedAt !== undefined || (act.kind === "patchNode" && !isCordoned(act.after))) return;
    this.startedAt = this.world.now();
    this.countReady();
  }

  /** The ready pods that the workload had at the start, or the replicas that it now wants if that is fewer. */
  owedTo({ key, spec }: Workload) {
    if (!this.readyAtStart.has(key)) this.readyAtStart.set(key, this.world.podsOf(key).filter(isReady).length);
    return Math.min(this.readyAtStart.get(key) ?? 0, spec?.replicas ?? Infinity);
  }

  /** The least and the most that the zone's size may be. An autoscaled pool's is what it had, and was asked to change. */
  sizeOf(zone: string) {
    const had = this.settledMachines.filter((it) => it.zone === zone);
    const kept = had.filter((it) => !this.isReleased(it) && (it.running || this.history.condemned.has(it))).length;
    const grown = had.length + (this.added.get(zone) ?? 0);
    // The autoscaler may also let go of a machine that a rollout has bought since.
    const successorsReleased = Math.max(0, (this.releasedNew.get(zone) ?? 0) - (this.added.get(zone) ?? 0));
    const sizes = this.asked.flatMap(({ zones, nodeCount = 0, autoscaling }) => {
      if (!zones.includes(zone)) return 0;
      if (!autoscaling) return nodeCount;
      const { minNodeCount = 0, totalMinNodeCount = 0, totalMaxNodeCount = Infinity } = autoscaling;
      const most = autoscaling.maxNodeCount ?? totalMaxNodeCount;
      const over = Math.max(0, this.settledMachines.length - totalMaxNodeCount);
      return [Math.max(0, kept - over - successorsReleased), Math.max(grown, minNodeCount, totalMinNodeCount)].map(
        (it) => Math.min(it, most),
      );
    });
    return { least: Math.min(...sizes), most: Math.max(had.length, ...sizes) };
  }

  /** The autoscaler or an annotation has asked for the machine to go with no replacement. */
  isReleased = ({ providerId }: Machine) =>
    this.released.has(providerId) ||
    this.world.nodes().some((node) => node.spec?.providerID === providerId && isRequested(node, DELETE));

  /** The zone's size has been lowered, and the pool has not settled since. */
  isShrinking(zone: string) {
    const { least, most } = this.sizeOf(zone);
    return !this.wishes.autoscaling ? this.latestCount(zone) < most : least < most;
  }

  /** It has been Ready for `stableFor`, with its DaemonSets' pods ready and no startup taint left. */
  isProven(node: V1Node) {
    const past = this.history.of(node);
    if (past.proven || !isReady(node)) return past.proven;
    const stableFor = Math.min(...this.asked.map((it) => it.stableFor));
    const isOwn = (key: string) => LASTING_TAINT.test(key) || this.asked.some((it) => it.taintKeys.includes(key));
    past.proven =
      this.world.now() - past.since >= stableFor - this.world.lag &&
      (node.spec?.taints ?? []).every(({ key, effect }) => effect === "PreferNoSchedule" || isOwn(key)) &&
      !this.world.podsOn(nameOf(node)).some((pod) => this.isLateDaemon(pod));
    return past.proven;
  }

  /** A machine that the cloud has taken counts until its Node shows it, since no runner can know sooner. */
  isUsable(node: V1Node) {
    const machine = this.world.machineOf(node);
    const condemned = !machine || this.history.condemned.has(machine);
    return !condemned && isReady(node) && !isCordoned(node) && this.isProven(node);
  }

  private latestCount = (zone: string) => (this.wishes.zones.includes(zone) ? (this.wishes.nodeCount ?? 0) : 0);

  private isLateDaemon(pod: V1Pod) {
    if (!belongsToNode(pod) || !isLive(pod) || isReady(pod)) return false;
    return this.world.podsOf(this.world.workloadOf(pod)?.key ?? "").some(isReady);
  }

  private noteDemand() {
    const { add = {}, release = [] } = this.resource.spec.demand ?? {};
    for (const [zone, count] of Object.entries(add)) this.added.set(zone, (this.added.get(zone) ?? 0) + count);
    for (const { zone, providerId } of this.machines().filter((it) => !this.settledMachines.includes(it))) {
      if (release.includes(providerId) && !this.released.has(providerId))
        this.releasedNew.set(zone, (this.releasedNew.get(zone) ?? 0) + 1);
    }
    for (const providerId of release) this.released.add(providerId);
  }

  /** The work starts somewhere between the new spec and the first act, so the lower count of the two stands. */
  private countReady() {
    for (const key of new Set(this.pods().flatMap((pod) => this.world.workloadOf(pod)?.key ?? []))) {
      const ready = this.world.podsOf(key).filter(isReady).length;
      this.readyAtStart.set(key, Math.min(ready, this.readyAtStart.get(key) ?? Infinity));
    }
  }
}
