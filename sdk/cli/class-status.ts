/** What `nodepools status` says of compute classes. */
import type { Node } from "../engine/model/cluster.js";
import type { Doc } from "../runtime/ports.js";
import { type ClassDoc, classOwner, groupOf } from "../runtime/class/resource.js";
import { asPools } from "../runtime/pool/resource.js";
import { describeCost, money } from "../runtime/status/class-cost.js";
import { Label } from "../spec/names.js";
import { table } from "./table.js";

export function classOverview({ name, spec, status }: ClassDoc, all: { classes: Doc[]; pools: Doc[]; nodes: Node[] }) {
  const classes = new Map(all.classes.map((doc) => [doc.name, doc]));
  const pools = asPools(all.pools)
    .filter((pool) => groupOf({ classes }, pool)?.name === name)
    .map((pool) => {
      const nodes = all.nodes.filter(({ labels }) => labels[Label.pool] === pool.name);
      return {
        name: pool.name,
        phase: pool.status?.phase ?? "Creating",
        nodes: nodes.length,
        machineTypes: [...new Set(nodes.map(machineOf))].sort(),
        created: pool.spec.owner === classOwner(name),
      };
    });
  return {
    name,
    description: spec.settings.description,
    phase: spec.deleting ? "Deleting" : (status?.phase ?? "Creating"),
    nodes: pools.reduce((sum, pool) => sum + pool.nodes, 0),
    waiting: status?.waiting ?? 0,
    pools,
    notes: status?.notes ?? [],
    cost: status?.cost && { ...status.cost, basis: "list prices" },
    staying: status?.staying ?? [],
    decisions: status?.decisions ?? [],
  };
}

export type ClassOverview = ReturnType<typeof classOverview>;

const machineOf = ({ labels }: Node) => `${labels[Label.spot] ? "Spot " : ""}${labels[Label.machineType] ?? "unknown"}`;

const listed = (nodes: string[], count: number) =>
  nodes.slice(0, 3).join(", ") + (count > 3 ? ` and ${count - 3} more` : "");

function detailsOf({ description, pools, cost, staying, decisions }: ClassOverview): string[] {
  const rows = pools.map((pool) => [
    pool.name,
    pool.phase,
    String(pool.nodes),
    pool.machineTypes.join(", "),
    pool.created ? "the class" : "you",
  ]);
  return [
    description ?? "",
    pools.length ? table([["POOL", "PHASE", "NODES", "MACHINES", "CREATED BY"], ...rows]) : "It has no pools.",
    cost?.hourly ? describeCost(cost) : "",
    staying.length
      ? [
          "Why its nodes stay:",
          ...staying.map(({ reason, count, nodes }) => `${listed(nodes, count)}: ${reason}.`),
        ].join("\n")
      : "",
    decisions.length ? ["Latest decisions:", ...decisions].join("\n") : "",
  ];
}

/** Empty where there are no classes. */
export function renderClasses(classes: ClassOverview[], detailed: boolean): string {
  if (!classes.length) return "";
  const rows = classes.map((it) => [
    it.name,
    it.phase,
    ...[it.pools.length, it.nodes, it.waiting].map(String),
    it.cost?.hourly ? money(it.cost.hourly) : "",
  ]);
  return [
    table([["CLASS", "PHASE", "POOLS", "NODES", "WAITING PODS", "LIST PRICE"], ...rows]),
    classes.flatMap(({ name, notes }) => notes.map((note) => `${name}: ${note}.`)).join("\n"),
    ...(detailed ? classes.flatMap(detailsOf) : []),
  ]
    .filter(Boolean)
    .join("\n\n");
}
