/** Makes running nodes a new pool's own. It comes before the pool is written, so no runner buys a machine meanwhile. */
import pLimit from "p-limit";
import type { Node } from "../../engine/model/cluster.js";
import { managedMetadataOf } from "../../engine/nodes/metadata.js";
import { matches, selectorOf } from "../../engine/scheduling/selector.js";
import { UserError } from "../../spec/errors.js";
import { Annotation, isControlPlane, Label } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import type { Pool } from "../../spec/pool.js";
import { digest, revisionOf } from "../../spec/revision.js";
import { isBuildOf } from "../../spec/skew.js";
import { templateOf } from "../../spec/stored.js";
import { type Adoptable, type Cluster, MachineError, type Machines, type Owner } from "../ports.js";
import { plural } from "../status/messages.js";
import { some } from "../status/pod-messages.js";
import { asPool } from "./resource.js";

export const PATCHES_AT_ONCE = 16;

export interface Adoptee {
  node: Node;
  providerId: string;
  /** The fields in which it is not as declared. With any, it is outdated and will be replaced. */
  differences: string[];
  revision: string;
  /** What a rollback to its revision buys. */
  template: Template;
}

const refusal = (why: string) => new UserError(`adopt ${why}`);
const namesOf = (nodes: Node[]) => some(nodes.map(({ name }) => name));

function assertOwnable(pool: Pool, nodes: Node[]) {
  const refuseAny = (found: Node[], why: string) => {
    if (found.length) throw refusal(`selects ${namesOf(found)}, ${why}`);
  };
  refuseAny(
    nodes.filter(({ labels }) => isControlPlane(labels)),
    "of the control plane: narrow nodeSelector",
  );
  refuseAny(
    nodes.filter(({ labels }) => (labels[Label.pool] ?? pool.name) !== pool.name),
    'of another pool: narrow nodeSelector, or first delete that pool with deletionPolicy "ABANDON"',
  );
  refuseAny(
    nodes.filter(({ providerId }) => !providerId),
    "with no spec.providerID, which alone ties a node to its machine: set it",
  );
  refuseAny(
    nodes.filter(
      ({ annotations }) => "cluster.x-k8s.io/machine" in annotations || "karpenter.sh/nodepool-hash" in annotations,
    ),
    "which Cluster API or Karpenter manages and would go on replacing: release them there first",
  );
}

/** The pool would remove at once whatever is over its size. */
function assertFitsSize({ nodeLocations, nodeCount, autoscaling }: Pool, nodes: Node[]) {
  const [field, most] =
    nodeCount === undefined ? ["autoscaling.maxNodeCount", autoscaling?.maxNodeCount] : ["nodeCount", nodeCount];
  for (const [zone, { length }] of Map.groupBy(nodes, ({ labels }) => labels[Label.zone] ?? "")) {
    if (!zone) throw refusal(`selects nodes with no label ${Label.zone}: give each its machine's zone`);
    if (!nodeLocations.includes(zone))
      throw refusal(`selects ${plural(length, "node")} in ${zone}: add it to nodeLocations`);
    if (length > (most ?? Infinity))
      throw refusal(`selects ${length} nodes in ${zone}: raise ${field} to ${length}, and shrink afterwards`);
  }
  if (nodes.length > (autoscaling?.totalMaxNodeCount ?? Infinity))
    throw refusal(`selects ${nodes.length} nodes: raise autoscaling.totalMaxNodeCount, and shrink afterwards`);
}

function adopteeOf(declared: Template, node: Node, found: Adoptable): Adoptee {
  const { providerId, nodeConfig, version = node.version.replace(/\+.*/, "") } = found;
  const differences = [...(isBuildOf(version, declared.version) ? [] : ["version"]), ...found.differences];
  if (!differences.length) return { node, providerId, differences, revision: revisionOf(declared), template: declared };
  const template = { ...declared, version, nodeConfig: { ...declared.nodeConfig, ...nodeConfig } };
  return {
    node,
    providerId,
    differences,
    template,
    revision: `adopted-${digest([revisionOf(template), differences], 12)}`,
  };
}

/** The nodes that an update would adopt. It changes nothing, and throws if they cannot be. */
export async function planAdoption(cluster: Cluster, pool: Pool, machines: Machines): Promise<Adoptee[]> {
  if (!pool.adopt) return [];
  const selector = selectorOf(pool.adopt.nodeSelector);
  const [doc, all] = await Promise.all([cluster.pools.get(pool.name), cluster.nodes()]);
  const nodes = all.filter(({ labels }) => matches(selector, labels));
  if (asPool(doc)?.status) {
    const strangers = nodes.filter(({ labels }) => labels[Label.pool] !== pool.name);
    if (strangers.length)
      throw refusal(
        `works only when a pool is created, and selects ${namesOf(strangers)}: declare another pool for them, or remove it`,
      );
    return [];
  }
  if (!nodes.length && (await machines.list()).length) return [];
  if (!nodes.length)
    throw refusal("selects no node: correct its nodeSelector, or remove it to start with new machines");
  if (!machines.inspect || !machines.adopt) throw refusal("needs a driver that has `inspect` and `adopt`");
  assertOwnable(pool, nodes);
  assertFitsSize(pool, nodes);
  const declared = templateOf(pool);
  const found = await machines
    .inspect(
      nodes.flatMap(({ providerId }) => providerId ?? []),
      declared,
    )
    .catch((error: unknown) => {
      throw error instanceof MachineError && error.failure.kind === "invalid"
        ? refusal(`is refused: ${error.message}`)
        : error;
    });
  const byId = new Map(found.map((it) => [it.providerId, it]));
  return nodes.map((node) => {
    const adoptable = byId.get(node.providerId ?? "");
    if (!adoptable) throw refusal(`selects ${node.name}, whose machine the driver does not know`);
    return adopteeOf(declared, node, adoptable);
  });
}

/** Each step may be repeated. The nodes count at once, since one that had to prove itself might be replaced for failing to. */
export async function adopt(cluster: Cluster, { pool, id: owner }: Owner, machines: Machines, adoptees: Adoptee[]) {
  if (!adoptees.length) return;
  await machines.adopt?.(adoptees.map(({ providerId, revision }) => ({ providerId, revision })));
  const listed = new Map((await machines.list()).map((machine) => [machine.providerId, machine]));
  await pLimit(PATCHES_AT_ONCE).map(adoptees, async ({ node, providerId, revision }) => {
    const machine = listed.get(providerId);
    if (!machine)
      throw new UserError(`The cloud does not list ${node.name} as pool ${pool}'s yet. Run \`pulumi up\` again`);
    const marks = JSON.stringify({ ...managedMetadataOf(node), owner, machine: machine.name, zone: machine.zone });
    const annotations = { [Annotation.admitted]: machine.id, [Annotation.marks]: marks };
    await cluster.patchNode(node, { labels: { [Label.pool]: pool, [Label.revision]: revision }, annotations });
  });
}

export function describeAdoption(adoptees: Adoptee[]): string[] {
  return [...Map.groupBy(adoptees, ({ differences }) => differences.join(", "))].map(([differences, alike]) => {
    const names = alike.map(({ node }) => node.name).sort();
    const listed =
      names.length > 50 ? `${names.slice(0, 50).join(", ")} and ${names.length - 50} more` : names.join(", ");
    const fate = differences
      ? `differ in ${differences}, so this update then replaces them`
      : "match the declared revision, so none is replaced";
    return `Adopts ${plural(names.length, "node")}: ${listed}. They ${fate}`;
  });
}
