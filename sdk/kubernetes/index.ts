/** The `Cluster` port on a real API server. */
import type { V1Namespace, V1Node, V1Pod, V1SelfSubjectReview } from "@kubernetes/client-node";
import { type Cluster, Conflict } from "../runtime/ports.js";
import { LONGEST_REASON } from "../spec/stored.js";
import { ignoring, KubeClient, refusedWith } from "./client.js";
import { fromNodePatch, toNode } from "./convert/nodes.js";
import { identityOf } from "./convert/values.js";
import { toPod } from "./convert/workloads.js";
import { conflictOn, customStorage, docs, LEASES, removeObject, SECRETS } from "./docs.js";
import { emit } from "./events.js";
import { install } from "./install.js";
import { runCronJob } from "./jobs.js";
import { issueJoinToken, revokeJoinToken } from "./join.js";
import { forCustomKinds, pathOf } from "./kinds.js";
import type { Source } from "./kubeconfig.js";
import { effectiveVersion, type VersionInfo } from "./version.js";
import { readView, Watches } from "./watch.js";
import { deletePod, evict, podRefusalOf, releasePod, returnPod } from "./workloads.js";

export { hasStaticToken, type Source } from "./kubeconfig.js";

/** A patch that gives another UID is refused as an attempt to change it. */
const isWrongUid = (error: unknown) =>
  refusedWith(error, 422) && error.status.details?.causes?.some(({ field }) => field === "metadata.uid");

/** The cluster as it is now, and the names of the nodes that the API server finds for a label selector. */
export async function readCluster(source: Source, labelSelector?: string) {
  const client = new KubeClient(source);
  const [view, nodes] = await Promise.all([
    readView(client),
    labelSelector ? client.list<V1Node>(pathOf("nodes"), { labelSelector }) : undefined,
  ]).finally(() => client.close());
  return { view, selected: nodes && new Set(nodes.map((node) => identityOf(node).name)) };
}

/** Reads the kubeconfig, and makes no request yet. */
export function connect(source: Source = {}): Cluster {
  const client = new KubeClient(source);
  const watches = new Watches(client);
  const absorbPod = (raw: V1Pod | undefined) => raw && watches.absorb("pods", raw);
  return {
    now: client.now,
    async identify() {
      const [system, info] = await Promise.all([
        client.get<V1Namespace>(pathOf("namespaces", { name: "kube-system" })),
        client.get<VersionInfo>("/version"),
      ]);
      return { id: identityOf(system).uid, version: effectiveVersion(info) };
    },
    async whoAmI() {
      const request = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
      const review = await client
        .post<V1SelfSubjectReview>(pathOf("selfsubjectreviews"), request)
        .catch(ignoring(403, 404));
      return review?.status?.userInfo?.username?.slice(0, LONGEST_REASON);
    },
    install: () => install(client),
    watch: (onChange) => watches.open(onChange),

    ...forCustomKinds((kind) => docs(client, watches, customStorage(kind))),
    leases: docs(client, watches, LEASES),
    secrets: docs(client, watches, SECRETS),

    nodes: async () => (await client.list<V1Node>(pathOf("nodes"))).map(toNode),
    async podsOn(node) {
      // A pod never leaves its node, so one that was there before the list and is not in it has been deleted.
      const before = watches.podsOn(node);
      const listed = await client.list<V1Pod>(pathOf("pods"), { fieldSelector: `spec.nodeName=${node}` });
      const pods = listed.map(toPod);
      for (const pod of before) if (!pods.some(({ uid }) => uid === pod.uid)) watches.forget("pods", pod);
      for (const raw of listed) watches.absorb("pods", raw);
      return pods;
    },
    podRefusalOf: (owner) => podRefusalOf(client, owner),
    async patchNode(node, patch) {
      const patched = await client.patch<V1Node>(pathOf("nodes", node), fromNodePatch(node, patch)).catch((error) => {
        if (isWrongUid(error)) throw new Conflict(`Another node has taken the name ${node.name}.`);
        return conflictOn(404, 409)(error);
      });
      watches.absorb("nodes", patched);
    },
    deleteNode: (node) => removeObject(client, watches, "nodes", node),
    evict: (pod, gracePeriod) => evict(client, pod, gracePeriod),
    deletePod: (pod, gracePeriod) => deletePod(client, pod, gracePeriod),
    releasePod: (pod, pool) => releasePod(client, pod, pool).then(absorbPod),
    returnPod: (pod) => returnPod(client, pod).then(absorbPod),
    runCronJob: (...args) => runCronJob(client, ...args),
    issueJoinToken: (machine, ttl) => issueJoinToken(client, machine, ttl),
    revokeJoinToken: (machine) => revokeJoinToken(client, machine),
    emit: (event) => emit(client, event),
    async close() {
      watches.close();
      await client.close();
    },
  };
}
