/** An app as Kubernetes objects. */
import type { V1PodSpec, V1PodTemplateSpec } from "@kubernetes/client-node";
import { Annotation, GROUP, Label } from "../../../sdk/spec/names.js";
import type { App } from "./scenario.js";

export const LEADER_GATE = "example.com/leader";
export const FILLER_CLASS = "filler";

const COLLECTIONS: Record<App["kind"], [api: string, plural: string]> = {
  Deployment: ["/apis/apps/v1", "deployments"],
  StatefulSet: ["/apis/apps/v1", "statefulsets"],
  DaemonSet: ["/apis/apps/v1", "daemonsets"],
  Job: ["/apis/batch/v1", "jobs"],
  ReplicationController: ["/api/v1", "replicationcontrollers"],
  Pod: ["/api/v1", "pods"],
};

export const collectionOf = (kind: App["kind"], namespace: string) =>
  COLLECTIONS[kind].join(`/namespaces/${namespace}/`);

function separationOf({ apart }: App, name: string): Partial<V1PodSpec> {
  const term = {
    labelSelector: { matchLabels: { app: name } },
    topologyKey: apart === "zones" ? Label.zone : Label.hostname,
  };
  if (!apart) return {};
  if (apart === "antiAffinity")
    return { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } };
  const nodeTaintsPolicy = apart === "untaintedHosts" ? "Honor" : "Ignore";
  return { topologySpreadConstraints: [{ ...term, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", nodeTaintsPolicy }] };
}

function templateOf(app: App, name: string, node: string): V1PodTemplateSpec {
  const annotations = {
    ...(app.safeToEvict !== undefined && { [Annotation.safeToEvict]: String(app.safeToEvict) }),
    ...(app.slow && { [`sandbox.${GROUP}/start-time`]: "1s" }),
    ...(app.kind === "Job" && { [`sandbox.${GROUP}/run-time`]: "3s" }),
  };
  const container = {
    name: "main",
    image: "app",
    resources: { requests: { cpu: `${app.cpu}m`, memory: "64Mi" } },
    volumeMounts: app.data && [{ name: "data", mountPath: "/data" }],
  };
  return {
    metadata: { labels: { app: name }, annotations },
    spec: {
      containers: [container],
      ...separationOf(app, name),
      ...(app.kind === "Job" && { restartPolicy: "Never" }),
      ...(app.filler && { priorityClassName: FILLER_CLASS }),
      ...(app.pinned && { nodeSelector: { [Label.hostname]: node } }),
      ...(app.standby && { readinessGates: [{ conditionType: LEADER_GATE }] }),
      ...(app.data === "hostPath" && { volumes: [{ name: "data", hostPath: { path: "/mnt/data" } }] }),
    },
  };
}

const CLAIM = {
  metadata: { name: "data" },
  spec: { accessModes: ["ReadWriteOnce"], storageClassName: "", resources: { requests: { storage: "1Gi" } } },
};

/** `node` is the one that a pinned app selects. */
export function manifestOf(app: App, name: string, node: string) {
  const { replicas, updateStep } = app;
  const template = templateOf(app, name, node);
  const selector = { matchLabels: { app: name } };
  const specs = {
    Pod: template.spec,
    DaemonSet: { selector, template },
    Job: { template, parallelism: replicas, completions: replicas, backoffLimit: 100 },
    ReplicationController: { template, replicas },
    Deployment: { selector, template, replicas, strategy: { rollingUpdate: { maxUnavailable: updateStep } } },
    StatefulSet: {
      ...{ selector, template, replicas },
      podManagementPolicy: app.ordered ? "OrderedReady" : "Parallel",
      volumeClaimTemplates: app.data && [CLAIM],
    },
  };
  return { metadata: { ...(app.kind === "Pod" && template.metadata), name }, spec: specs[app.kind] };
}
