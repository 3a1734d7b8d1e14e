/** The calls about what runs in the cluster. */
import type { CoreV1Event, V1ObjectMeta, V1Pod } from "@kubernetes/client-node";
import type { EvictionReply, Pod, PodRefusal } from "../engine/model/cluster.js";
import { SECOND } from "../spec/duration.js";
import { Annotation, Label } from "../spec/names.js";
import { ApiError, ignoring, type KubeClient } from "./client.js";
import { timeOf } from "./convert/values.js";
import { releaseOf, toPodRefusal } from "./convert/workloads.js";
import { conflictOn } from "./docs.js";
import { pathOf } from "./kinds.js";

const deleteOptions = ({ uid }: Pod, gracePeriod: number | undefined) => ({
  preconditions: { uid },
  gracePeriodSeconds: gracePeriod && Math.ceil(gracePeriod / SECOND),
});

export async function evict(client: KubeClient, pod: Pod, gracePeriod?: number): Promise<EvictionReply> {
  const path = pathOf("pods", pod);
  try {
    await client.post(`${path}/eviction`, {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name: pod.name, namespace: pod.namespace },
      deleteOptions: deleteOptions(pod, gracePeriod),
    });
    return { kind: "evicted" };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const { code, status } = error;
    // A webhook can answer with either code, and a 409 can also be a race to update the budget.
    if ([404, 409].includes(code) && (await client.find<V1Pod>(path))?.metadata?.uid !== pod.uid)
      return { kind: "gone" };
    const cause = code === 429 && status.details?.causes?.find(({ reason }) => reason === "DisruptionBudget");
    if (cause) return { kind: "budget", message: cause.message ?? error.message };
    return { kind: "refused", message: status.message ?? error.message };
  }
}

export async function deletePod(client: KubeClient, pod: Pod, gracePeriod: number) {
  await client.delete(pathOf("pods", pod), deleteOptions(pod, gracePeriod)).catch(ignoring(404, 409));
}

/** Only a Deployment shows a refusal in its status. Other controllers report it in an Event. */
export async function podRefusalOf(
  client: KubeClient,
  { kind, namespace, name }: { kind: string; namespace: string; name: string },
): Promise<PodRefusal | undefined> {
  const fieldSelector = "type=Warning,reason=FailedCreate";
  const events = await client.list<CoreV1Event>(pathOf("events", { namespace }), { fieldSelector });
  const [latest] = events
    .filter(({ involvedObject }) => involvedObject.kind === kind && involvedObject.name === name)
    .sort((a, b) => timeOf(b.lastTimestamp) - timeOf(a.lastTimestamp));
  return latest?.message ? toPodRefusal(latest.message) : undefined;
}

/** Gives the pod as it is afterwards. `changeFor` gives the change of its metadata, if it needs one. */
async function patchPod(client: KubeClient, pod: Pod, changeFor: (metadata: V1ObjectMeta) => object | undefined) {
  const path = pathOf("pods", pod);
  const current = await client.find<V1Pod>(path);
  if (current?.metadata?.uid !== pod.uid) return undefined;
  const change = changeFor(current.metadata);
  if (!change) return current;
  const metadata = { ...change, resourceVersion: current.metadata.resourceVersion };
  return client.patch<V1Pod>(path, { metadata }).catch(ignoring(404)).catch(conflictOn(409));
}

/**
 * Without its hash, the pod no longer matches its ReplicaSet's selector. The ReplicaSet stays an owner that does not
 * control it, so Kubernetes still deletes the pod with its Deployment, even if no runner ever comes back.
 */
export const releasePod = (client: KubeClient, pod: Pod, pool: string) =>
  patchPod(client, pod, ({ labels, ownerReferences }) => {
    const hash = labels?.[Label.podTemplateHash];
    if (!hash) return undefined;
    return {
      labels: { [Label.podTemplateHash]: null },
      annotations: { [Annotation.released]: `${pool} ${hash}` },
      ownerReferences: ownerReferences?.map((it) =>
        it.controller ? { ...it, controller: false, blockOwnerDeletion: false } : it,
      ),
    };
  });

export const returnPod = (client: KubeClient, pod: Pod) =>
  patchPod(client, pod, (metadata) => {
    const hash = releaseOf(metadata)?.hash;
    if (!hash) return undefined;
    return { labels: { [Label.podTemplateHash]: hash }, annotations: { [Annotation.released]: null } };
  });
