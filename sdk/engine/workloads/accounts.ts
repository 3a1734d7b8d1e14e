/** One account of each workload: what its owner wants, what it had at the start, and what it has now. */
import { Label } from "../../spec/names.js";
import { type ClusterView, workloadOf } from "../model/cluster-view.js";
import { formatLedger, type Ledger, type LedgerEntry } from "./ledger.js";
import { memoized } from "../model/memo.js";
import { isFinished, isLive, isServing, isStandby } from "./pods.js";
import type { Deployment, Pod, PodRefusal } from "../model/cluster.js";

export interface Account extends LedgerEntry {
  workload: string;
  /** Its unfinished pods, terminating ones included. Those that have been released are left out. */
  pods: readonly Pod[];
  /** The pods that have been released from it, and that serve on until their successors are ready. */
  released: readonly Pod[];
  /** Its owner's replicas. An owner that we cannot read is taken to want the pods that it had. */
  wanted: number;
  /** The ready pods that it must have again: those of the start, or as many as its owner now wants if that is fewer. */
  required: number;
  /** A pod whose eviction is under way no longer counts. */
  ready: number;
  /** Wanted pods that do not exist, or only as a terminating predecessor. */
  absent: number;
  /** The scheduler has found no node for some of its pods. */
  hasBacklog: boolean;
  /** The pods that its own rolling update would take at once, and at least one. */
  maxUnavailable: number;
  refusal?: PodRefusal;
}

const tallyOf = memoized((all: readonly Pod[]) => {
  const pods = all.filter((pod) => !isFinished(pod) && !pod.released);
  const live = pods.filter(isLive);
  return {
    pods,
    released: all.filter((pod) => pod.released && isLive(pod)),
    live: live.length,
    ready: live.filter(isServing).length,
    hasBacklog: live.some((pod) => pod.unschedulable),
  };
});

export function splitWorkload(workload: string) {
  const [kind = "", namespace = "", name = ""] = workload.split(/[ /]/);
  return { kind, namespace, name };
}

/** The only writer of the ledger. One instance serves one decision. */
export class Accounts {
  /** By UID: the pods whose eviction or deletion is under way, though our view may not show it yet. */
  readonly leaving = new Set<string>();
  /** By workload: the pods that the view still shows as its own and live, although they are leaving or being released. */
  private readonly unseen = new Map<string, Pod[]>();
  private changed?: Map<string, LedgerEntry>;

  /** `peers` are the other pools' ledgers, as a workload may run on several pools. */
  constructor(
    private readonly view: ClusterView,
    private readonly stored: Ledger,
    private readonly peers: readonly Ledger[],
  ) {}

  get ledger(): Ledger {
    return this.changed ?? this.stored;
  }

  /** The ledger as the record holds it, or undefined if this decision has not changed it. */
  get changedText() {
    return this.changed && formatLedger(this.changed);
  }

  of(workload: string): Account {
    const tally = tallyOf(this.view.pods.by("workload", workload));
    const unseen = this.unseen.get(workload) ?? [];
    const ready = tally.ready - unseen.filter(isServing).length;
    const owner = this.ownerOf(workload);
    const entry = this.ledger.get(workload) ?? this.newEntry(workload);
    const elsewhere = this.movedByPeers(workload);
    const owed = [entry, ...elsewhere].filter((it) => it.owner === "owed").map((it) => it.mostReady);
    // A known owner that is not there has been deleted.
    const unread = entry.owner === "known" ? 0 : owed.length ? Math.max(...owed) : tally.pods.length;
    const wanted = owner?.replicas ?? unread;
    return {
      ...entry,
      mostReady: Math.max(entry.mostReady, ...elsewhere.map((it) => it.mostReady)),
      workload,
      pods: tally.pods,
      released: [...tally.released, ...unseen].filter(({ uid }) => !this.leaving.has(uid)),
      wanted,
      required: Math.min(entry.readyAtStart, wanted),
      ready,
      absent: Math.max(0, wanted - tally.live + unseen.length),
      hasBacklog: tally.hasBacklog,
      maxUnavailable: Math.max(1, owner?.maxUnavailable ?? 1),
      refusal: owner?.refusal,
    };
  }

  /** A quick answer for the thousands of workloads that are as they were at the start. False proves nothing. */
  isPlainlyWhole(workload: string, { readyAtStart, standbys }: LedgerEntry): boolean {
    if (standbys || this.unseen.has(workload)) return false;
    return tallyOf(this.view.pods.by("workload", workload)).ready >= readyAtStart;
  }

  /** The zones in which the workload has a ready pod now. */
  zonesOf(workload: string): string[] {
    const { pods, nodes } = this.view;
    const serving = pods.by("workload", workload).filter(isServing);
    return [...new Set(serving.flatMap((pod) => nodes.get(pod.node ?? "")?.labels[Label.zone] ?? []))].sort();
  }

  /** Notes how the workload stands, unless the work under way has done so already. */
  open(workload: string) {
    if (!this.ledger.has(workload)) this.update(workload, {});
  }

  markMoved(workload: string) {
    this.update(workload, { state: "moved" });
  }

  /** Call it before `noteLeaving`, when a replica is about to be evicted, deleted or released. */
  take(pod: Pod) {
    const workload = workloadOf(pod) ?? "";
    const { ready, wanted, readyAtStart, mostReady, owner } = this.of(workload);
    this.markMoved(workload);
    if (!pod.ready) return;
    if (owner !== "unknown") this.update(workload, { mostReady: Math.max(mostReady, ready) });
    else this.update(workload, { owner: "owed", mostReady: ready, readyAtStart: Math.min(readyAtStart, wanted) });
  }

  noteLeaving({ uid }: Pod) {
    if (this.leaving.has(uid)) return;
    this.leaving.add(uid);
    this.noteUnseen(uid);
  }

  noteReleasing = ({ uid }: Pod) => this.noteUnseen(uid);

  /** Strikes off what has come back. Once the pool's work has ended, only workloads that are still short stay. */
  settle({ workEnded }: { workEnded: boolean }) {
    for (const [workload, { owner, state, mostReady }] of this.stored) {
      if (owner !== "owed" && state !== "carried" && !workEnded) continue;
      const { ready, required } = this.of(workload);
      if (owner === "owed" && ready >= mostReady) this.update(workload, { owner: "unknown" });
      if (state === "carried" ? ready >= required : workEnded && (state === "unmoved" || ready >= required))
        this.edit().delete(workload);
    }
  }

  /** New work does not answer for what earlier work left short, but must not take more of its pods either. */
  carryOver() {
    for (const [workload, { state }] of [...this.ledger]) {
      if (!this.of(workload).pods.length) this.edit().delete(workload);
      else if (state === "moved") this.update(workload, { state: "carried" });
    }
  }

  /** An operator accepts what earlier work left short, and that an owner which we cannot read wants fewer pods. */
  accept() {
    for (const [workload, { state, owner }] of [...this.ledger]) {
      if (state === "carried") this.edit().delete(workload);
      else if (owner === "owed") this.update(workload, { owner: "unknown" });
    }
  }

  private noteUnseen(uid: string) {
    const pod = this.view.pods.get(uid);
    const workload = pod && isLive(pod) && !pod.released && workloadOf(pod);
    if (!workload) return;
    const unseen = this.unseen.get(workload) ?? [];
    if (!unseen.includes(pod)) this.unseen.set(workload, [...unseen, pod]);
  }

  private ownerOf(workload: string): (Partial<Deployment> & { replicas: number }) | undefined {
    const id = workload.slice(workload.indexOf(" ") + 1);
    if (workload.startsWith("Deployment ")) return this.view.deployments.get(id);
    return workload.startsWith("StatefulSet ") ? this.view.statefulSets.get(id) : undefined;
  }

  private movedByPeers = (workload: string) =>
    this.peers.flatMap((it) => it.get(workload) ?? []).filter(({ state }) => state === "moved");

  private newEntry(workload: string): LedgerEntry {
    const { ready, pods } = tallyOf(this.view.pods.by("workload", workload));
    // With no ready pod, nothing shows that the app works at all.
    const standbys = ready ? pods.filter(isStandby).length : 0;
    const owner = this.ownerOf(workload) ? "known" : "unknown";
    // A pod that another pool is moving just now will be back, and is owed like the rest.
    const readyAtStart = Math.max(ready, ...this.movedByPeers(workload).map((it) => it.readyAtStart));
    return { readyAtStart, mostReady: ready, standbys, zones: [], state: "unmoved", owner };
  }

  private update(workload: string, change: Partial<LedgerEntry>) {
    const entry = this.ledger.get(workload);
    const fields = Object.keys(change) as (keyof LedgerEntry)[];
    if (entry && fields.every((field) => entry[field] === change[field])) return;
    this.edit().set(workload, {
      ...(entry ?? { ...this.newEntry(workload), zones: this.zonesOf(workload) }),
      ...change,
    });
  }

  private edit() {
    return (this.changed ??= new Map(this.stored));
  }
}
