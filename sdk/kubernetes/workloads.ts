/** The calls about what runs in the cluster. */
import type { CoreV1Event, V1Deployment, V1Pod } from "@kubernetes/client-node";
import type { Deployment, EvictionReply, Pod, PodRefusal } from "../engine/model/cluster.js";
import { Conflict } from "../runtime/ports.js";
import { SECOND } from "../spec/duration.js";
import { ApiError, ignoring, type KubeClient } from "./client.js";
import { timeOf } from "./convert/values.js";
import { toPodRefusal } from "./convert/workloads.js";
import { pathOf } from "./kinds.js";

/** A Deployment's controller writes its status in bursts, and each write can fail one compare-and-swap. */
const SCALE_ATTEMPTS = 8;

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

export async function scale(
  client: KubeClient,
  deployment: Deployment,
  replicas: number,
  annotations: Record<string, string | null>,
): Promise<V1Deployment> {
  const path = pathOf("deployments", deployment);
  for (let attempt = 0; attempt < SCALE_ATTEMPTS; attempt++) {
    const { metadata, spec } = (await client.find<V1Deployment>(path)) ?? {};
    if (metadata?.uid !== deployment.uid || spec?.replicas !== deployment.replicas) break;
    const patch = { metadata: { resourceVersion: metadata.resourceVersion, annotations }, spec: { replicas } };
    const scaled = await client.patch<V1Deployment>(path, patch).catch(ignoring(404, 409));
    if (scaled) return scaled;
  }
  throw new Conflict(`Deployment ${deployment.namespace}/${deployment.name} has changed.`);
}
