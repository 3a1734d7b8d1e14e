/** The constraints that depend on where other pods are: affinity, anti-affinity and spread. */
import { selects, toleratesNode } from "./node-filters.js";
import { labelOf, matches } from "./selector.js";
import type { Node, Placement, Pod, PodTerm, Spread } from "../model/cluster.js";

/** A cluster, with a what-if applied. Its pods are those that hold a place on a node. */
export interface Picture {
  nodes(): Node[];
  nodeOf(pod: Pod): Node | undefined;
  podsIn(namespaces: PodTerm["namespaces"]): Pod[];
  podsWithAntiAffinity(): Pod[];
}

type Rule = (node: Node) => boolean;

const texts = new WeakMap<PodTerm, string>();

/** Replicas carry equal terms in separate objects, and should share one tally. */
function textOf(term: PodTerm): string {
  const text = texts.get(term) ?? JSON.stringify([term.topologyKey, term.namespaces, term.selector]);
  texts.set(term, text);
  return text;
}

const covers = ({ namespaces, selector }: PodTerm, pod: Pod) =>
  (namespaces === "all" || namespaces.includes(pod.namespace)) && matches(selector, pod.labels);

/** Counts some pods by the value of one node label. */
class Tally {
  readonly counts = new Map<string, number>();
  total = 0;
  /** By domain. One that has no node takes no part in a spread. */
  private readonly nodeCounts = new Map<string, number>();

  constructor(
    readonly topologyKey: string,
    private readonly includes: (pod: Pod) => boolean,
    private readonly eligible: Rule = () => true,
  ) {}

  domainOf(node: Node | undefined, pod?: Pod) {
    const counted = node && (!pod || this.includes(pod)) && this.eligible(node);
    return counted ? labelOf(node.labels, this.topologyKey) : undefined;
  }

  add(domain: string | undefined, amount: number) {
    if (domain === undefined) return;
    this.counts.set(domain, (this.counts.get(domain) ?? 0) + amount);
    this.total += amount;
  }

  /** For a node that has no pod. */
  countNode(node: Node, amount: 1 | -1) {
    const domain = this.domainOf(node);
    if (domain === undefined) return;
    const count = (this.nodeCounts.get(domain) ?? 0) + amount;
    this.nodeCounts.set(domain, count);
    if (count) this.add(domain, 0);
    else this.counts.delete(domain);
  }

  /** Leaves out one pod in the domain `lifted`. Undefined where the node lacks the label. */
  around(node: Node, lifted: string | undefined) {
    const domain = labelOf(node.labels, this.topologyKey);
    return domain === undefined ? undefined : (this.counts.get(domain) ?? 0) - (domain === lifted ? 1 : 0);
  }
}

/** Builds each tally when it is first needed, and then keeps it current. */
export class Topology {
  private readonly tallies = new Map<string, Tally>();
  /** For each anti-affinity term, where the pods that carry it are. */
  private repellers?: Map<string, { term: PodTerm; tally: Tally }>;

  constructor(private readonly picture: Picture) {}

  countNode(node: Node, amount: 1 | -1) {
    for (const tally of this.tallies.values()) tally.countNode(node, amount);
  }

  count(pod: Pod, amount: 1 | -1) {
    const node = this.picture.nodeOf(pod);
    for (const tally of this.tallies.values()) tally.add(tally.domainOf(node, pod), amount);
    this.countRepeller(pod, amount);
  }

  /** `placed` is the pod where it stands now, if anywhere. The answer holds until the picture changes. */
  check(pod: Pod, placed: Pod | undefined): (node: Node) => "affinity" | "spread" | undefined {
    const lifted = (tally: Tally) => placed && tally.domainOf(this.picture.nodeOf(placed), placed);
    const apart = this.repelling(pod).map((tally): Rule => {
      const own = lifted(tally);
      return (node) => !tally.around(node, own);
    });
    const affinity = [...apart, ...this.attraction(pod, lifted)];
    const spread = (pod.placement.spread ?? []).map((constraint) => this.spread(pod, constraint, lifted));
    return (node) => {
      for (const rule of affinity) if (!rule(node)) return "affinity";
      for (const rule of spread) if (!rule(node)) return "spread";
      return undefined;
    };
  }

  private tally(key: string, namespaces: PodTerm["namespaces"], create: () => Tally): Tally {
    const known = this.tallies.get(key);
    if (known) return known;
    const tally = create();
    for (const node of this.picture.nodes()) tally.countNode(node, 1);
    for (const pod of this.picture.podsIn(namespaces)) tally.add(tally.domainOf(this.picture.nodeOf(pod), pod), 1);
    this.tallies.set(key, tally);
    return tally;
  }

  private countRepeller(pod: Pod, amount: number) {
    if (!this.repellers) return;
    for (const term of pod.placement.podAntiAffinity ?? []) {
      const text = textOf(term);
      const carries = (other: Pod) => other.placement.podAntiAffinity?.some((it) => textOf(it) === text) ?? false;
      const entry = this.repellers.get(text) ?? { term, tally: new Tally(term.topologyKey, carries) };
      this.repellers.set(text, entry);
      entry.tally.add(entry.tally.domainOf(this.picture.nodeOf(pod)), amount);
    }
  }

  /** Anti-affinity holds in both directions: the pods that this one avoids, and those that avoid it. */
  private repelling(pod: Pod): Tally[] {
    if (!this.repellers) {
      this.repellers = new Map();
      for (const other of this.picture.podsWithAntiAffinity()) this.countRepeller(other, 1);
    }
    const tallies = (pod.placement.podAntiAffinity ?? []).map((term) =>
      this.tally(`anti ${textOf(term)}`, term.namespaces, () => new Tally(term.topologyKey, (it) => covers(term, it))),
    );
    for (const { term, tally } of this.repellers.values()) if (covers(term, pod)) tallies.push(tally);
    return tallies;
  }

  /** As in kube-scheduler, only a pod that matches every term counts, and the first of a group may go anywhere. */
  private attraction(pod: Pod, lifted: (tally: Tally) => string | undefined): Rule[] {
    const terms = pod.placement.podAffinity;
    if (!terms?.length) return [];
    const wanted = (other: Pod) => terms.every((term) => covers(term, other));
    const key = terms.map(textOf).join();
    const parts = terms.map(({ topologyKey, namespaces }) => {
      const tally = this.tally(`near ${topologyKey} ${key}`, namespaces, () => new Tally(topologyKey, wanted));
      return { tally, own: lifted(tally) };
    });
    const first = wanted(pod) && parts.every(({ tally, own }) => tally.total === (own === undefined ? 0 : 1));
    return parts.map(({ tally, own }) => (node) => {
      const count = tally.around(node, own);
      return count !== undefined && (first || count > 0);
    });
  }

  private spread(pod: Pod, constraint: Spread, lifted: (tally: Tally) => string | undefined): Rule {
    const { namespace, placement } = pod;
    const { selector, topologyKey, maxSkew, minDomains = 1 } = constraint;
    const keys = placement.spread?.map((it) => it.topologyKey);
    const { nodeSelector, nodeAffinity, tolerations } = placement;
    const key = JSON.stringify([namespace, constraint, keys, nodeSelector, nodeAffinity, tolerations]);
    // kube-scheduler counts neither terminating pods nor anything under an empty selector.
    const includes = (it: Pod) =>
      it.namespace === namespace && it.deletingAt === undefined && selector.length > 0 && matches(selector, it.labels);
    const tally = this.tally(
      key,
      [namespace],
      () => new Tally(topologyKey, includes, spreadsOver(placement, constraint)),
    );

    const own = lifted(tally);
    let fewest = tally.counts.size < minDomains ? 0 : Infinity;
    for (const [domain, count] of tally.counts) fewest = Math.min(fewest, count - (domain === own ? 1 : 0));
    const self = matches(selector, pod.labels) ? 1 : 0;
    return (node) => {
      const count = tally.around(node, own);
      return count !== undefined && count + self - fewest <= maxSkew;
    };
  }
}

/** A node takes part in a spread only if it has the labels of all the pod's constraints. */
function spreadsOver(placement: Placement, { honorAffinity, honorTaints }: Spread): Rule {
  return (node) =>
    (placement.spread ?? []).every(({ topologyKey }) => Object.hasOwn(node.labels, topologyKey)) &&
    (!honorAffinity || selects(node, placement)) &&
    (!honorTaints || toleratesNode(node, placement));
}
