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

/** Names a cloud by plain data, so that any runner can load its driver. Changing it replaces no machine. */
export const cloudSchema = z.discriminatedUnion("kind", [gce]).refine((cloud) => !cloud.endpoint || cloud.accessToken, {
  path: ["accessToken"],
  message: "is required with `endpoint`, so that your default credentials are never sent there",
});

export type Cloud = z.output<typeof cloudSchema>;
