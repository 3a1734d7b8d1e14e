/** Things to run on the nodes. Each is in `default`, and its pods carry the label `app` with its name. */
import type * as k8s from "@kubernetes/client-node";
import type { KubeClient } from "../../sdk/kubernetes/client.js";
import { pathOf, type Resource } from "../../sdk/kubernetes/kinds.js";
import { watchUntil } from "./waiting.js";

const namespace = "default";

export interface PodOptions {
  /** Default: 100m and 64Mi. */
  requests?: Record<string, string>;
  annotations?: Record<string, string>;
  /** Laid over the pod's spec. */
  spec?: Partial<k8s.V1PodSpec>;
}

export interface AppOptions extends PodOptions {
  replicas: number;
  /** The spec of a PodDisruptionBudget for it, such as `{ maxUnavailable: 1 }`. */
  budget?: k8s.V1PodDisruptionBudgetSpec;
  /** With false, it resolves before the pods are ready. */
  wait?: boolean;
}

export const isReady = ({ metadata, status }: k8s.V1Pod | k8s.V1Node) =>
  !metadata?.deletionTimestamp &&
  Boolean(status?.conditions?.some((it) => it.type === "Ready" && it.status === "True"));

const selectorOf = (app: string) => ({ matchLabels: { app } });

export const podTemplate = (app: string, { requests, annotations, spec }: PodOptions = {}) => ({
  metadata: { labels: { app }, annotations },
  spec: {
    containers: [
      {
        name: "main",
        image: "app",
        imagePullPolicy: "IfNotPresent",
        resources: { requests: { cpu: "100m", memory: "64Mi", ...requests } },
      },
    ],
    ...spec,
  },
});

export function workloads(client: KubeClient) {
  const create = <T>(resource: Resource, name: string, spec: unknown, metadata = {}) =>
    client.post<T>(pathOf(resource, { namespace }), { metadata: { ...metadata, name }, spec });

  /** Watches an app's pods until `check` gives something truthy. */
  const untilPods = <T>(app: string, check: (pods: k8s.V1Pod[]) => T) =>
    watchUntil(client, pathOf("pods", { namespace }), { labelSelector: `app=${app}` }, check);

  /** Resolves to an app's ready pods, once there are this many. */
  const ready = (app: string, count: number) =>
    untilPods(app, (pods) => pods.filter(isReady).length >= count && pods.filter(isReady));

  /** Resolves once the budget's status counts this many healthy pods. */
  async function budget(app: string, spec: k8s.V1PodDisruptionBudgetSpec, { name = app, healthy = 0 } = {}) {
    await create("poddisruptionbudgets", name, { selector: selectorOf(app), ...spec });
    await watchUntil(
      client,
      pathOf("poddisruptionbudgets", { namespace }),
      { fieldSelector: `metadata.name=${name}` },
      ([it]: k8s.V1PodDisruptionBudget[]) =>
        it?.status?.observedGeneration && (it.status.currentHealthy ?? 0) >= healthy,
    );
  }

  /** Resolves once its pods are ready and its budget has counted them. */
  const replicated =
    (resource: "deployments" | "statefulsets") =>
    async (app: string, { replicas, wait = true, ...options }: AppOptions) => {
      await create(resource, app, { replicas, selector: selectorOf(app), template: podTemplate(app, options) });
      if (wait) await ready(app, replicas);
      if (options.budget) await budget(app, options.budget, { healthy: wait ? replicas : 0 });
    };

  return {
    untilPods,
    ready,
    budget,
    pods: (app: string) => client.list<k8s.V1Pod>(pathOf("pods", { namespace }), { labelSelector: `app=${app}` }),

    deploy: replicated("deployments"),
    statefulSet: replicated("statefulsets"),

    daemonSet: (app: string, options?: PodOptions) =>
      create<k8s.V1DaemonSet>("daemonsets", app, { selector: selectorOf(app), template: podTemplate(app, options) }),

    /** A pod with no controller. It resolves at once; `ready` waits for it. */
    barePod(app: string, options?: PodOptions) {
      const { metadata, spec } = podTemplate(app, options);
      return create<k8s.V1Pod>("pods", app, spec, metadata);
    },

    /** A claim that is bound to a volume on one node's disk. */
    localVolume(name: string, node: string): Promise<k8s.V1Volume> {
      const here = { key: "kubernetes.io/hostname", operator: "In", values: [node] };
      const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions: [here] }] } };
      return workloads(client).boundVolume(name, { local: { path: "/mnt/data" }, nodeAffinity });
    },

    /** A claim that is bound to a new volume with these fields. Resolves to the entry for a pod's `volumes`. */
    async boundVolume(name: string, fields: k8s.V1PersistentVolumeSpec): Promise<k8s.V1Volume> {
      const common = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
      const size = { storage: "1Gi" };
      const claims = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
      const reaches = (path: string, phase: string) =>
        watchUntil(
          client,
          path,
          { fieldSelector: `metadata.name=${name}` },
          ([it]: k8s.V1PersistentVolume[]) => it?.status?.phase === phase,
        );
      await client.post(pathOf("persistentvolumes"), {
        metadata: { name },
        spec: { ...common, capacity: size, ...fields },
      });
      // A claim that the binder sees before its volume waits for a resync, of up to 15 s.
      await reaches(pathOf("persistentvolumes"), "Available");
      await client.post(claims, {
        metadata: { name },
        spec: { ...common, volumeName: name, resources: { requests: size } },
      });
      await reaches(claims, "Bound");
      return { name, persistentVolumeClaim: { claimName: name } };
    },
  };
}
