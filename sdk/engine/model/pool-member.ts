import { Annotation, Label } from "../../spec/names.js";
import type { ClusterView } from "./cluster-view.js";
import type { Launch, PoolRecord, Termination } from "./pool-record.js";
import type { Machine, Node } from "./cluster.js";

/** One place in the pool: a machine, its node, and what the record intends for them. Any of these may be missing. */
export interface PoolMember {
  name: string;
  zone: string;
  revision: string;
  machine?: Machine;
  node?: Node;
  launch?: Launch;
  termination?: Termination;
  /** This very machine has proved itself as this node. */
  initialized: boolean;
  /** Its node is healthy, and only has to stay so for `health.stableFor`. It may already run pods. */
  stabilizing?: boolean;
  /** It has just proved itself, and its node does not say so yet. */
  passed?: boolean;
}

export type ProvisionedMember = PoolMember & { machine: Machine };

/** The node has proved itself, and with a `machine`, as that very machine's. */
export function isInitialized(node: Node | undefined, machine?: Machine): boolean {
  const id = node?.annotations[Annotation.admitted];
  return id !== undefined && id === (machine?.id ?? id);
}

export const isProvisioned = (member: PoolMember): member is ProvisionedMember => member.machine !== undefined;

/** Initialized, and not on its way out. */
export const isActive = (member: PoolMember) => member.initialized && !member.termination;

export const isUsable = (member: PoolMember) =>
  isActive(member) && member.node?.ready === "True" && !member.node.unschedulable;

/** Pods and local volumes still name a Node that has been deleted. This stands in for it while its machine exists. */
export function nodeOrAbsent({ node, machine }: PoolMember): Node | undefined {
  if (node || !machine) return node;
  const name = machine.providerId.split("/").at(-1) ?? machine.name;
  const identity = { uid: machine.id, name, resourceVersion: "", createdAt: machine.createdAt, version: "" };
  const state = { unschedulable: true, ready: "Unknown", taints: [], allocatable: {} } as const;
  return { ...identity, ...state, labels: { [Label.hostname]: name }, annotations: {} };
}

/** The name that kubectl knows. On GKE it is not the one that we have asked for. */
export const shownNameOf = ({ name, node, machine, termination }: PoolMember) =>
  node?.name ?? (machine ?? termination)?.nodeName ?? name;

export const wantsRecycling = (node: Node | undefined) => node?.annotations[Annotation.recycle] === "true";

export function countOf<T>(items: readonly T[], test: (item: T) => unknown): number {
  let count = 0;
  for (const item of items) if (test(item)) count++;
  return count;
}

/** Sorted by name, so that decisions do not depend on the order of a list. */
export function membersOf(machines: readonly Machine[], view: ClusterView, record: PoolRecord): PoolMember[] {
  const members = new Map<string, PoolMember>();
  const nodeOf = (providerId?: string) => (providerId ? view.nodes.by("providerId", providerId)[0] : undefined);
  for (const machine of machines) {
    const { name, zone, revision } = machine;
    const node = nodeOf(machine.providerId);
    const initialized = isInitialized(node, machine);
    members.set(name, { name, zone, revision, machine, node, initialized, launch: undefined, termination: undefined });
  }
  const memberFor = ({ name, zone }: Launch | Termination, revision: string, providerId?: string) => {
    const member = members.get(name) ?? { name, zone, revision, node: nodeOf(providerId), initialized: false };
    members.set(name, member);
    return member;
  };
  for (const launch of record.launches) memberFor(launch, launch.revision, launch.made?.providerId).launch = launch;
  for (const termination of record.retirements) {
    const member = memberFor(termination, "", termination.providerId);
    // Another machine that has taken the name inherits nothing.
    if (!member.machine || member.machine.id === termination.id) member.termination = termination;
  }
  return [...members.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
