/** When a node leaves the cloud's load balancers, and how long its machine must then stay. */
import { MINUTE } from "../../spec/duration.js";
import { Label } from "../../spec/names.js";
import type { ReconcileContext } from "../context.js";
import type { DisruptionRequest } from "../disruption/budget.js";
import type { Node, Pod, Service } from "../model/cluster.js";
import { countOf, isUsable, type PoolMember } from "../model/pool-member.js";
import { managedMetadataOf } from "../nodes/metadata.js";
import { goesWithNode } from "../workloads/pod-classes.js";
import { isFinished, isServing } from "../workloads/pods.js";

/** What a Google load balancer's health check and connection draining take together, with a margin. */
const LOAD_BALANCER_DELAY = 2 * MINUTE;

/** Each node that leaves early puts its traffic on the others for longer. */
const MOST_ROUNDS_AHEAD = 2;

export const isBackend = (node: Node) =>
  node.ready === "True" && node.labels[Label.excludeFromLoadBalancers] === undefined;

/** The node's pods that get outside traffic through this node alone, now or once they are ready. */
export function localEndpointsOn({ view }: ReconcileContext, node: Node): { pod: Pod; service: Service }[] {
  if (!view.services.by("externalTraffic", "Local").length) return [];
  const unfinished = view.pods.by("node", node.name).filter((pod) => !isFinished(pod));
  return unfinished.flatMap((pod) =>
    view.servicesOf(pod).flatMap((service) => (service.externalTraffic === "Local" ? { pod, service } : [])),
  );
}

/** Without a `Cluster` Service, outside traffic reaches only the nodes that have a pod for it. */
export function loadBalancerDelayOf(context: ReconcileContext, node: Node): number {
  const getsTraffic =
    context.view.services.by("externalTraffic", "Cluster").length > 0 || localEndpointsOn(context, node).length > 0;
  return context.drain.loadBalancerDelay ?? (getsTraffic ? LOAD_BALANCER_DELAY : 0);
}

/** The backends that are not about to leave. `leaving` are this pool's nodes that are. */
export function stayingBackends(context: ReconcileContext, leaving: readonly (Node | undefined)[]): Node[] {
  const going = new Set([...leaving, ...context.members.map((member) => member.termination && member.node)]);
  const stays = (node: Node) =>
    !going.has(node) && !context.observed.peers.some((peer) => peer.retiring.has(node.providerId));
  return context.view.nodes.all().filter((node) => isBackend(node) && stays(node));
}

/**
 * The last backends stay, as some traffic is better than none. So does a node with a pod behind a `Local` Service, until
 * that pod has gone. A pod that goes only with its node, such as a DaemonSet's, needs a peer on a backend that stays.
 */
export function mayLeaveLoadBalancers(context: ReconcileContext, node: Node, staying: readonly Node[]): boolean {
  const hasPeer = (service: Service) =>
    staying.some((other) => localEndpointsOn(context, other).some((it) => it.service === service && isServing(it.pod)));
  return (
    staying.length > 0 &&
    localEndpointsOn(context, node).every(({ pod, service }) => goesWithNode(context, pod) && hasPeer(service))
  );
}

/** From the head of the zone's line: for each replacement under way, as many as it gets through during the delay. */
function nextInLine(
  context: ReconcileContext,
  zone: string,
  { candidates, line = candidates, cause }: DisruptionRequest,
) {
  const isUnderWay = ({ launch, machine, termination }: PoolMember) =>
    Boolean(launch && machine) || termination?.cause === cause;
  const usable = line.filter(isUsable);
  const delay = usable[0]?.node ? loadBalancerDelayOf(context, usable[0].node) : 0;
  const rounds = Math.min(MOST_ROUNDS_AHEAD, Math.ceil(delay / Math.max(1, context.launchTime)));
  return usable.slice(0, Math.max(1, rounds) * countOf(context.inZone(zone), isUnderWay));
}

/**
 * The nodes that leave the load balancers ahead of their drain, so that the delay passes while their replacements boot.
 * One that has left stays out while the work goes on. Half of the pool's ready nodes are left to carry the traffic. Other
 * pools' nodes are not counted on, as those pools may be deciding the same at this moment.
 */
export function nextToLeave(context: ReconcileContext, requests: ReadonlyMap<string, DisruptionRequest>): PoolMember[] {
  if (context.record.halt) return [];
  const getsTraffic = ({ node, termination }: PoolMember) =>
    node !== undefined && !termination && loadBalancerDelayOf(context, node) > 0;
  const hasLeft = ({ node }: PoolMember) => node !== undefined && managedMetadataOf(node).excludedAt !== undefined;
  const left = [...requests.values()].flatMap(({ outdated }) => outdated.filter(hasLeft)).filter(getsTraffic);
  const next = [...requests]
    .flatMap(([zone, request]) => nextInLine(context, zone, request))
    .filter((member) => getsTraffic(member) && !hasLeft(member));
  if (!next.length) return left;

  const staying = context.members.flatMap((member) =>
    member.node && isBackend(member.node) && !member.termination && !next.includes(member) ? member.node : [],
  );
  const ready = countOf(context.members, ({ node }) => node?.ready === "True");
  const spare = Math.max(0, staying.length + next.length - Math.ceil(ready / 2));
  const needed = next.slice(spare).flatMap(({ node }) => node ?? []);
  const mayLeave = ({ node }: PoolMember) => node && mayLeaveLoadBalancers(context, node, [...staying, ...needed]);
  return [...left, ...next.slice(0, spare).filter(mayLeave)];
}
