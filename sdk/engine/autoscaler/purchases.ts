/** Judges each purchase by whether its node took the pods that it was for, and stops those that help nobody. */
import { HOUR, MINUTE, SECOND } from "../../spec/duration.js";
import type { Effects } from "../effects.js";
import type { Node, Pod } from "../model/cluster.js";
import { isLive, workloadPodsOn } from "../workloads/pods.js";
import { batchIdOf, batchKeyOf } from "./batches.js";
import type { Group } from "./group.js";
import { pausedUntil, type Purchase } from "./record.js";

/** The scheduler retries a pod within 10 s of a node's arrival, and by default binds 50 pods a second. */
const SCHEDULED_WITHIN = { first: 30 * SECOND, eachPod: 50 };
/** The pause starts with the second miss. */
const PAUSE = { first: 2.5 * MINUTE, longest: HOUR };
const MOST_MISSES = 5;
const MOST_IDLE_NODES = 2;
const FORGOTTEN_AFTER = HOUR;
const MOST_KEPT = 200;

/** No more machines for now. With no `until`, none until the pods or the class change. */
export interface Futile {
  kind: "futile";
  misses: number;
  until?: number;
}

export interface Allowance {
  /** Pools whose new nodes have not helped, and that are tried last. */
  missed: readonly string[];
  stop?: Futile | { kind: "trying" };
}

export class Purchases {
  private readonly entries: Map<string, Purchase>;
  /** Entries that have only grown old are not worth a write. */
  private isChanged: boolean;

  constructor(
    private readonly group: Group,
    private readonly effects: Effects,
    private readonly unschedulable: readonly Pod[],
  ) {
    const { purchases = [] } = group.record;
    const firsts = new Map(purchases.length ? unschedulable.map((pod) => [batchIdOf(pod), pod]) : []);
    const waiting = new Set(firsts.values().map(batchKeyOf));
    const current = purchases
      .filter(({ key, misses, changedAt }) => (misses && waiting.has(key)) || changedAt > group.now - FORGOTTEN_AFTER)
      .map((it) => (waiting.has(it.key) ? it : { ...it, refusedAt: undefined }));
    this.entries = new Map(current.map((it) => [it.key, it]));
    this.isChanged = purchases.some(({ key, refusedAt }) => refusedAt && !waiting.has(key));
  }

  private entryOf = (pod: Pod) => (this.entries.size ? this.entries.get(batchKeyOf(pod)) : undefined);

  private change(pod: Pod, changes: Partial<Purchase>) {
    const key = batchKeyOf(pod);
    this.entries.set(key, { ...this.entries.get(key), key, changedAt: this.group.now, ...changes });
    this.isChanged = true;
  }

  /** Nodes that were created by this time have been refused to the pod, whatever our own fit says. */
  refusedAt = (pod: Pod) => this.entryOf(pod)?.refusedAt;

  /** These pods fit a node that is there. Where the scheduler goes on saying that they do not, it is right. */
  expectToLand(pods: readonly Pod[]) {
    const patience = SCHEDULED_WITHIN.first + SCHEDULED_WITHIN.eachPod * this.unschedulable.length;
    for (const [id, [pod, ...others]] of Map.groupBy(pods, batchIdOf)) {
      if (!pod || !this.effects.awaitDuration(`landing ${id} ${pod.uid} ${others.length}`, patience)) continue;
      this.change(pod, { refusedAt: this.group.now });
      this.effects.wakeSoon();
    }
  }

  noteBought(pod: Pod, pool: string) {
    const { at = this.group.now, pools = [] } = this.entryOf(pod)?.open ?? {};
    this.change(pod, { open: { at, pools: [...new Set([...pools, pool])] } });
  }

  private podsOn = (node: Node) => workloadPodsOn(this.group.view, node).filter(isLive);

  private nodesOf = (pools: readonly string[]) =>
    this.group.pools.flatMap(({ pool, nodes }) => (pools.includes(pool) ? nodes : []));

  /**
   * A node that other pods have filled has helped somebody, and is neither a hit nor a miss. That does not hold once
   * we have let another node go, as those pods may only have moved.
   */
  private judge(pod: Pod, { open, misses, refusedAt = -Infinity }: Purchase) {
    // A Node's creation time is in whole seconds.
    const arrived = this.nodesOf(open?.pools ?? []).filter((node) => open && node.createdAt > open.at - SECOND);
    if (!open || !arrived.length) return;
    const id = batchIdOf(pod);
    if (arrived.some((node) => this.podsOn(node).some((it) => batchIdOf(it) === id)))
      return this.change(pod, { open: undefined, misses: undefined });
    const { releasedAt = -Infinity } = this.group.record;
    const isMiss =
      releasedAt >= open.at || arrived.some((node) => node.createdAt <= refusedAt || !this.podsOn(node).length);
    const pools = [...new Set([...(misses?.pools ?? []), ...open.pools])];
    const missed = { rounds: (misses?.rounds ?? 0) + 1, at: this.group.now, pools };
    this.change(pod, { open: undefined, misses: isMiss ? missed : misses });
  }

  /** For a pod that needs a new node. It first judges the last purchase for the pod's batch. */
  review(pod: Pod, isNodeComing: (pool: string) => boolean): Allowance {
    const before = this.entryOf(pod);
    if (before && (before.open?.at ?? Infinity) < this.group.now) this.judge(pod, before);
    const { open, misses } = this.entryOf(pod) ?? {};
    if (!misses) return { missed: [] };
    const { rounds, pools: missed } = misses;
    if (open?.pools.some(isNodeComing)) return { missed, stop: { kind: "trying" } };
    if (rounds >= MOST_MISSES) return { missed, stop: { kind: "futile", misses: rounds } };
    if (rounds < MOST_IDLE_NODES) return { missed };
    const until = pausedUntil(misses, PAUSE);
    const idle = this.nodesOf(missed).filter((node) => !this.podsOn(node).length);
    const isOver = this.effects.awaitTime(until) && idle.length < MOST_IDLE_NODES;
    return { missed, stop: isOver ? undefined : { kind: "futile", misses: rounds, until } };
  }

  store() {
    if (!this.isChanged) return;
    const roundsOf = ({ misses }: Purchase) => misses?.rounds ?? 0;
    const kept = [...this.entries.values()].sort((a, b) => roundsOf(b) - roundsOf(a) || b.changedAt - a.changedAt);
    this.group.record.purchases = kept.slice(0, MOST_KEPT);
  }
}
