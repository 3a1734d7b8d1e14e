/** `nodepools status`. */
import type { Node } from "../engine/world.js";
import type { Source } from "../kubernetes/index.js";
import { withCluster, withSession } from "../runner.js";
import { findPool } from "../runtime/operations.js";
import { type Overview, overviewOf } from "../runtime/overview.js";
import type { Cluster, Doc } from "../runtime/ports.js";
import { asPool, companionOf } from "../runtime/stored-pool.js";
import { formatDuration, SECOND } from "../spec/duration.js";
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
  if (!pools.length) return "The cluster has no pools.";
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

export async function status(name: string | undefined, options: StatusOptions) {
  async function textOf(cluster: Cluster, docs: Doc[], nodes: Node[]) {
    // Someone who may not read leases can still see the rest.
    const leases = docs.map(({ name }) => cluster.leases.get(companionOf(name)).catch(() => undefined));
    const pools = (await Promise.all(leases)).flatMap((lease, at) =>
      docs[at] ? overviewOf(asPool(docs[at]), nodes, lease, Date.now()) : [],
    );
    return options.json
      ? JSON.stringify(name ? pools[0] : pools, undefined, options.watch ? 0 : 2)
      : render(pools, !!name && !options.watch);
  }

  if (!options.watch) {
    return withCluster(options, async (cluster) => {
      const [docs, nodes] = await Promise.all([
        name ? findPool(cluster, name).then((doc) => [doc]) : cluster.pools.list(),
        cluster.nodes(),
      ]);
      console.log(await textOf(cluster, docs, nodes));
    });
  }
  await withSession("cli", options, async ({ cluster, watch, listen }) => {
    const { bell } = listen();
    if (name) await findPool(cluster, name);
    for (let shown; !options.signal.aborted; await bell.until(Infinity)) {
      const docs = [...watch.pools.values()].filter((doc) => doc.name === (name ?? doc.name));
      if (name && !docs.length) return console.error(`Pool ${name} has been deleted.`);
      const facts = JSON.stringify(docs.map(asPool).map((doc) => ({ ...doc?.status, record: undefined })));
      if (facts !== shown)
        console.log((await textOf(cluster, docs, watch.view.nodes.all())) + (options.json ? "" : "\n"));
      shown = facts;
    }
  });
}
