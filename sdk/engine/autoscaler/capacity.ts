/** The group's nodes as they will be once all that has been asked for has come, and what more may be asked for. */
import { gpusOf } from "../../spec/catalogue.js";
import { backoffFor, isSoldOutLike } from "../provisioning/unavailable-offerings.js";
import { Packing } from "../scheduling/fit.js";
import { isInitialized } from "../model/pool-member.js";
import type { Backoff } from "../model/pool-record.js";
import { hasColours } from "../provisioning/desired-size.js";
import { doublesPool, rulesIn } from "../rollout/strategies/rules.js";
import type { Node } from "../model/cluster.js";
import { expectedNode, type Group, type GroupPool, isLeaving, isTarget, type PoolTemplate, zoneOf } from "./group.js";
import type { Offer } from "./tiers.js";

export type UnavailableReason =
  | { kind: "refused"; backoff: Backoff }
  | { kind: "poolFull" | "poolStopped"; pool: string }
  | { kind: "limit"; of: "cores" | "gpus" };

const sum = (amounts: number[]) => amounts.reduce((a, b) => a + b, 0);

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
  readonly incoming = new Set<Node>();
  /** What this decision adds, by pool and zone. */
  readonly growth = new Map<string, { kind: PoolTemplate; add: Record<string, number> }>();
  private readonly inZone = new Map<string, number>();
  private readonly used = { cores: 0, gpus: 0 };

  constructor(private readonly group: Group) {
    const { view, pools } = group;
    this.packing = new Packing(view);
    const unproven = new Set(
      pools.flatMap((pool) => pool.nodes.filter((node) => !isInitialized(node) || isLeaving(pool, node))),
    );
    this.nodes = view.nodes.all().filter((node) => node.ready === "True" && !node.unschedulable && !unproven.has(node));
    for (const pool of pools) {
      for (const [zone, size] of Object.entries(pool.record.sizes)) {
        this.charge(pool, zone, size);
        if (!pool.stuck) this.expect(pool, zone, size);
      }
    }
  }

  nodesIn = (zone: string) => this.inZone.get(zone) ?? 0;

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
      sizeOf(kind) + sum(Object.values(added)) >= totalMaxNodeCount;
    return full ? { kind: "poolFull", pool } : undefined;
  }

  /** A node to try a pod on. `commit` keeps it, and `packing.removeNode` drops it. */
  sketch({ kind, zone }: Pick<Offer, "kind" | "zone">, name = `new ${this.nodes.length}`): Node {
    const node = expectedNode(kind, zone, name);
    this.packing.addNode(node);
    return node;
  }

  commit({ kind, zone }: Offer, node: Node) {
    const growth = this.growth.get(kind.pool) ?? { kind, add: {} };
    growth.add[zone] = (growth.add[zone] ?? 0) + 1;
    this.growth.set(kind.pool, growth);
    this.charge(kind, zone, 1);
    this.countOn(node);
  }

  private countOn(node: Node) {
    this.nodes.push(node);
    this.incoming.add(node);
  }

  private charge(kind: PoolTemplate, zone: string, count: number) {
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
