/** A pool's state for people and scripts, from what the cluster holds. It needs no access to the cloud. */
import { scaleDownOrder } from "../../engine/disruption/scale-down-order.js";
import type { Node } from "../../engine/model/cluster.js";
import { holdOn } from "../../engine/model/node-commands.js";
import { Label } from "../../spec/names.js";
import { describeStop, timeOf } from "./messages.js";
import { timeLeft } from "./progress.js";
import type { Doc, Lease } from "../ports.js";
import { isCurrent, needsPerson, type PoolDoc } from "../pool/resource.js";

function membersOf({ name: pool, status }: PoolDoc, all: Node[]) {
  const nodes = all.filter((node) => node.labels[Label.pool] === pool);
  const joined = new Set(nodes.map((node) => node.providerId));
  const launches = status?.record.launches.filter((launch) => !joined.has(launch.made?.providerId)) ?? [];
  return [
    ...nodes.map((node) => ({
      name: node.name,
      zone: node.labels[Label.zone] ?? "",
      revision: node.labels[Label.revision] ?? "",
      node,
    })),
    ...launches.map((launch) => ({ ...launch, name: launch.made?.nodeName ?? launch.name, launch, node: undefined })),
  ];
}

export const isHeld = (lease: Doc<Lease> | undefined, now: number) =>
  Boolean(lease?.spec.holder && lease.spec.renewedAt + lease.spec.duration > now);

export function overviewOf(doc: PoolDoc, nodes: Node[], lease: Doc<Lease> | undefined, now: number) {
  const { name, spec, status } = doc;
  const runner = isHeld(lease, now) ? lease?.spec.holder : undefined;
  const leaving = new Map(status?.record.retirements.map((it) => [it.providerId, it.cause]));
  const left = status && runner ? timeLeft(status, now) : undefined;
  return {
    name,
    phase: status?.phase ?? "Creating",
    paused: status?.paused ?? false,
    state: status && isCurrent(doc) ? status.state : "working",
    needsPerson: status !== undefined && isCurrent(doc) && needsPerson(status),
    strategy: status?.record.rollout?.strategy,
    version: status?.version ?? spec.version,
    revision: status?.record.target ?? spec.revision,
    done: status?.done ?? 0,
    total: status?.total ?? 0,
    secondsLeft: left && Math.round(left / 1000),
    until: status?.until && timeOf(status.until),
    runner,
    stop: status && describeStop(name, status.record),
    waits: status?.waits ?? [],
    /** In the order in which a scale-down would take them. */
    nodes: scaleDownOrder(membersOf(doc, nodes)).map(({ member: { name, zone, revision, node }, why }) => ({
      name,
      zone,
      revision,
      version: node?.version,
      machineType: node?.labels[Label.machineType],
      condition: why,
      hold: holdOn(node),
      leaving: leaving.get(node?.providerId ?? ""),
    })),
  };
}

export type Overview = ReturnType<typeof overviewOf>;
