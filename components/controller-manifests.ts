/** The controller's Kubernetes objects as plain data, which needs no provider to be applied. */
import type { types } from "@pulumi/kubernetes";
import type { Input } from "@pulumi/pulumi";
import { NAMESPACE } from "../sdk/spec/names.js";
import { CLUSTER_RULES, NAMESPACE_RULES } from "./controller-rights.js";

export interface NodePoolControllerArgs {
  /** An image built from this package's Dockerfile. None is published. */
  image: Input<string>;
  /** Secrets in `nodepools-system` that let the kubelet pull the image. */
  imagePullSecrets?: Input<Input<types.input.core.v1.LocalObjectReference>[]>;
  /**
   * A Secret in `nodepools-system` that holds a Google credentials file under `key` (default: `key.json`).
   * Default: none, which leaves Workload Identity or the service account of the pod's machine.
   */
  googleCredentials?: { secretName: Input<string>; key?: Input<string> };
  /** Such as `iam.gke.io/gcp-service-account`, for Workload Identity. */
  serviceAccountAnnotations?: Input<Record<string, Input<string>>>;
  /** Default: requests of 100m and 256Mi, and no limit, since memory grows with the number of pods in the cluster. */
  resources?: Input<types.input.core.v1.ResourceRequirements>;
  /** Default: none. */
  tolerations?: Input<Input<types.input.core.v1.Toleration>[]>;
  /** Default: any node. */
  nodeSelector?: Input<Record<string, Input<string>>>;
  /** Serves `/metrics`, `/healthz` and `/readyz`. Default: 9090. */
  port?: number;
}

export const CONTROLLER = "nodepools-controller";

const RBAC = "rbac.authorization.k8s.io";
const CREDENTIALS = { volume: "google-credentials", folder: "/var/run/secrets/google", file: "key.json" };
/** The user `node` of the image. The kubelet can tell only from a number that it is not root. */
const USER = 1000;

const labels = { "app.kubernetes.io/name": CONTROLLER };
const selector = { matchLabels: labels };
const clusterWide = { name: CONTROLLER, labels };
const metadata = { ...clusterWide, namespace: NAMESPACE };

function grant<Kind extends "Role" | "ClusterRole", Metadata>(
  kind: Kind,
  metadata: Metadata,
  rules: typeof CLUSTER_RULES,
) {
  const apiVersion = `${RBAC}/v1` as const;
  return {
    role: { apiVersion, kind, metadata, rules },
    binding: {
      apiVersion,
      kind: `${kind}Binding` as const,
      metadata,
      roleRef: { apiGroup: RBAC, kind, name: CONTROLLER },
      subjects: [{ kind: "ServiceAccount", name: CONTROLLER, namespace: NAMESPACE }],
    },
  };
}

function podOf({ googleCredentials, port = 9090, ...args }: NodePoolControllerArgs): types.input.core.v1.PodSpec {
  const { volume, folder, file } = CREDENTIALS;
  const probe = (path: string) => ({ httpGet: { path, port: "metrics" }, timeoutSeconds: 5 });
  return {
    serviceAccountName: CONTROLLER,
    imagePullSecrets: args.imagePullSecrets,
    tolerations: args.tolerations,
    nodeSelector: args.nodeSelector,
    affinity: {
      podAntiAffinity: {
        // Were it required, a replica would have nowhere to go while one of two nodes is drained.
        preferredDuringSchedulingIgnoredDuringExecution: [
          { weight: 100, podAffinityTerm: { topologyKey: "kubernetes.io/hostname", labelSelector: selector } },
        ],
      },
    },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER,
      runAsGroup: USER,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [
      {
        name: "controller",
        image: args.image,
        command: ["nodepools", "run", "--listen", `0.0.0.0:${port}`],
        ports: [{ name: "metrics", containerPort: port }],
        livenessProbe: { ...probe("/healthz"), failureThreshold: 6 },
        readinessProbe: probe("/readyz"),
        resources: args.resources ?? { requests: { cpu: "100m", memory: "256Mi" } },
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
        },
        ...(googleCredentials && {
          env: [{ name: "GOOGLE_APPLICATION_CREDENTIALS", value: `${folder}/${file}` }],
          volumeMounts: [{ name: volume, mountPath: folder, readOnly: true }],
        }),
      },
    ],
    volumes: googleCredentials && [
      {
        name: volume,
        secret: {
          secretName: googleCredentials.secretName,
          items: [{ key: googleCredentials.key ?? file, path: file }],
        },
      },
    ],
  };
}

export function controllerManifests(args: NodePoolControllerArgs) {
  return {
    namespace: { apiVersion: "v1" as const, kind: "Namespace" as const, metadata: { name: NAMESPACE } },
    serviceAccount: {
      apiVersion: "v1" as const,
      kind: "ServiceAccount" as const,
      metadata: { ...metadata, annotations: args.serviceAccountAnnotations },
    },
    clusterGrant: grant("ClusterRole", clusterWide, CLUSTER_RULES),
    grants: Object.entries(NAMESPACE_RULES).map(([namespace, rules]) =>
      grant("Role", { ...metadata, namespace }, rules),
    ),
    deployment: {
      apiVersion: "apps/v1" as const,
      kind: "Deployment" as const,
      metadata,
      // One leads, and the other takes over when the leader's node is drained.
      spec: { replicas: 2, selector, template: { metadata: { labels }, spec: podOf(args) } },
    },
    budget: {
      apiVersion: "policy/v1" as const,
      kind: "PodDisruptionBudget" as const,
      metadata,
      // A controller that cannot start must not hold up the drain that may cure it.
      spec: { selector, maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow" },
    },
  };
}
