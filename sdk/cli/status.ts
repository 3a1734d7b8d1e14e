/** `nodepools status`. */
import type { Node } from "../engine/world.js";
import { ignoring } from "../kubernetes/client.js";
import type { Source } from "../kubernetes/index.js";
import { withCluster, withSession } from "../runner.js";
import { findPool } from "../runtime/operations.js";
import { type Overview, overviewOf } from "../runtime/overview.js";
import type { Cluster, Doc } from "../runtime/ports.js";
import { asClass } from "../runtime/stored-class.js";
import { asPool, companionOf } from "../runtime/stored-pool.js";
import { formatDuration, SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { classOverview, renderClasses } from "./class-status.js";
import { table } from "./table.js";

export interface StatusOptions extends Source {
  json?: boolean;
  watch?: boolean;
  signal: AbortSignal;
}

function notesOf({ name, stop, waits, runner, state }: Overview): string[] {
  const idle = !runner && state !== "settled" && state !== "halted";
  const notes = [
    stop ?? [],
    waits,
    idle ? "No runner is present. `pulumi up` or `nodepools run --once` continues" : [],
  ].flat();
  return notes.map((note) => `${name}: ${note}.`);
}

function render(pools: Overview[], detailed: boolean): string {
  if (!pools.length) return "";
  const rows = pools.map((pool) => [
    pool.name,
    pool.phase + (pool.paused ? " (paused)" : ""),
    `${pool.done}/${pool.total}${pool.secondsLeft ? `, about ${formatDuration(pool.secondsLeft * SECOND)} left` : ""}`,
    pool.version,
    pool.runner ?? "none",
  ]);
  const parts = [
    table([["POOL", "PHASE", "PROGRESS", "VERSION", "RUNNER"], ...rows]),
    pools.flatMap(notesOf).join("\n"),
  ];
  for (const { nodes, revision } of detailed ? pools : []) {
    const lines = nodes.map((node) => [
      node.name,
      node.zone,
      node.machineType ?? "",
      node.version ?? "",
      node.revision === revision ? "current" : "outdated",
      node.leaving ? `leaving (${node.leaving})` : node.condition,
    ]);
    const header = ["NODE", "ZONE", "TYPE", "VERSION", "REVISION", "CONDITION"];
    if (nodes.length) parts.push(`In each zone, a scale-down takes the first of these:\n${table([header, ...lines])}`);
  }
  return parts.filter(Boolean).join("\n\n");
}

/** For a class that has a pool's name. */
const CLASS_PREFIX = /^(compute)?class\//;

interface Facts {
  pools: Doc[];
  classes: Doc[];
  nodes: Node[];
}

/** What a name stands for, and without one everything. A pool goes before a class. */
function select(name: string | undefined, { pools, classes }: Facts) {
  if (!name) return { pools, classes };
  const named = pools.filter((doc) => doc.name === name);
  return {
    pools: named,
    classes: named.length ? [] : classes.filter((doc) => doc.name === name.replace(CLASS_PREFIX, "")),
  };
}

async function read(cluster: Cluster, name: string | undefined): Promise<Facts> {
  const [pools, classes = [], nodes] = await Promise.all([
    cluster.pools.list(),
    cluster.classes.list().catch(ignoring(403)),
    cluster.nodes(),
  ]);
  const facts = { pools, classes, nodes };
  if (!name || Object.values(select(name, facts)).flat().length) return facts;
  if (!classes.length) return { ...facts, pools: [await findPool(cluster, name)] };
  const names = [...pools.map((it) => it.name), ...classes.map((it) => `class/${it.name}`)];
  throw new UserError(`The cluster has no pool or compute class ${name}. It has: ${names.join(", ")}`);
}

export async function status(name: string | undefined, options: StatusOptions) {
  async function textOf(cluster: Cluster, facts: Facts) {
    const { pools: docs, classes: classDocs } = select(name, facts);
    // Someone who may not read leases can still see the rest.
    const leases = docs.map(({ name }) => cluster.leases.get(companionOf(name)).catch(() => undefined));
    const pools = (await Promise.all(leases)).flatMap((lease, at) =>
      docs[at] ? overviewOf(asPool(docs[at]), facts.nodes, lease, Date.now()) : [],
    );
    const classes = classDocs.flatMap((doc) => asClass(doc) ?? []).map((doc) => classOverview(doc, facts));
    if (options.json) return JSON.stringify(name ? (pools[0] ?? classes[0]) : pools, undefined, options.watch ? 0 : 2);
    const parts = [render(pools, !!name && !options.watch), renderClasses(classes, !!name)];
    return parts.filter(Boolean).join("\n\n") || "The cluster has no pools.";
  }

  if (!options.watch)
    return withCluster(options, async (cluster) => console.log(await textOf(cluster, await read(cluster, name))));

  await withSession("cli", options, async ({ cluster, watch, listen }) => {
    const { bell } = listen();
    const title = select(name, await read(cluster, name)).pools.length ? "Pool" : "Compute class";
    for (let shown; !options.signal.aborted; await bell.until(Infinity)) {
      const facts = {
        pools: [...watch.pools.values()],
        classes: [...watch.classes.values()],
        nodes: watch.view.nodes.all(),
      };
      const { pools, classes } = select(name, facts);
      const docs = [...pools, ...(options.json && !name ? [] : classes)];
      if (name && !docs.length) return console.error(`${title} ${name} has been deleted.`);
      const statuses = JSON.stringify(docs.map((doc) => ({ ...(doc.status as object), record: undefined })));
      if (statuses !== shown) console.log((await textOf(cluster, facts)) + (options.json ? "" : "\n"));
      shown = statuses;
    }
  });
}
