/**
 * A passthrough load balancer, as a cloud's is: it only chooses the node that a connection goes to. Its backends follow
 * the exclusion label with a lag, as the service controller's do, and it asks each one's health check port.
 */
import { get } from "node:http";
import type { V1Node, V1Service } from "@kubernetes/client-node";
import type { KubeClient } from "../../../sdk/kubernetes/client.js";
import { inform } from "../../../sdk/kubernetes/informer.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { defer } from "../../support/cleanup.js";

const LAG = 3 * SECOND;
const CHECK_EVERY = SECOND;
/** Checks in a row that change a backend's health. */
const THRESHOLD = 2;
/** kube-proxy's own health check, which a Service with the policy `Cluster` uses. */
const KUBE_PROXY = 10256;

/** Resolves to undefined if a new connection gets a 200, and otherwise to why not. */
export const failureOf = (host: string, port: number, path: string, timeout: number) =>
  new Promise<string | undefined>((resolve) => {
    const fail = (error: NodeJS.ErrnoException) => resolve(error.code);
    get({ host, port, path, agent: false, signal: AbortSignal.timeout(timeout) }, (reply) => {
      reply
        .on("error", fail)
        .on("end", () => resolve(reply.statusCode === 200 ? undefined : `HTTP ${reply.statusCode}`));
      reply.resume();
    }).on("error", fail);
  });

function backendOf({ metadata, status }: V1Node) {
  const isExcluded = "node.kubernetes.io/exclude-from-external-load-balancers" in (metadata?.labels ?? {});
  return isExcluded ? undefined : status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
}

export async function startBalancer(client: KubeClient, { spec }: V1Service) {
  let backends = new Map<string, { healthy: boolean; disagreeing: number }>();
  const wanted = new Map<string | undefined, string | undefined>();
  const nodes = await inform(client, {
    path: "/api/v1/nodes",
    convert: (node: V1Node) => node,
    onChange(node, before) {
      wanted.set((node ?? before)?.metadata?.name, node && backendOf(node));
      const addresses = [...wanted.values()].filter((it) => it !== undefined);
      setTimeout(() => follow(addresses), LAG);
    },
  });
  function follow(addresses: string[]) {
    backends = new Map(addresses.map((it) => [it, backends.get(it) ?? { healthy: false, disagreeing: 0 }]));
  }

  async function check(address: string, backend: { healthy: boolean; disagreeing: number }) {
    const passed = !(await failureOf(address, spec?.healthCheckNodePort ?? KUBE_PROXY, "/healthz", CHECK_EVERY));
    backend.disagreeing = passed === backend.healthy ? 0 : backend.disagreeing + 1;
    if (backend.disagreeing >= THRESHOLD) Object.assign(backend, { healthy: passed, disagreeing: 0 });
  }
  const checking = setInterval(() => backends.forEach((backend, address) => void check(address, backend)), CHECK_EVERY);
  defer(() => {
    clearInterval(checking);
    nodes.close();
  });

  let turn = 0;
  const healthy = () => [...backends].flatMap(([address, backend]) => (backend.healthy ? address : []));
  return {
    healthy,
    port: spec?.ports?.[0]?.nodePort ?? 0,
    /** With no healthy backend, Google's tries them all. */
    next() {
      const choices = healthy().length ? healthy() : [...backends.keys()];
      return choices[turn++ % choices.length];
    },
  };
}

export type Balancer = Awaited<ReturnType<typeof startBalancer>>;
