import { z } from "zod";

const google = {
  /** The project that holds the machines. It cannot change once the pool exists. */
  project: z.string().regex(/^[a-z][-a-z0-9.:]{2,62}$/, "must be a Google Cloud project ID"),
  /** Another root URL for Google's APIs, such as the sandbox's. Needs `accessToken`. Default: Google's own. */
  endpoint: z.url({ protocol: /^https?$/ }).optional(),
  /** A fixed OAuth token, which cannot be renewed. Default: Application Default Credentials, found at run time. */
  accessToken: z.string().min(1).optional(),
};

const gce = z.strictObject({
  /** Compute Engine machines that join a kubeadm cluster. */
  kind: z.literal("gce"),
  ...google,
});

const gke = z.strictObject({
  /** Machines in node pools of a GKE Standard cluster. */
  kind: z.literal("gke"),
  ...google,
  /** The cluster's region or zone. It cannot change once the pool exists. */
  location: z.string().regex(/^[a-z]+(-[a-z0-9]+){1,2}$/, 'must be a region or a zone, such as "us-central1"'),
  /** The cluster's name. It cannot change once the pool exists. */
  cluster: z.string().regex(/^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$/, "must be the name of a GKE cluster"),
});
export type GkeCloud = z.output<typeof gke>;

const custom = z.strictObject({
  /** Any other cloud, through a driver of yours. */
  kind: z.literal("module"),
  /** A package's name, or a path from the runner's working directory. It cannot change once the pool exists. */
  module: z.string().min(1).max(1024),
  /** JSON for the driver, kept secret. Default: `{}`. */
  config: z.record(z.string(), z.unknown()).optional(),
});

/** Names a cloud by plain data, so that any runner can load its driver. Changing it replaces no machine. */
export const cloudSchema = z
  .discriminatedUnion("kind", [gce, gke, custom])
  .refine((cloud) => cloud.kind === "module" || !cloud.endpoint || cloud.accessToken, {
    path: ["accessToken"],
    message: "is required with `endpoint`, so that your default credentials are never sent there",
  });

export type Cloud = z.output<typeof cloudSchema>;
export type GoogleCloud = Exclude<Cloud, { kind: "module" }>;

/** What says where the machines are, as opposed to how to reach them. A module's `config` may hold credentials. */
export function homeOf(cloud: Cloud): object {
  if (cloud.kind === "module") return { kind: cloud.kind, module: cloud.module };
  const { accessToken: _token, endpoint: _endpoint, ...home } = cloud;
  return home;
}
