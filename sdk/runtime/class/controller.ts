/** The lease holder's loop for one group: it turns the autoscaler's decisions into requests to the pools. */
import { autoscale, NO_MEMORY, type Request, type Scaling } from "../../engine/autoscaler/autoscale.js";
import type { Group, PoolTemplate } from "../../engine/autoscaler/group.js";
import { poolTemplateOf } from "../../engine/autoscaler/tiers.js";
import { inheritedFields, passedOnBy } from "../../spec/compute-class.js";
import { MINUTE, SECOND } from "../../spec/duration.js";
import { LIMITS } from "../../spec/limits.js";
import { Annotation } from "../../spec/names.js";
import { isSameData } from "../../spec/revision.js";
import { pack, type StoredSpec } from "../../spec/stored.js";
import { runWithLeaderElection, type Observer } from "../leader/election.js";
import { GroupSource } from "./inputs.js";
import { markDeleting, writePool } from "../pool/store.js";
import { Retrier } from "../run/retry.js";
import { ScalingReport } from "../status/class-status.js";
import type { Session } from "../session.js";
import { asClass, type ClassDoc, classLeaseAndSecretName, classOwner, type ClassStatus, poolsIn } from "./resource.js";
import { asPool, leaseAndSecretName, isCurrent, type PoolDoc, retryOnConflict } from "../pool/resource.js";

/** A busy cluster changes all the time, so changes this close together share one decision. */
const BATCH = 200;
/** A pool that has not answered by then is passed over. */
const ANSWER_WITHIN = 10 * SECOND;

export interface GroupObserver extends Observer {
  /** `lines` are the decisions just taken. The pools that have no class show no status to those who only follow. */
  onScaling(status: ClassStatus | undefined, lines: string[]): void;
}

class GroupController {
  private readonly source: GroupSource;
  private readonly report: ScalingReport;
  /** The generation of the class that each created pool was last written from. */
  private readonly passedOn = new Map<string, number>();
  private memory = NO_MEMORY;
  private versions = "";
  private stirredAt?: number;
  /** Since when each pool has owed an answer. */
  private askedAt = new Map<string, number>();

  constructor(
    private readonly session: Session,
    private readonly name: string | undefined,
    private readonly observer: GroupObserver,
  ) {
    this.source = new GroupSource(session, name);
    this.report = new ScalingReport(session);
  }

  /** Gives the time to wake at. */
  async step(mayAct: () => boolean): Promise<number> {
    const { session, name } = this;
    const { watch, clock, cluster } = session;
    if (watch.syncError()) throw new Error(watch.syncError());
    const doc = asClass(watch.classes.get(name ?? ""));
    const pools = poolsIn(watch, name);
    if (doc?.spec.deleting) {
      this.observer.onScaling(undefined, []);
      return Infinity;
    }

    const isAnswering = (pool: PoolDoc) =>
      !isCurrent(pool) || (pool.spec.deleting !== undefined && pool.spec.origin !== undefined);
    this.askedAt = new Map(pools.filter(isAnswering).map(({ uid }) => [uid, this.askedAt.get(uid) ?? clock.now()]));
    const answeredBy = Math.max(...this.askedAt.values()) + ANSWER_WITHIN;
    if (clock.now() < answeredBy) return answeredBy;
    // A runner died while it was creating this one, so it has no means to get a machine, and is best made afresh.
    const stillborn = pools.find((pool) => pool.spec.origin && !pool.status && !pool.spec.deleting);
    if (stillborn && mayAct()) return markDeleting(cluster, stillborn.name, stillborn.spec, "drain").then(clock.now);
    const versionsOf = () =>
      String([watch.classes.get(name ?? "")?.generation, ...poolsIn(watch, name).map((it) => it.resourceVersion)]);
    const versions = versionsOf();
    if (versions === this.versions && clock.now() < (this.stirredAt ??= clock.now()) + BATCH)
      return this.stirredAt + BATCH;

    const group = await this.source.read(doc, pools);
    if (versionsOf() !== versions) return clock.now();
    [this.versions, this.stirredAt] = [versions, undefined];
    if (doc && mayAct() && (await this.updatePools(doc, group))) return clock.now();

    const scaling = autoscale(group, this.memory);
    this.memory = scaling.memory;
    const { status, lines } = this.report.of(doc, group, scaling);
    if (!mayAct()) return Infinity;
    const storing = doc
      ? !isSameData(status, doc.status ?? null) && cluster.classes.replaceStatus(doc, status)
      : this.source.storeClassless(scaling.record);
    // A swap that was bought for but not recorded would be bought for again. Nothing else needs to wait for the record.
    if (scaling.swap) await storing;
    // All must have ended before the next decision.
    const results = await Promise.allSettled([storing, ...this.carryOut(doc, scaling)]);
    this.observer.onScaling(status, lines);
    for (const result of results) if (result.status === "rejected") throw result.reason;
    return Math.min(scaling.wakeAt, clock.now() + MINUTE);
  }

  private carryOut(doc: ClassDoc | undefined, { requests, empty, marks }: Scaling) {
    const { cluster } = this.session;
    return [
      ...requests.map((request) => this.ask(doc, request)),
      ...empty.map(({ pool, spec }) => markDeleting(cluster, pool, spec, "drain")),
      ...marks.map(({ node, since }) =>
        cluster.patchNode(node, { annotations: { [Annotation.underusedSince]: since } }),
      ),
    ];
  }

  private async ask(doc: ClassDoc | undefined, { kind, add, release }: Request) {
    const { cluster, watch } = this.session;
    if (!watch.pools.has(kind.pool)) return doc && this.create(doc, kind, add);
    let pool = asPool(watch.pools.get(kind.pool));
    this.askedAt.delete(pool?.uid ?? "");
    await retryOnConflict(async () => {
      const seen = pool ?? asPool(await cluster.pools.get(kind.pool));
      pool = undefined;
      if (seen)
        await cluster.pools.replaceSpec(seen, {
          ...seen.spec,
          demand: { id: (seen.spec.demand?.id ?? 0) + 1, add, release },
        });
    });
  }

  private async partsOf(doc: ClassDoc, { template, labels, taints, zones, origin }: PoolTemplate) {
    const inherited = Object.keys(inheritedFields).map((field) => [
      field,
      doc.spec.settings[field as keyof typeof inheritedFields],
    ]);
    const own = { nodeLocations: zones, autoscaling: { totalMaxNodeCount: LIMITS.nodes }, labels, taints };
    const settings = { ...Object.fromEntries(inherited), ...own } as StoredSpec["settings"];
    const { spec, sealed } = pack(template, settings, passedOnBy(await this.source.sealedOf(doc)));
    return { spec: { ...spec, origin }, sealed };
  }

  /** A pod is waiting, so both objects are created unread. If an earlier pool has left its Secret, that is overwritten. */
  private async create(doc: ClassDoc, kind: PoolTemplate, add: Request["add"]) {
    const { cluster } = this.session;
    const { spec, sealed } = await this.partsOf(doc, kind);
    const owner = classOwner(doc.name);
    const [pool, secret] = await Promise.allSettled([
      cluster.pools.create(kind.pool, { ...spec, owner, demand: { id: 1, add } }),
      cluster.secrets.create(leaseAndSecretName(kind.pool), sealed),
    ]);
    if (pool.status === "rejected") throw pool.reason;
    if (secret.status === "rejected") await this.write(doc, kind);
  }

  private async write(doc: ClassDoc, kind: PoolTemplate) {
    await writePool(this.session.cluster, kind.pool, await this.partsOf(doc, kind), { owner: classOwner(doc.name) });
  }

  /** Passes a change of the class on to the pools that it has created, which then roll as any pool does. */
  private async updatePools(doc: ClassDoc, group: Group): Promise<boolean> {
    const { watch } = this.session;
    let updated = false;
    for (const pool of isCurrent(doc) ? [] : poolsIn(watch, doc.name)) {
      const kind = pool.spec.origin && !pool.spec.deleting && poolTemplateOf(group, pool.spec.origin);
      if (!kind || this.passedOn.get(pool.uid) === doc.generation) continue;
      await this.write(doc, kind);
      this.passedOn.set(pool.uid, doc.generation);
      updated = true;
    }
    return updated;
  }
}

/** `name` is a compute class, or undefined for the autoscaled pools that have none. */
export function leadOrFollowGroup(session: Session, name: string | undefined, observer: GroupObserver) {
  const { watch } = session;
  const exists = () => (name ? watch.classes.has(name) : poolsIn(watch, name).length > 0);
  return runWithLeaderElection(
    session,
    classLeaseAndSecretName(name),
    {
      exists,
      async lead(lock, wakeup) {
        const loop = new GroupController(session, name, observer);
        const retrier = new Retrier(session, name ? `Compute class ${name}` : "Autoscaling", observer);
        while (lock.held) {
          if (!exists() && !watch.syncError()) return "gone";
          await wakeup.until(await retrier.retryTransient(() => loop.step(() => lock.held)));
        }
        return "lost";
      },
      status: () => watch.classes.get(name ?? "")?.status,
      follow() {
        const doc = asClass(watch.classes.get(name ?? ""));
        if (!name || (doc && isCurrent(doc))) observer.onScaling(doc?.status, []);
        return false;
      },
    },
    observer,
  );
}
