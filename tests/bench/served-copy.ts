/** A simulated cluster as an API server would list it, for sizes that the sandbox cannot carry. */
import { json } from "node:stream/consumers";
import type { Pdb, Node, Pod } from "../../sdk/engine/model/cluster.js";
import { SECRETS } from "../../sdk/kubernetes/docs.js";
import type { Simulator } from "../../sdk/simulator/index.js";
import type { Resources } from "../../sdk/spec/shape.js";
import { fakeServer } from "../kubernetes/fake-server.js";
import { podTemplate } from "../support/workloads.js";

const resourceVersion = "1";
const TIME = "2026-01-05T00:00:00Z";
const readyAfter = (time = 0) => [
  { type: "Ready", status: "True", lastTransitionTime: new Date(Date.parse(TIME) + time) },
];
/** Stands for the managed fields, environment and image lists that make a real object several kilobytes long. */
const managedFields = Array.from({ length: 50 }, (_, at) => ({
  manager: `manager-${at}`,
  operation: "Update",
  time: TIME,
}));

const metadataOf = (
  { name, namespace, uid = name }: { name: string; namespace?: string; uid?: string },
  more = {},
) => ({
  metadata: { name, namespace, uid, resourceVersion, creationTimestamp: TIME, managedFields, ...more },
});

const quantitiesOf = ({ cpu, ...others }: Resources) => ({
  ...Object.fromEntries(Object.entries(others).map(([name, amount]) => [name, String(amount)])),
  cpu: `${cpu}m`,
});

const rawNode = ({ labels, annotations, ...node }: Node) => ({
  ...metadataOf(node, { labels, annotations }),
  spec: { providerID: node.providerId },
  status: {
    conditions: readyAfter(),
    nodeInfo: { kubeletVersion: `v${node.version}` },
    allocatable: quantitiesOf(node.allocatable),
  },
});

const rawPod = ({ labels, owner, placement, ...pod }: Pod) => ({
  ...metadataOf(pod, { labels, ownerReferences: [{ ...owner, controller: true }] }),
  spec: podTemplate(pod.name, { requests: quantitiesOf(placement.requests), spec: { nodeName: pod.node } }).spec,
  status: { phase: "Running", startTime: TIME, conditions: readyAfter(pod.startedIn) },
});

const rawBudget = (budget: Pdb) => ({
  ...metadataOf(budget),
  spec: { selector: { matchLabels: { app: budget.name } } },
  status: {
    disruptionsAllowed: 1,
    currentHealthy: budget.healthy,
    desiredHealthy: budget.desired,
    expectedPods: budget.expected,
  },
});

/** Gives a kubeconfig. Watches stay silent, and the only thing that can be written is one lease. */
export async function serveCopy(sim: Simulator, options: { pools: boolean; clusterId?: string }) {
  const { view, pools } = sim;
  const docs = options.pools ? [...pools.values()] : [];
  const secrets = await sim.run(sim.connect().cluster.secrets.list());
  const lists: Record<string, ReturnType<typeof metadataOf>[]> = {
    namespaces: [metadataOf({ name: "kube-system", uid: options.clusterId })],
    secrets: secrets.map((it) => ({ ...metadataOf(it), data: SECRETS.encode(it.spec) })),
    nodes: view.nodes.all().map(rawNode),
    pods: view.pods.all().map(rawPod),
    poddisruptionbudgets: view.pdbs.all().map(rawBudget),
    deployments: view.deployments.all().map((it) => ({ ...metadataOf(it), spec: { replicas: it.replicas } })),
    nodepools: docs.map(({ spec, status, generation, ...doc }) => ({
      ...metadataOf(doc, { generation }),
      spec,
      status,
    })),
  };
  let lease: object | undefined;
  const { kubeconfig } = await fakeServer(async (response, query, request) => {
    const send = (body: object, code = 200) =>
      void response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
    const [path = ""] = request.url?.split("?") ?? [];
    if (query.has("watch")) return response.flushHeaders();
    if (path === "/version") return send({ gitVersion: `v1.34.3` });
    if (path.includes("/leases")) {
      if (request.method === "POST") {
        const posted = (await json(request)) as { metadata: { name: string } };
        lease = { ...posted, ...metadataOf(posted.metadata) };
      }
      return lease ? send(lease) : send({ kind: "Status", code: 404 }, 404);
    }
    const [parent = "", last = ""] = path.split("/").slice(-2);
    const named = lists[parent]?.find(({ metadata }) => metadata.name === last);
    if (named) return send(named);
    const all = lists[last] ?? [];
    const from = Number(query.get("continue"));
    const to = from + Number(query.get("limit") ?? Infinity);
    send({
      metadata: { resourceVersion, continue: to < all.length ? String(to) : undefined },
      items: all.slice(from, to),
    });
  });
  return kubeconfig;
}
