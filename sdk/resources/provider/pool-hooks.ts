/** What the hooks do for a `NodePool`. */
import pLimit from "p-limit";
import { catalogueFor, driversOf } from "../../clouds/index.js";
import { isInitialized, wantsRecycling } from "../../engine/model/pool-member.js";
import { timeOf } from "../../runtime/status/messages.js";
import { runUntilSettled, failureOf } from "../../runtime/run/until-settled.js";
import { abandonMachines } from "../../runtime/pool/abandon.js";
import { abandonPool, applyPool, deletePool } from "../../runtime/pool/operations.js";
import { lacksSecret, writePool } from "../../runtime/pool/store.js";
import type { Cluster } from "../../runtime/ports.js";
import { asPool, isCurrent } from "../../runtime/pool/resource.js";
import { describeForecast } from "../../simulator/describe-forecast.js";
import { forecast } from "../../simulator/forecast.js";
import { snapshotOf } from "../../simulator/snapshot.js";
import { UserError } from "../../spec/errors.js";
import { Label } from "../../spec/names.js";
import { parse } from "../../spec/parse.js";
import { type PoolInput, poolSchema } from "../../spec/pool.js";
import { isSameData } from "../../spec/revision.js";
import { split } from "../../spec/stored.js";
import type { ResourceKind, OwnedDocs } from "./kind.js";
import { leftovers, tampering } from "./drift.js";
import { print } from "./process.js";
import { deleteStrays, driverOf } from "./teardown.js";
import { checkWayIn, withDefaults } from "./way-in.js";

/** A forecast works on its own copy of the cluster, and keeps the processor busy, so several at once gain nothing. */
const oneForecastAtATime = pLimit(1);

const partsOf = (input: PoolInput) => split(input, parse(poolSchema, input, `Pool ${input.name}`));

const sizeOf = ({ nodeCount, autoscaling, nodeLocations }: PoolInput) => ({ nodeCount, autoscaling, nodeLocations });

async function look(cluster: Cluster, name: string) {
  const [doc, all] = await Promise.all([cluster.pools.get(name), cluster.nodes()]);
  return {
    doc: asPool(doc),
    nodes: all.filter((node) => node.labels[Label.pool] === name && isInitialized(node)),
  };
}

export const poolKind: ResourceKind<PoolInput> = {
  title: "Pool",
  docs: (cluster) => cluster.pools as OwnedDocs,
  schema: poolSchema,
  outputNames: ["phase", "revision", "nodes", "updatedNodes", "waitingUntil"],

  async outputs(cluster, name) {
    const { doc, nodes } = await look(cluster, name);
    const { phase = "Creating", until, record } = doc?.status ?? {};
    const revision = record?.target ?? doc?.spec.revision ?? "";
    const updatedNodes = nodes.filter((node) => node.labels[Label.revision] === revision).length;
    return {
      phase,
      revision,
      nodes: nodes.map((node) => node.name).sort(),
      updatedNodes,
      ...(until && { waitingUntil: timeOf(until) }),
    };
  },

  async drift(cluster, input, stored) {
    const { doc, nodes } = await look(cluster, input.name);
    const left = leftovers(doc, partsOf(input).spec, stored.incarnation);
    if (left || !doc) return left;
    if (!doc.status || !isCurrent(doc)) return "No runner has taken up its latest settings";
    const { state, phase, progress, total } = doc.status;
    if (state !== "settled") return `It is ${phase} at ${progress}, and has work left`;
    const tampered = await tampering(cluster, [doc], stored.clusterId);
    if (tampered) return tampered;
    if (nodes.some(wantsRecycling)) return "A node is waiting to be recycled";
    const ready = nodes.filter((node) => node.ready === "True").length;
    if (ready < total) return `${ready} of its ${total} nodes are Ready`;
    return (stored as { phase?: string }).phase === phase
      ? undefined
      : "Its rollout has been finished since the last update";
  },

  isResized: (before, after) => !isSameData(sizeOf(before), sizeOf(after)),

  async preview(cluster, name, input) {
    const parts = partsOf(input);
    // This watch lasts as long as the connection, so the next pool's forecast finds the cluster listed.
    await cluster.watch(() => {});
    const result = await oneForecastAtATime(async () => {
      const snapshot = await snapshotOf(cluster, name, {
        checks: parts.sealed.checks,
        catalogueFor: (_, owner) => catalogueFor(input.cloud, owner, input.nodeLocations, driversOf(input.cloud)),
      });
      return forecast(snapshot, parts, input.name === name ? undefined : input.name);
    });
    const { refusesRemoval, stop = result.estimated.stop } = result.certain;
    return { lines: describeForecast(result), refusal: refusesRemoval ? stop : undefined };
  },

  rolling({ watch }, input) {
    const record = asPool(watch.pools.get(input.name))?.status?.record;
    return record && (record.rollout || record.target !== partsOf(input).spec.revision) ? [input.name] : [];
  },

  withDefaults,
  checkWayIn,
  write: applyPool,

  async work(session, { name, detach }) {
    const status = await runUntilSettled(session, name, { print, detach, linger: !detach });
    const why = status
      ? failureOf(name, status)
      : `Pool ${name} was deleted from the cluster meanwhile. Run \`pulumi up\` to take its machines back`;
    if (why) throw new UserError(why);
  },

  async restore({ cluster }, input, holder) {
    const doc = asPool(await cluster.pools.get(input.name));
    // A pool that has been abandoned has no machines, and would buy some if it were written again.
    if (doc ? !(await lacksSecret(cluster, doc)) : input.deletionPolicy === "ABANDON") return;
    await cluster.install();
    await writePool(cluster, input.name, partsOf(input), holder);
  },

  async remove(session, target, holder, teardown) {
    const { name, deletionPolicy } = target;
    const doc = await session.cluster.pools.get(name);
    if (deletionPolicy !== "ABANDON")
      return doc
        ? deletePool(session, name, holder, teardown, print)
        : deleteStrays(poolKind, session, target, teardown);
    return doc
      ? abandonPool(session, name, holder, print)
      : abandonMachines(session, name, await driverOf(target, name));
  },

  poolsInCloud: async ({ name }) => ({ pools: [name], isComplete: true }),
};
