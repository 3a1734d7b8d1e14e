/** Runs a scenario's apps in a sandbox. */
import type { V1Pod, V1PodDisruptionBudget, V1ResourceQuota } from "@kubernetes/client-node";
import { ignoring, type KubeClient } from "../../../sdk/kubernetes/client.js";
import { inform } from "../../../sdk/kubernetes/informer.js";
import { conditionOf, isLive, isReady, isUnschedulable, nameOf, uidOf } from "../../invariants/model/objects.js";
import { defer } from "../../support/cleanup.js";
import { watchUntil } from "../../support/waiting.js";
import { workloads } from "../../support/workloads.js";
import { collectionOf, FILLER_CLASS, LEADER_GATE, manifestOf } from "./manifests.js";
import { type App, appName, namespaceOf } from "./scenario.js";

/** The shared sandbox keeps its namespaces, so each use needs a new name. */
let deployments = 0;

/** Plays an app's leader election: one running pod passes its readiness gate, and another once that one goes. */
async function electLeaders(client: KubeClient, path: string, labelSelector: string) {
  const pods = new Map<string, V1Pod>();
  let leader = "";
  const informer = await inform(client, {
    path,
    query: { labelSelector },
    convert: (pod: V1Pod) => pod,
    onChange(now, before) {
      if (before) pods.delete(uidOf(before));
      if (now && isLive(now) && now.status?.phase === "Running") pods.set(uidOf(now), now);
      const [next] = pods.values();
      if (pods.has(leader) || !next) return;
      leader = uidOf(next);
      const body = { status: { conditions: [{ type: LEADER_GATE, status: "True" }] } };
      const contentType = "application/strategic-merge-patch+json";
      // If the pod has gone meanwhile, the watch says so next.
      client.request("PATCH", `${path}/${nameOf(next)}/status`, { contentType, body }).catch(() => undefined);
    },
  });
  defer(informer.close);
}

function isSteady(app: App, pods: V1Pod[], nodes: number) {
  const hasStarted = (pod: V1Pod) => conditionOf(pod, "Initialized") && (isReady(pod) || app.standby || !isLive(pod));
  const wanted = app.kind === "DaemonSet" ? nodes : app.replicas;
  const isComplete = pods.length >= wanted || (app.ordered && pods.some(isUnschedulable));
  const hasLeader = !app.standby || pods.some(isReady) || pods.every(isUnschedulable);
  return isComplete && hasLeader && pods.every((pod) => hasStarted(pod) || isUnschedulable(pod));
}

async function restrict(client: KubeClient, { admission, replicas }: App, namespace: string) {
  const path = `/api/v1/namespaces/${namespace}`;
  if (admission === "refused")
    await client.patch(path, { metadata: { labels: { "pod-security.kubernetes.io/enforce": "restricted" } } });
  if (admission !== "quota") return;
  await client.post(`${path}/resourcequotas`, { metadata: { name: "pods" }, spec: { hard: { pods: `${replicas}` } } });
  await watchUntil(client, `${path}/resourcequotas`, {}, ([quota]: V1ResourceQuota[]) => quota?.status?.used);
}

async function addBudget(client: KubeClient, name: string, namespace: string, maxUnavailable: number) {
  const path = `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;
  await client.post(path, { metadata: { name }, spec: { selector: { matchLabels: { app: name } }, maxUnavailable } });
  const query = { fieldSelector: `metadata.name=${name}` };
  await watchUntil(client, path, query, ([budget]: V1PodDisruptionBudget[]) => budget?.status?.observedGeneration);
}

async function deploy(client: KubeClient, app: App, name: string, nodes: string[]) {
  const namespace = namespaceOf(app, name, `-${++deployments}`);
  const [pods, labelSelector] = [collectionOf("Pod", namespace), `app=${name}`];
  if (app.admission) {
    await client.post("/api/v1/namespaces", { metadata: { name: namespace } });
    await watchUntil(client, `/api/v1/namespaces/${namespace}/serviceaccounts`, {}, (all) => all.length);
  }
  for (let ordinal = 0; app.data === "localVolume" && ordinal < app.replicas; ordinal++)
    await workloads(client).localVolume(`data-${name}-${ordinal}`, nodes[ordinal % nodes.length] ?? "");
  if (app.standby) await electLeaders(client, pods, labelSelector);

  await client.post(collectionOf(app.kind, namespace), manifestOf(app, name, nodes.at(-1) ?? ""));
  if (app.kind === "ReplicationController") defer(() => client.delete(`${collectionOf(app.kind, namespace)}/${name}`));
  await watchUntil(client, pods, { labelSelector }, (all: V1Pod[]) => isSteady(app, all, nodes.length));
  if (app.budget !== undefined) await addBudget(client, name, namespace, app.budget);
  await restrict(client, app, namespace);
}

export async function deployApps(client: KubeClient, apps: App[], nodes: string[]) {
  const filler = { metadata: { name: FILLER_CLASS }, value: -10 };
  await client.post("/apis/scheduling.k8s.io/v1/priorityclasses", filler).catch(ignoring(409));
  for (const [index, app] of apps.entries()) await deploy(client, app, appName(index), nodes);
}
