/** Runs the real autoscaler and its pools on a copy of a cluster, to say what an update of a compute class would do. */
import type { ClusterView } from "../engine/model/cluster-view.js";
import type { Machine } from "../engine/model/cluster.js";
import { serveClass, type splitClass } from "../runtime/class/operations.js";
import { asClass, type ClassDoc, classLeaseAndSecretName, poolsIn } from "../runtime/class/resource.js";
import { leaseAndSecretName, type PoolDoc, specOf } from "../runtime/pool/resource.js";
import type { Cluster, Owner } from "../runtime/ports.js";
import { ownerOf } from "../runtime/session.js";
import { money } from "../runtime/status/class-cost.js";
import { plural } from "../runtime/status/messages.js";
import type { Catalogue } from "../spec/catalogue.js";
import type { Cloud } from "../spec/cloud.js";
import type { ClassSecret } from "../spec/compute-class.js";
import { formatDuration } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import type { Shape } from "../spec/shape.js";
import type { PoolSecret } from "../spec/stored.js";
import { withWaitsOver } from "./assumptions.js";
import { copyView } from "./control-plane.js";
import { copyPool, machineOf, openForecastSession } from "./copy-pool.js";
import { DEFAULTS } from "./settings.js";
import { Simulator } from "./simulator.js";

interface Market {
  catalogue: Catalogue;
  shapes: Shape[];
}

export interface ClassSnapshot extends Market {
  view: ClusterView;
  doc: ClassDoc;
  sealed: ClassSecret;
  pools: { doc: PoolDoc; sealed: PoolSecret }[];
  clusterId: string;
  clusterVersion: string;
  now: number;
}

export interface ClassForecast {
  class: string;
  /** By machine type, as `Spot n2-standard-4`. */
  bought: Record<string, number>;
  removed: Record<string, number>;
  /** For each hour, at list prices. */
  cost: { before: number; after: number };
  /** Pods that no rule gives a node. */
  waiting: number;
  notes: string[];
  duration: number;
  /** Why the update would fail. It is certain if no machine has changed by then. */
  stop?: { message: string; isCertain: boolean };
}

/** It reads, and writes nothing. */
export async function classSnapshotOf(
  cluster: Cluster,
  name: string,
  marketFor: (cloud: Cloud, owner: Owner, zones: string[]) => Promise<Market>,
): Promise<ClassSnapshot> {
  const [{ id: clusterId, version: clusterVersion }, watch] = await Promise.all([
    cluster.identify(),
    cluster.watch(() => {}),
  ]);
  const [view, doc, members] = [copyView(watch.view), asClass(watch.classes.get(name)), poolsIn(watch, name)];
  watch.close();
  if (!doc) throw new UserError(`There is no compute class ${name}`);
  async function secret<T>(secretName: string) {
    const found = await cluster.secrets.get(secretName);
    if (!found) throw new UserError(`Secret ${secretName} is missing, and \`pulumi up\` writes it`);
    return found.spec as T;
  }
  const sealed = await secret<ClassSecret>(classLeaseAndSecretName(name));
  const pools = await Promise.all(
    members.map(async (pool) => ({ doc: pool, sealed: await secret<PoolSecret>(leaseAndSecretName(pool.name)) })),
  );
  const zones = [doc, ...members].flatMap(({ spec }) => spec.settings.nodeLocations ?? []);
  const market = await marketFor(sealed.cloud, ownerOf(clusterId, name), [...new Set(zones)]);
  return { view, doc, sealed, pools, ...market, clusterId, clusterVersion, now: cluster.now() };
}

const countByType = (machines: Machine[]) =>
  Object.fromEntries(
    [...Map.groupBy(machines, ({ spot, machineType }) => `${spot ? "Spot " : ""}${machineType}`)].map(([type, all]) => [
      type,
      all.length,
    ]),
  );

/** `parts` are the class as it would be written. */
export async function forecastClass(
  snapshot: ClassSnapshot,
  parts: ReturnType<typeof splitClass>,
): Promise<ClassForecast> {
  const { doc, pools, catalogue, shapes, clusterId, now } = snapshot;
  const measured = pools.map(({ doc }) => doc.status?.timings).find((timings) => timings?.boot);
  const sim = new Simulator({
    boot: measured?.boot ?? DEFAULTS.boot,
    catalogue,
    shapes,
    clusterId,
    start: now,
    isForecast: true,
  });
  const nodesOf = (pool: PoolDoc) => snapshot.view.nodes.by("pool", pool.name);
  sim.load(
    pools.reduce(
      (view, it) => withWaitsOver({ view, drain: specOf(it.doc).settings.drain }, nodesOf(it.doc)),
      snapshot.view,
    ),
  );
  for (const it of pools)
    sim.cloud.adopt(
      ownerOf(clusterId, it.doc.name),
      nodesOf(it.doc).flatMap((node) => machineOf(node, it.sealed)),
    );
  const original = [...sim.cloud.machines];
  const connection = sim.connect();
  const { cluster } = connection;

  async function run() {
    for (const pool of pools) await copyPool(cluster, pool.doc, pool.sealed);
    const copy = await cluster.classes.create(doc.name, {
      ...doc.spec,
      ...parts.spec,
      attempt: (doc.spec.attempt ?? 0) + 1,
    });
    if (doc.status) await cluster.classes.replaceStatus(copy, { ...doc.status, observedGeneration: 0 });
    await cluster.secrets.create(classLeaseAndSecretName(doc.name), parts.sealed);
    await serveClass(await openForecastSession(connection), doc.name, () => {});
  }
  const message = await sim.run(run()).catch((error: unknown) => {
    if (error instanceof UserError) return error.message;
    throw error;
  });

  const isIn = (machines: readonly Machine[]) => {
    const ids = new Set(machines.map(({ id }) => id));
    return (machine: Machine) => ids.has(machine.id);
  };
  const [wasThere, isThere] = [isIn(original), isIn(sim.cloud.machines)];
  const priceOf = ({ machineType, spot }: Machine) => {
    const shape = catalogue.shapeOf(machineType);
    return (shape && catalogue.hourlyPrice(shape, { spot })) ?? 0;
  };
  const status = asClass(sim.plane.classes.all.get(doc.name))?.status;
  const isUntouched = sim.cloud.history.length === original.length && original.every(isThere);
  return {
    class: doc.name,
    bought: countByType(sim.cloud.machines.filter((it) => !wasThere(it))),
    removed: countByType(original.filter((it) => !isThere(it))),
    cost: {
      before: doc.status?.cost?.hourly ?? original.reduce((sum, it) => sum + priceOf(it), 0),
      after: status?.cost?.hourly ?? 0,
    },
    waiting: status?.waiting ?? 0,
    notes: status?.notes ?? [],
    duration: sim.elapsed,
    stop: message ? { message, isCertain: isUntouched } : undefined,
  };
}

export function describeClassForecast({
  bought,
  removed,
  cost,
  waiting,
  notes,
  duration,
  stop,
}: ClassForecast): string[] {
  const listed = (verb: string, counts: Record<string, number>) => {
    const total = Object.values(counts).reduce((a, b) => a + b, 0);
    const types = Object.entries(counts).map(([type, count]) => `${count} ${type}`);
    return total ? `${verb} ${plural(total, "machine")} (${types.join(", ")})` : [];
  };
  const work = [listed("buys", bought), listed("removes", removed)].flat();
  const troubles = [
    ...(stop ? [`It ${stop.isCertain ? "would" : "may"} stop: ${stop.message}`] : []),
    ...(waiting ? [`${plural(waiting, "pod")} would get no node`] : []),
    ...notes,
  ];
  if (!work.length) return ["No machine changes", ...troubles];
  const lines = [
    `It ${work.join(" and ")}, in about ${formatDuration(duration)}`,
    `The class then costs ${money(cost.after)} at list prices, and now ${money(cost.before)}`,
    ...troubles,
    "This takes it that every machine can be had, that every gate passes and that demand stays as it is",
  ];
  return ["Estimated:", ...lines.map((line) => `  ${line}`)];
}
