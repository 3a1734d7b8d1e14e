/** The group's nodes as they will be once all that has been asked for has come, and what more may be asked for. */
import { gpusOf } from "../../spec/catalogue.js";
import { backoffFor, isSoldOutLike } from "../provisioning/unavailable-offerings.js";
import { Label } from "../../spec/names.js";
import type { Packing } from "../scheduling/fit.js";
import { shouldHideHostname, withoutHostname } from "../scheduling/hostname-spread.js";
import { CORDON } from "../scheduling/node-filters.js";
import { isInitialized } from "../model/pool-member.js";
import type { Backoff } from "../model/pool-record.js";
import { hasColours } from "../provisioning/desired-size.js";
import { doublesPool, rulesIn } from "../rollout/strategies/rules.js";
import type { Node } from "../model/cluster.js";
import { type Group, type GroupPool, isLeaving, isTarget, type PoolNode, type PoolTemplate, zoneOf } from "./group.js";
import { expectedNode, packingOf } from "./node-models.js";
import type { Offer } from "./tiers.js";

export type UnavailableReason =
  | { kind: "refused"; backoff: Backoff }
  | { kind: "poolFull" | "poolStopped"; pool: string }
  | { kind: "limit"; of: "cores" | "gpus" };

export const sum = (amounts: number[]) => amounts.reduce((a, b) => a + b, 0);

const coresOf = ({ catalogue, template }: PoolTemplate) =>
  catalogue.shapeOf(template.nodeConfig.machineType)?.vcpus ?? 0;
const gpuCountOf = ({ catalogue, template }: PoolTemplate) => gpusOf(catalogue, template.nodeConfig)?.count ?? 0;
const familyOf = ({ catalogue, template }: PoolTemplate) => catalogue.familyOf(template.nodeConfig.machineType);

export const sizeOf = (pool: GroupPool) => sum(Object.values(pool.record.sizes));

export class Capacity {
  readonly packing: Packing;
  /** Nodes that can take pods now or soon, of any pool or none. */
  readonly nodes: Node[];
  /** Those of them that are not there yet. */
  readonly incoming: Set<Node>;
  /** What this decision adds, by pool and zone. */
  readonly growth: Map<string, { kind: PoolTemplate; add: Readonly<Record<string, number>> }>;
  /** The nodes that are to stay, by pool and zone. */
  private readonly holdings: Map<string, { kind: PoolTemplate; zone: string; count: number }>;
  private readonly inZone: Map<string, number>;
  private readonly used: { cores: number; gpus: number };

  private constructor(
    private readonly group: Group,
    from?: Capacity,
  ) {
    this.packing = from?.packing.fork() ?? packingOf(group);
    this.nodes = [...(from?.nodes ?? [])];
    this.incoming = new Set(from?.incoming);
    this.growth = new Map(from?.growth);
    this.holdings = new Map(from?.holdings);
    this.inZone = new Map(from?.inZone);
    this.used = { cores: 0, gpus: 0, ...from?.used };
  }

  /** The `expiring` nodes take no more pods, and count toward no floor. */
  static of(group: Group, expiring: readonly PoolNode[]): Capacity {
    const { view, pools } = group;
    const capacity = new Capacity(group);
    const closed = new Set([
      ...pools.flatMap((pool) => pool.nodes.filter((node) => !isInitialized(node) || isLeaving(pool, node))),
      ...expiring.map(({ node }) => node),
    ]);
    for (const node of view.nodes.all())
      if (node.ready === "True" && !node.unschedulable && !closed.has(node)) capacity.nodes.push(node);
    for (const pool of pools) {
      for (const { cause, providerId } of pool.record.retirements)
        if (cause === "unneeded") for (const node of view.nodes.by("providerId", providerId)) capacity.cordon(node);
      for (const [zone, size] of Object.entries(pool.record.sizes)) {
        capacity.charge(pool, zone, size);
        if (!pool.stuck) capacity.expect(pool, zone, size);
      }
    }
    for (const { pool, node } of expiring) capacity.hold(pool, zoneOf(node), -1);
    return capacity;
  }

  /** A copy to try things on. */
  fork = () => new Capacity(this.group, this);

  nodesIn = (zone: string) => this.inZone.get(zone) ?? 0;

  addedTo = (pool: string) => sum(Object.values(this.growth.get(pool)?.add ?? {}));

  isNodeComing = (pool: string) => this.incoming.values().some((node) => node.labels[Label.pool] === pool);

  count = (counts: (kind: PoolTemplate, zone: string) => boolean) =>
    sum([...this.holdings.values()].map(({ kind, zone, count }) => (counts(kind, zone) ? count : 0)));

  /** Takes the node away. It still counts toward the limits, as its replacement must be bought while it runs. */
  retire({ pool, node }: PoolNode) {
    this.hold(pool, zoneOf(node), -1);
    this.cordon(node);
  }

  private cordon(node: Node) {
    const drained = shouldHideHostname(this.group.view, node) ? withoutHostname(node) : node;
    this.packing.addNode({ ...drained, unschedulable: true, taints: [...node.taints, CORDON] });
  }

  /** Why no node can be had this way now. */
  whyUnavailable({ kind, zone, rank }: Offer): UnavailableReason | undefined {
    const { record, settings, now, name } = this.group;
    const ask = { catalogue: kind.catalogue, zone, config: kind.template.nodeConfig };
    const active = record.backoffs.filter(({ until }) => until > now);
    // As on GKE, one refusal closes a rule in a zone, rather than have it go through all the types of its family.
    const closesRule = (it: Backoff) => it.rule === rank && it.zone === zone && isSoldOutLike(it, ask);
    const backoff = backoffFor(active, ask) ?? (kind.origin && active.find(closesRule));
    if (backoff) return { kind: "refused", backoff };
    if (name && this.used.cores + coresOf(kind) > settings.limits.cores) return { kind: "limit", of: "cores" };
    if (name && this.used.gpus + gpuCountOf(kind) > settings.limits.gpus && gpuCountOf(kind))
      return { kind: "limit", of: "gpus" };
    // What keeps one created pool's machines from joining would keep out those of every size.
    const isAlike = (it: GroupPool) => it.origin && familyOf(it) === familyOf(kind);
    const sibling = kind.origin && this.group.pools.find((it) => it.stuck && isAlike(it));
    if (sibling) return { kind: "poolStopped", pool: sibling.pool };
    if (!("record" in kind)) return undefined;

    const { pool } = kind;
    if (kind.stuck || kind.spec.deleting) return { kind: "poolStopped", pool };
    const { autoscaling } = kind.spec.settings;
    const { maxNodeCount = Infinity, totalMaxNodeCount = Infinity } = autoscaling ?? { maxNodeCount: 0 };
    const added = this.growth.get(pool)?.add ?? {};
    const full =
      (kind.record.sizes[zone] ?? 0) + (added[zone] ?? 0) >= maxNodeCount ||
      sizeOf(kind) + this.addedTo(pool) >= totalMaxNodeCount;
    return full ? { kind: "poolFull", pool } : undefined;
  }

  /** A node to try a pod on. `commit` keeps it, and `packing.removeNode` drops it. */
  sketch({ kind, zone }: Pick<Offer, "kind" | "zone">, name = `new ${this.nodes.length}`): Node {
    const node = expectedNode(this.group, kind, zone, name);
    this.packing.addNode(node);
    return node;
  }

  commit({ kind, zone }: Offer, node: Node) {
    const { add = {} } = this.growth.get(kind.pool) ?? {};
    this.growth.set(kind.pool, { kind, add: { ...add, [zone]: (add[zone] ?? 0) + 1 } });
    this.charge(kind, zone, 1);
    this.countOn(node);
  }

  add(offer: Offer): Node {
    const node = this.sketch(offer);
    this.commit(offer, node);
    return node;
  }

  private countOn(node: Node) {
    this.nodes.push(node);
    this.incoming.add(node);
  }

  private hold(kind: PoolTemplate, zone: string, count: number) {
    const key = `${kind.pool} ${zone}`;
    this.holdings.set(key, { kind, zone, count: (this.holdings.get(key)?.count ?? 0) + count });
  }

  private charge(kind: PoolTemplate, zone: string, count: number) {
    this.hold(kind, zone, count);
    this.inZone.set(zone, this.nodesIn(zone) + count);
    this.used.cores += count * coresOf(kind);
    this.used.gpus += count * gpuCountOf(kind);
  }

  private expect(pool: GroupPool, zone: string, size: number) {
    const here = pool.nodes.filter((node) => zoneOf(node) === zone && !isLeaving(pool, node));
    for (const node of here) if (!isInitialized(node)) this.countOn(this.sketch({ kind: pool, zone }, node.name));
    const joined = new Set(here.map((node) => node.providerId));
    const launches = pool.record.launches.filter((it) => it.zone === zone && !joined.has(it.made?.providerId)).length;
    // What the pool has not asked for yet will come too, unless the cloud is refusing it.
    const refused = pool.record.backoffs.some((it) => it.zone === zone && it.until > this.group.now);
    const missing = refused ? 0 : size - here.filter((node) => !hasColours(pool.record) || isTarget(pool, node)).length;
    // A node that was already draining can fill blue-green's budget, and its pods must not wait for the green that it blocks.
    const draining = pool.record.retirements.filter((it) => it.zone === zone && it.cause === "recycle").length;
    const blocked = doublesPool(rulesIn(pool.record)) ? draining : 0;
    for (let count = Math.max(launches, missing - blocked); count > 0; count--)
      this.countOn(this.sketch({ kind: pool, zone }));
  }
}
