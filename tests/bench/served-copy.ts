/** A simulated cluster as an API server would list it, for sizes that the sandbox cannot carry. */
import { json } from "node:stream/consumers";
import type { Pdb, Node, Pod } from "../../sdk/engine/model/cluster.js";
import type { Simulator } from "../../sdk/simulator/index.js";
import { fakeServer } from "../kubernetes/fake-server.js";
import { podTemplate } from "../support/workloads.js";

const resourceVersion = "1";
const TIME = "2026-01-05T00:00:00Z";
const conditions = [{ type: "Ready", status: "True", lastTransitionTime: TIME }];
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

const rawNode = ({ labels, annotations, ...node }: Node) => ({
  ...metadataOf(node, { labels, annotations }),
  spec: { providerID: node.providerId },
  status: { conditions, nodeInfo: { kubeletVersion: `v${node.version}` }, allocatable: { cpu: "8", memory: "32Gi" } },
});

const rawPod = ({ labels, owner, placement, ...pod }: Pod) => ({
  ...metadataOf(pod, { labels, ownerReferences: [{ ...owner, controller: true }] }),
  spec: podTemplate(pod.name, { requests: { cpu: `${placement.requests.cpu}m` }, spec: { nodeName: pod.node } }).spec,
  status: { phase: "Running", startTime: TIME, conditions },
});

const rawBudget = (budget: Pdb) => ({
  ...metadataOf(budget),
  spec: { selector: { matchLabels: { app: budget.name } } },
  status: { disruptionsAllowed: 1, currentHealthy: budget.healthy, desiredHealthy: budget.desired },
});

/** Gives a kubeconfig. Watches stay silent, and the only thing that can be written is one lease. */
export async function serveCopy({ view, pools }: Simulator, options: { pools: boolean }) {
  const docs = options.pools ? [...pools.values()] : [];
  const lists: Record<string, object[]> = {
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
    if (path.endsWith("/kube-system")) return send(metadataOf({ name: "kube-system" }));
    if (path.includes("/leases")) {
      if (request.method === "POST") {
        const posted = (await json(request)) as { metadata: { name: string } };
        lease = { ...posted, ...metadataOf(posted.metadata) };
      }
      return lease ? send(lease) : send({ kind: "Status", code: 404 }, 404);
    }
    const all = lists[path.split("/").pop() ?? ""] ?? [];
    const from = Number(query.get("continue"));
    const to = from + Number(query.get("limit") ?? Infinity);
    send({
      metadata: { resourceVersion, continue: to < all.length ? String(to) : undefined },
      items: all.slice(from, to),
    });
  });
  return kubeconfig;
}
