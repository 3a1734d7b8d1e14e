import { Annotation, Label } from "../../spec/names.js";
import type { ClusterView } from "./cluster-view.js";
import type { Launch, PoolRecord, Retirement } from "./pool-record.js";
import type { Machine, Node } from "./cluster.js";

/** One place in the pool: a machine, its node, and what the record intends for them. Any of these may be missing. */
export interface Member {
  name: string;
  zone: string;
  revision: string;
  machine?: Machine;
  node?: Node;
  launch?: Launch;
  retirement?: Retirement;
  /** This very machine has proved itself as this node. */
  admitted: boolean;
  /** Its node is healthy, and only has to stay so for `health.stableFor`. It may already run pods. */
  stabilizing?: boolean;
  /** It has just proved itself, and its node does not say so yet. */
  passed?: boolean;
}

export type Made = Member & { machine: Machine };

/** The node has proved itself, and with a `machine`, as that very machine's. */
export function isAdmitted(node: Node | undefined, machine?: Machine): boolean {
  const id = node?.annotations[Annotation.admitted];
  return id !== undefined && id === (machine?.id ?? id);
}

export const isMade = (member: Member): member is Made => member.machine !== undefined;

/** Admitted, and not on its way out. */
export const isStanding = (member: Member) => member.admitted && !member.retirement;

export const isUsable = (member: Member) =>
  isStanding(member) && member.node?.ready === "True" && !member.node.unschedulable;

/** Pods and local volumes still name a Node that has been deleted. This stands in for it while its machine exists. */
export function nodeOrAbsent({ node, machine }: Member): Node | undefined {
  if (node || !machine) return node;
  const name = machine.providerId.split("/").at(-1) ?? machine.name;
  const identity = { uid: machine.id, name, resourceVersion: "", createdAt: machine.createdAt, version: "" };
  const state = { unschedulable: true, ready: "Unknown", taints: [], allocatable: {} } as const;
  return { ...identity, ...state, labels: { [Label.hostname]: name }, annotations: {} };
}

export const countOf = <T>(items: readonly T[], test: (item: T) => unknown) => items.filter(test).length;

/** Sorted by name, so that decisions do not depend on the order of a list. */
export function membersOf(machines: readonly Machine[], view: ClusterView, record: PoolRecord): Member[] {
  const members = new Map<string, Member>();
  const nodeOf = (providerId?: string) => (providerId ? view.nodes.by("providerId", providerId)[0] : undefined);
  for (const machine of machines) {
    const { name, zone, revision } = machine;
    const node = nodeOf(machine.providerId);
    const admitted = isAdmitted(node, machine);
    members.set(name, { name, zone, revision, machine, node, admitted });
  }
  const memberFor = ({ name, zone }: Launch | Retirement, revision: string, providerId?: string) => {
    const member = members.get(name) ?? { name, zone, revision, node: nodeOf(providerId), admitted: false };
    members.set(name, member);
    return member;
  };
  for (const launch of record.launches) memberFor(launch, launch.revision, launch.made?.providerId).launch = launch;
  for (const retirement of record.retirements) {
    const member = memberFor(retirement, "", retirement.providerId);
    // Another machine that has taken the name inherits nothing.
    if (!member.machine || member.machine.id === retirement.id) member.retirement = retirement;
  }
  return [...members.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
