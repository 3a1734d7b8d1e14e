/** The fields of a kubeconfig's entries that a connection uses. Others are ignored, as kubectl ignores unknown ones. */
import { z } from "zod";

const text = z.string().optional();
/** kubectl reads YAML 1.1, where `yes` and `on` are booleans too. */
const flag = z.union([z.boolean(), z.stringbool()], { error: "must be true or false" }).optional();

export const contextSchema = z.object({ cluster: text, user: text });

export const clusterSchema = z.object({
  server: z.string(),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).optional(),
});

const execSchema = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).default([]),
  env: z.array(z.object({ name: z.string(), value: z.string().default("") })).default([]),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: flag,
});

export const userSchema = z
  .object({
    token: text,
    tokenFile: text,
    username: text,
    password: text,
    "client-certificate": text,
    "client-certificate-data": text,
    "client-key": text,
    "client-key-data": text,
    exec: execSchema.optional(),
    "auth-provider": z.object({ name: z.string(), config: z.record(z.string(), z.string()).optional() }).optional(),
    as: text,
    "as-uid": text,
    "as-groups": z.array(z.string()).default([]),
    "as-user-extra": z.record(z.string(), z.array(z.string())).default({}),
  })
  .refine(
    (user) => user.as || !(user["as-uid"] || user["as-groups"].length || Object.keys(user["as-user-extra"]).length),
    { path: ["as"], message: "is required with as-groups, as-uid or as-user-extra" },
  );

export type ClusterEntry = z.output<typeof clusterSchema>;
export type UserEntry = z.output<typeof userSchema>;
export type Exec = z.output<typeof execSchema>;
