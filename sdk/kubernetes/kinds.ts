/** Where each kind lives in the API, and the package's own kinds. */
import { GROUP } from "../spec/names.js";

const API = {
  namespaces: "/api/v1",
  nodes: "/api/v1",
  pods: "/api/v1",
  events: "/api/v1",
  services: "/api/v1",
  secrets: "/api/v1",
  configmaps: "/api/v1",
  persistentvolumes: "/api/v1",
  daemonsets: "/apis/apps/v1",
  deployments: "/apis/apps/v1",
  statefulsets: "/apis/apps/v1",
  cronjobs: "/apis/batch/v1",
  jobs: "/apis/batch/v1",
  poddisruptionbudgets: "/apis/policy/v1",
  storageclasses: "/apis/storage.k8s.io/v1",
  volumeattachments: "/apis/storage.k8s.io/v1",
  selfsubjectreviews: "/apis/authentication.k8s.io/v1",
  leases: "/apis/coordination.k8s.io/v1",
  customresourcedefinitions: "/apis/apiextensions.k8s.io/v1",
};

export const OWN_VERSION = "v1";

export interface CustomKind {
  kind: string;
  plural: string;
  /** Karpenter has `nodepools` too, and GKE has `computeclasses`. */
  shortName: string;
  /** Raise it with any change to the definition. An older runner then leaves the newer definition alone. */
  edition: number;
  /** What `kubectl get` shows: each heading, with its type and its field of the status. */
  columns: Record<string, { type: "string" | "boolean" | "integer"; field: string }>;
}

/** By their names in `Cluster` and `Watch`. All are cluster-scoped. */
export const CUSTOM_KINDS = {
  pools: {
    kind: "NodePool",
    plural: "nodepools",
    shortName: "pnp",
    edition: 4,
    columns: {
      Phase: { type: "string", field: "phase" },
      Paused: { type: "boolean", field: "paused" },
      Progress: { type: "string", field: "progress" },
      Version: { type: "string", field: "version" },
      Message: { type: "string", field: "message" },
    },
  },
  classes: {
    kind: "ComputeClass",
    plural: "computeclasses",
    shortName: "pcc",
    edition: 4,
    columns: {
      Phase: { type: "string", field: "phase" },
      Nodes: { type: "integer", field: "nodes" },
      Waiting: { type: "integer", field: "waiting" },
      Message: { type: "string", field: "message" },
    },
  },
} as const satisfies Record<string, CustomKind>;

export type CustomName = keyof typeof CUSTOM_KINDS;
export type Resource = keyof typeof API | (typeof CUSTOM_KINDS)[CustomName]["plural"];

export const forCustomKinds = <T>(make: (kind: (typeof CUSTOM_KINDS)[CustomName]) => T) =>
  Object.fromEntries(Object.entries(CUSTOM_KINDS).map(([name, kind]) => [name, make(kind)])) as Record<CustomName, T>;

/** The path of one object, or without a name of its collection. */
export function pathOf(resource: Resource, { namespace, name }: { namespace?: string; name?: string } = {}): string {
  const api = resource in API ? API[resource as keyof typeof API] : `/apis/${GROUP}/${OWN_VERSION}`;
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${api}${scope}/${resource}${name === undefined ? "" : `/${encodeURIComponent(name)}`}`;
}

/** Marks what we create among the built-in kinds. */
export const MANAGED = { "app.kubernetes.io/managed-by": GROUP };
