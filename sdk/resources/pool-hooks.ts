/** The hooks of `NodePool`. */
import { wantsRecycling } from "../engine/recycle.js";
import { timeOf } from "../runtime/describe.js";
import { drive, failureOf } from "../runtime/drive.js";
import { applyPool, deletePool } from "../runtime/operations.js";
import { writePool } from "../runtime/pool-store.js";
import type { Cluster } from "../runtime/ports.js";
import { asPool, isCurrent } from "../runtime/stored-pool.js";
import { describeForecast } from "../simulator/describe-forecast.js";
import { forecast } from "../simulator/forecast.js";
import { snapshotOf } from "../simulator/snapshot.js";
import { UserError } from "../spec/errors.js";
import { Annotation, Label } from "../spec/names.js";
import { parse } from "../spec/parse.js";
import { type PoolInput, poolSchema } from "../spec/pool.js";
import { split } from "../spec/stored.js";
import { print } from "./hook-support.js";
import { hooksOf, leftovers } from "./lifecycle.js";
import { destroy } from "./teardown.js";

const partsOf = (input: PoolInput) => split(input, parse(poolSchema, input, `Pool ${input.name}`));

async function look(cluster: Cluster, name: string) {
  const [doc, all] = await Promise.all([cluster.pools.get(name), cluster.nodes()]);
  return {
    doc: asPool(doc),
    nodes: all.filter((node) => node.labels[Label.pool] === name && node.annotations[Annotation.admitted]),
  };
}

export const poolHooks = hooksOf<PoolInput>({
  title: "Pool",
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
    if (nodes.some(wantsRecycling)) return "A node is waiting to be recycled";
    const ready = nodes.filter((node) => node.ready === "True").length;
    if (ready < total) return `${ready} of its ${total} nodes are Ready`;
    return (stored as { phase?: string }).phase === phase
      ? undefined
      : "Its rollout has been finished since the last update";
  },

  foretell: async (cluster, input) =>
    describeForecast(await forecast(await snapshotOf(cluster, input.name), partsOf(input))),

  write: applyPool,

  async work(session, { name, detach }) {
    const status = await drive(session, name, { print, detach, linger: !detach });
    const why = status
      ? failureOf(name, status)
      : `Pool ${name} was deleted from the cluster meanwhile. Run \`pulumi up\` to take its machines back`;
    if (why) throw new UserError(why);
  },

  destroy: (input, stored) =>
    destroy("Pool", stored, [input.name], async (session, teardown) => {
      // Only a pool that is on record can be drained.
      if (!session.watch.pools.has(input.name)) {
        await session.cluster.install();
        await writePool(session.cluster, input.name, partsOf(input), stored);
      }
      await deletePool(session, input.name, stored, teardown, print);
    }),
});
