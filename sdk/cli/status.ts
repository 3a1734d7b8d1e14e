/** `nodepools status`. */
import { writeFileSync } from "node:fs";
import type { Node } from "../engine/model/cluster.js";
import { ignoring } from "../kubernetes/client.js";
import type { Source } from "../kubernetes/index.js";
import { withCluster, withSession } from "../runner.js";
import { printable } from "../manifests/problems.js";
import { describe, timeOf } from "../runtime/status/messages.js";
import { findPool } from "../runtime/pool/store.js";
import { type Overview, overviewOf } from "../runtime/status/overview.js";
import type { Cluster, Doc } from "../runtime/ports.js";
import { asClass } from "../runtime/class/resource.js";
import { asPool, leaseAndSecretName, type PoolDoc } from "../runtime/pool/resource.js";
import { machineCounts } from "../runtime/status/timeline.js";
import { formatDuration, SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { Label } from "../spec/names.js";
import { classOverview, renderClasses } from "./class-status.js";
import { drawPage, drawText, type Picture } from "./picture.js";
import { table } from "./table.js";

export interface StatusOptions extends Source {
  json?: boolean;
  watch?: boolean;
  html?: string;
  signal: AbortSignal;
}

/** The exit status. That of an error is 1. */
const NEEDS_PERSON = 2;

function notesOf({ name, stop, waits, runner, state, nodes }: Overview): string[] {
  const holds = nodes
    .flatMap(({ hold }) => (hold ? describe(hold) : []))
    .filter((it) => !waits.some((wait) => wait.includes(it)));
  const idle = !runner && state !== "settled" && state !== "halted";
  const notes = [
    stop ?? [],
    waits,
    holds,
    idle ? "No runner is present. `pulumi up` or `nodepools run --once` continues" : [],
  ].flat();
  return notes.map((note) => printable(`${name}: ${note}.`));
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
  for (const { nodes, revision, strategy } of detailed ? pools : []) {
    const lines = nodes.map((node) => [
      node.name,
      node.zone,
      node.machineType ?? "",
      node.version ?? "",
      node.revision === revision ? "current" : "outdated",
      node.leaving ? `leaving (${node.leaving})` : node.condition,
    ]);
    const header = ["NODE", "ZONE", "TYPE", "VERSION", "REVISION", "CONDITION"];
    const order = strategy ? "" : "In each zone, a scale-down takes the first of these:\n";
    if (nodes.length) parts.push(order + table([header, ...lines]));
  }
  return parts.filter(Boolean).join("\n\n");
}

/** The pool's latest work, up to now if it is still going on. */
function pictureOf({ status }: PoolDoc, pool: Overview, nodes: Node[], now: number): Picture {
  const { timeline: rows = [], record } = status ?? {};
  const times = rows.flatMap(({ spans }) => spans.flatMap(({ from, to = now }) => [from, to]));
  const [from, to] = times.length ? [Math.min(...times), Math.max(...times)] : [now, now];
  const machines = new Set([
    ...nodes.flatMap((node) => (node.labels[Label.pool] === pool.name ? node.providerId : [])),
    ...(record?.launches.flatMap((it) => it.made?.providerId ?? []) ?? []),
  ]);
  for (const { providerId, gone } of record?.retirements ?? []) machines[gone ? "delete" : "add"](providerId);
  return {
    title: `Pool ${pool.name}, from ${timeOf(from)}`,
    notes: [`${pool.phase}, at ${pool.done} of ${pool.total} nodes`, ...notesOf(pool)],
    rows,
    machines: machineCounts(rows, from, machines.size),
    from,
    to,
  };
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
  async function textOf(cluster: Cluster, facts: Facts, now: number) {
    const { pools: docs, classes: classDocs } = select(name, facts);
    // Someone who may not read leases can still see the rest.
    const leases = docs.map(({ name }) => cluster.leases.get(leaseAndSecretName(name)).catch(() => undefined));
    const pools = (await Promise.all(leases)).flatMap((lease, at) =>
      docs[at] ? overviewOf(asPool(docs[at]), facts.nodes, lease, now) : [],
    );
    if (!options.watch && pools.some(({ needsPerson }) => needsPerson)) process.exitCode = NEEDS_PERSON;
    const classes = classDocs.flatMap((doc) => asClass(doc) ?? []).map((doc) => classOverview(doc, facts));
    const picture = name && docs[0] && pools[0] && pictureOf(asPool(docs[0]), pools[0], facts.nodes, now);
    if (options.html) {
      if (!picture) throw new UserError("--html draws one pool: name it, as in `nodepools status POOL --html FILE`");
      writeFileSync(options.html, drawPage(picture));
    }
    if (options.json) return JSON.stringify(name ? (pools[0] ?? classes[0]) : pools, undefined, options.watch ? 0 : 2);
    const parts = [render(pools, !!name && !options.watch), renderClasses(classes, !!name)];
    if (picture && picture.rows.length && !options.watch) parts.push(`${picture.title}:\n${drawText(picture)}`);
    return parts.filter(Boolean).join("\n\n") || "The cluster has no pools.";
  }

  if (!options.watch) {
    return withCluster(options, async (cluster) => {
      const facts = await read(cluster, name);
      console.log(await textOf(cluster, facts, cluster.now()));
    });
  }

  await withSession("cli", options, async ({ cluster, clock, watch, listen }) => {
    const { wakeup } = listen();
    const title = select(name, await read(cluster, name)).pools.length ? "Pool" : "Compute class";
    for (let shown; !options.signal.aborted; await wakeup.until(Infinity)) {
      const facts = {
        pools: [...watch.pools.values()],
        classes: [...watch.classes.values()],
        nodes: watch.view.nodes.all(),
      };
      const { pools, classes } = select(name, facts);
      const docs = [...pools, ...(options.json && !name ? [] : classes)];
      if (name && !docs.length) return console.error(`${title} ${name} has been deleted.`);
      const statuses = JSON.stringify(docs.map((doc) => ({ ...(doc.status as object), record: undefined })));
      if (statuses !== shown) console.log((await textOf(cluster, facts, clock.now())) + (options.json ? "" : "\n"));
      shown = statuses;
    }
  });
}
