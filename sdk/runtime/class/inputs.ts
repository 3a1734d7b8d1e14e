/** Gathers what the autoscaler needs to see of one group, and keeps what is slow to fetch. */
import type { z } from "zod";
import { DEFAULT_CLASS, type Group, type GroupPool } from "../../engine/autoscaler/group.js";
import type { Node } from "../../engine/model/cluster.js";
import { type ClassRecord, classRecord, NEW_CLASS_RECORD } from "../../engine/autoscaler/record.js";
import { catalogueOf, withShapes } from "../../spec/catalogue.js";
import type { Cloud } from "../../spec/cloud.js";
import { type ClassSecret, storedClass } from "../../spec/compute-class.js";
import { DAY, HOUR } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import { parse } from "../../spec/parse.js";
import { digest, isSameData } from "../../spec/revision.js";
import { affinitiesOf } from "../../spec/rules.js";
import type { Shape } from "../../spec/shape.js";
import type { Overrides, PoolSecret } from "../../spec/stored.js";
import { putSecret } from "../pool/store.js";
import { readCatalogue } from "../ports.js";
import type { Session } from "../session.js";
import { type ClassDoc, classLeaseAndSecretName } from "./resource.js";
import { leaseAndSecretName, isCurrent, type PoolDoc, specOf } from "../pool/resource.js";

const CLASSLESS = storedClass.shape.settings.parse({});
const CLASSLESS_NAME = classLeaseAndSecretName(undefined);

export class GroupSource {
  private readonly cache = new Map<string, { tag: unknown; value: unknown }>();
  /** Of the pools that have no class. */
  private record?: ClassRecord;

  constructor(
    private readonly session: Session,
    private readonly name: string | undefined,
  ) {}

  /** The pools that have no class have no custom resource for their record, so a Secret holds it. */
  async storeClassless(record: ClassRecord) {
    if (isSameData(record, this.record)) return;
    const { cluster } = this.session;
    this.record = record;
    await putSecret(cluster, CLASSLESS_NAME, await cluster.secrets.get(CLASSLESS_NAME), record);
  }

  private async readClassless(): Promise<ClassRecord> {
    this.record ??= classRecord.safeParse((await this.session.cluster.secrets.get(CLASSLESS_NAME))?.spec).data;
    return (this.record ??= NEW_CLASS_RECORD);
  }

  sealedOf = (doc: ClassDoc) => this.secret<ClassSecret>(classLeaseAndSecretName(doc.name), doc.spec.sealed);

  async read(doc: ClassDoc | undefined, docs: PoolDoc[]): Promise<Group> {
    const { session, name } = this;
    const { watch, clock } = session;
    const spec =
      doc &&
      (await this.cached("spec", `${doc.uid} ${doc.generation}`, async () =>
        parse(storedClass, doc.spec, `The spec of compute class ${name}`),
      ));
    const sealed = doc && (await this.sealedOf(doc));
    const zones = spec?.settings.nodePoolAutoCreation.enabled ? (spec.settings.nodeLocations ?? []) : [];
    const shapes = await Promise.all(
      zones.map(async (zone) => [zone, sealed ? await this.shapes(sealed, zone) : []] as const),
    );
    const reserved = sealed && spec ? await this.reserved(sealed, spec, zones) : new Map();
    const sold = shapes.flatMap(([, ofZone]) => ofZone);
    const catalogue = sealed ? withShapes(await this.catalogue(sealed.cloud, zones), sold) : catalogueOf([]);
    const record = doc ? (doc.status?.record ?? NEW_CLASS_RECORD) : await this.readClassless();
    // A pool that cannot be read says so in its own loop, and must not stop the others.
    const loaded = await Promise.all(docs.map((it) => this.load(it).catch(() => undefined)));

    const nodes = new Map<string | undefined, Node[]>(docs.map((it) => [it.name, []]));
    for (const node of watch.view.nodes.all()) nodes.get(node.labels[Label.pool])?.push(node);
    const pools = docs.flatMap((it, index): GroupPool[] => {
      const { status } = it;
      const { templates, catalogue } = loaded[index] ?? {};
      const template = status && templates?.[status.record.target];
      if (!template || !catalogue) return [];
      const spec = specOf(it);
      const { labels, taints, nodeLocations } = spec.settings;
      const stuck = !isCurrent(it) || status.stalled === true;
      return [
        {
          pool: it.name,
          template,
          labels,
          taints,
          catalogue,
          zones: nodeLocations,
          origin: spec.origin,
          spec,
          record: status.record,
          stuck,
          nodes: nodes.get(it.name) ?? [],
        },
      ];
    });
    return {
      name,
      serves: (asked) =>
        (watch.classes.has(asked) ? asked : watch.classes.has(DEFAULT_CLASS) ? DEFAULT_CLASS : undefined) === name,
      attempt: spec?.attempt ?? pools.reduce((sum, pool) => sum + pool.spec.attempt, 0),
      settings: spec?.settings ?? CLASSLESS,
      base: spec && {
        version: spec.version,
        nodeConfig: sealed?.nodeConfig ?? {},
        networkConfig: sealed?.networkConfig,
      },
      catalogue,
      shapes: new Map(shapes),
      reserved,
      pools,
      record,
      view: watch.view,
      now: clock.now(),
    };
  }

  private async load({ name, spec }: PoolDoc) {
    const { templates, cloud } = await this.secret<PoolSecret>(leaseAndSecretName(name), spec.sealed);
    const { nodeLocations } = spec.settings;
    const catalogue = await this.catalogue(cloud, nodeLocations);
    if (Object.values(templates).every(({ nodeConfig }) => catalogue.shapeOf(nodeConfig.machineType)))
      return { templates, catalogue };
    const sold = await Promise.all(nodeLocations.map((zone) => this.shapes({ cloud }, zone)));
    return { templates, catalogue: withShapes(catalogue, sold.flat()) };
  }

  private catalogue(cloud: Cloud, zones: string[]) {
    const day = Math.floor(this.session.clock.now() / DAY);
    const key = `catalogue ${digest([cloud, zones], 12)}`;
    return this.cached(key, day, async () => readCatalogue(await this.machines({ cloud }), zones));
  }

  private machines = ({ cloud }: { cloud: Cloud }) =>
    this.session.machines(cloud, this.session.ownerOf(this.name ?? ""));

  private shapes(sealed: { cloud: Cloud }, zone: string): Promise<Shape[]> {
    const day = Math.floor(this.session.clock.now() / DAY);
    return this.cached(`shapes ${digest([sealed.cloud, zone], 12)}`, day, async () =>
      (await this.machines(sealed)).shapes(zone),
    );
  }

  /** A rule may name a reservation without its zone or its machine type, and only that type in that zone can use it. */
  private reserved(sealed: ClassSecret, spec: z.output<typeof storedClass>, zones: string[]) {
    const tag = `${spec.attempt} ${Math.floor(this.session.clock.now() / HOUR)}`;
    return this.cached("reservations", tag, async () => {
      const reserved = new Map<string, Map<string, string>>();
      const lookUp = async (zone: string, reservationAffinity: Overrides["reservationAffinity"]) => {
        const [path] = reservationAffinity?.values ?? [];
        if (!reservationAffinity || !path) return;
        const template = { version: spec.version, nodeConfig: { machineType: "", reservationAffinity } };
        // One may be allowed to use a shared reservation, and not to read it.
        const room = await (await this.machines(sealed)).headroom(zone, template).catch(() => undefined);
        if (room?.machineType)
          reserved.set(path, (reserved.get(path) ?? new Map<string, string>()).set(zone, room.machineType));
      };
      const { priorities } = spec.settings;
      await Promise.all(
        zones.flatMap((zone) => priorities.flatMap((rule) => affinitiesOf(rule, zone)).map((it) => lookUp(zone, it))),
      );
      return reserved;
    });
  }

  private secret<T>(name: string, version: string): Promise<T> {
    return this.cached(`secret ${name}`, version, async () => {
      const secret = await this.session.cluster.secrets.get(name);
      if (!secret) throw new Error(`Secret ${name} is missing, and \`pulumi up\` writes it`);
      return secret.spec as T;
    });
  }

  private async cached<T>(key: string, tag: unknown, load: () => Promise<T>): Promise<T> {
    const known = this.cache.get(key);
    if (known && known.tag === tag) return known.value as T;
    const value = await load();
    this.cache.set(key, { tag, value });
    return value;
  }
}
