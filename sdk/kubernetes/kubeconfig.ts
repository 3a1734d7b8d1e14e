/**
 * Finds the cluster and the user that kubectl would. The reader in @kubernetes/client-node is not used: it lets the
 * last file win where kubectl lets the first, fails on entries that are not used, and drops several fields.
 */
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { parseAllDocuments } from "yaml";
import { z } from "zod";
import { UserError } from "../spec/errors.js";
import { parse } from "../spec/parse.js";
import { type ClusterEntry, clusterSchema, contextSchema, type UserEntry, userSchema } from "./kubeconfig-entries.js";

export interface Source {
  /** A kubeconfig's contents or its path. Default: `KUBECONFIG`, `~/.kube/config`, then the pod's service account. */
  kubeconfig?: string;
  /** Default: the kubeconfig's current context. */
  context?: string;
}

/** The server has a scheme, and the paths of files are absolute. */
export interface Access {
  cluster: ClusterEntry;
  user: UserEntry;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** The parser allows 100 by default, and a generated kubeconfig can have one for each of many clusters. */
const MOST_ALIASES = 10_000;

/** An entry is checked only once it is used. */
const entries = z.array(z.looseObject({ name: z.string().default("") }).optional()).default([]);
const configSchema = z.object({
  "current-context": z.string().optional(),
  contexts: entries,
  clusters: entries,
  users: entries,
});

type Config = z.output<typeof configSchema> & { folder: string };

/** Go cannot tell a field that is null or empty from one that is missing. */
function withoutBlanks(this: unknown, _: unknown, value: unknown) {
  return value === null || (value === "" && !Array.isArray(this)) ? undefined : value;
}

function read(text: string, folder: string, label: string): Config {
  // As in kubectl, a lone CR ends a line, the last of a repeated key wins, and only the first document counts.
  const [first] = parseAllDocuments(text.replace(/\r\n?/g, "\n"), {
    uniqueKeys: false,
    merge: true,
    logLevel: "error",
  });
  try {
    const [error] = first?.errors ?? [];
    if (error) throw error;
    return {
      ...configSchema.parse(first?.toJS({ reviver: withoutBlanks, maxAliasCount: MOST_ALIASES }) ?? {}),
      folder,
    };
  } catch {
    // A parser's message quotes the text around the fault, and that may be a credential.
    const place = first?.errors[0]?.linePos?.[0];
    throw new UserError(
      `${label} is not a valid kubeconfig${place ? ` (line ${place.line})` : ""}. \`kubectl config view\` shows what is wrong with it.`,
    );
  }
}

export function readOrExplain(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw new UserError(`Cannot read ${file} to reach the cluster (${(error as NodeJS.ErrnoException).code}).`);
  }
}

const readFile = (file: string) => read(legacyHookDecode(readOrExplain(file)), dirname(resolve(file)), file);

function readAll(kubeconfig: string | undefined): Config[] {
  if (kubeconfig === undefined) {
    const files = process.env.KUBECONFIG ? process.env.KUBECONFIG.split(delimiter) : [join(homedir(), ".kube/config")];
    return files
      .filter(existsSync)
      .map(readFile)
      .filter((it) => it["current-context"] || it.contexts.length || it.clusters.length || it.users.length);
  }
  if (/^\s*\{|[\r\n]/.test(kubeconfig)) return [read(kubeconfig, ".", "`kubeconfig`")];
  if (existsSync(kubeconfig)) return [readFile(kubeconfig)];
  throw new UserError("`kubeconfig` is neither a kubeconfig's contents nor the path of a file that exists.");
}

function inCluster(): Access {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const tokenFile = `${SERVICE_ACCOUNT}/token`;
  if (!host || !existsSync(tokenFile)) {
    throw new UserError("Found no kubeconfig. Set KUBECONFIG to the path of one, or give `kubeconfig`.");
  }
  const server = `https://${host.includes(":") ? `[${host}]` : host}:${port}`;
  return {
    cluster: { server, "certificate-authority": `${SERVICE_ACCOUNT}/ca.crt` },
    user: userSchema.parse({ tokenFile }),
  };
}

/** The first entry with this name, and a function that resolves a path against the file that it came from. */
function lookUp<Schema extends z.ZodType>(
  configs: Config[],
  kind: "context" | "cluster" | "user",
  name: string,
  schema: Schema,
) {
  for (const config of configs) {
    const found = config[`${kind}s`].find((entry) => entry?.name === name);
    if (!found) continue;
    const entry = parse(schema, found[kind] ?? {}, `The kubeconfig's ${kind} "${name}"`);
    return { entry, path: (file?: string) => file && resolve(config.folder, file) };
  }
  const names = configs.flatMap((config) => config[`${kind}s`].flatMap((entry) => entry?.name || []));
  throw new UserError(`The kubeconfig has no ${kind} "${name}". It has: ${names.join(", ") || "none"}.`);
}

function clusterOf(configs: Config[], name: string): ClusterEntry {
  const { entry, path } = lookUp(configs, "cluster", name, clusterSchema);
  const hasTls =
    entry["certificate-authority"] || entry["certificate-authority-data"] || entry["insecure-skip-tls-verify"];
  const server = entry.server.includes("://") ? entry.server : `${hasTls ? "https" : "http"}://${entry.server}`;
  if (!URL.canParse(server)) throw new UserError(`The server of the kubeconfig's cluster "${name}" is not a URL.`);
  return { ...entry, server, "certificate-authority": path(entry["certificate-authority"]) };
}

function userOf(configs: Config[], name: string): UserEntry {
  const { entry, path } = lookUp(configs, "user", name, userSchema);
  for (const field of ["tokenFile", "client-certificate", "client-key"] as const) entry[field] = path(entry[field]);
  // A bare name is looked for on PATH.
  const { exec } = entry;
  if (exec && basename(exec.command) !== exec.command) exec.command = path(exec.command) ?? exec.command;
  return entry;
}

export function loadAccess({ kubeconfig, context }: Source): Access {
  const configs = readAll(kubeconfig);
  if (!configs.length && !context) return inCluster();

  const name = context || configs.map((config) => config["current-context"]).find(Boolean);
  if (!name) throw new UserError("The kubeconfig has no current context. Set one, or name the context to use.");
  const names = lookUp(configs, "context", name, contextSchema).entry;
  const cluster = clusterOf(configs, names.cluster ?? "");
  const hasTls = new URL(cluster.server).protocol === "https:";
  const isListed = configs.some(({ users }) => users.some((user) => user?.name === (names.user ?? "")));
  // With no TLS, as through `kubectl proxy`, no credential is sent, so a missing user is no loss.
  const user = isListed || (names.user && hasTls) ? userOf(configs, names.user ?? "") : userSchema.parse({});
  return { cluster, user };
}

/** Whether the credential is a token written into the kubeconfig, which nothing can renew once it expires. */
export function hasStaticToken(source: Source): boolean {
  const { token, tokenFile } = loadAccess(source).user;
  return Boolean(token) && !tokenFile;
}
