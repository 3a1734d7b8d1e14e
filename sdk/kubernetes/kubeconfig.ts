/**
 * Finds the cluster and the user that kubectl would. Only the entry readers of @kubernetes/client-node are loaded: its
 * `KubeConfig` brings every generated API with it, which costs 400 ms, and lets the last file win where kubectl lets
 * the first.
 */
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import * as entries from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { UserError } from "../spec/errors.js";

export interface Source {
  /** A kubeconfig's contents or its path. Default: `KUBECONFIG`, `~/.kube/config`, then the pod's service account. */
  kubeconfig?: string;
  /** Default: the kubeconfig's current context. */
  context?: string;
}

export interface Access {
  cluster: entries.Cluster;
  user: entries.User & { tokenFile?: string };
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

interface Config {
  clusters?: unknown;
  contexts?: unknown;
  users?: { user?: { tokenFile?: string } }[];
  "current-context"?: string;
}

function read(text: string, folder: string, label: string) {
  const path = (file: string | undefined) => file && resolve(folder, file);
  try {
    const config: Config = parse(text, { logLevel: "error" }) ?? {};
    return {
      current: config["current-context"],
      contexts: entries.newContexts(config.contexts),
      clusters: entries.newClusters(config.clusters).map((cluster) => ({ ...cluster, caFile: path(cluster.caFile) })),
      users: entries.newUsers(config.users).map((user, index) => ({
        ...user,
        certFile: path(user.certFile),
        keyFile: path(user.keyFile),
        tokenFile: path(config.users?.[index]?.user?.tokenFile),
        exec: user.exec?.command.includes("/") ? { ...user.exec, command: path(user.exec.command) } : user.exec,
      })),
    };
  } catch {
    // A parser's message quotes the text around the fault, and that may be a credential.
    throw new UserError(`${label} is not a valid kubeconfig. \`kubectl config view\` shows what is wrong with it.`);
  }
}

const readFile = (file: string) => read(readFileSync(file, "utf8"), dirname(resolve(file)), file);

function readAll(kubeconfig: string | undefined) {
  if (kubeconfig === undefined) {
    const files = process.env.KUBECONFIG ? process.env.KUBECONFIG.split(delimiter) : [join(homedir(), ".kube/config")];
    return files.filter(existsSync).map(readFile);
  }
  if (/^\s*\{|\n/.test(kubeconfig)) return [read(kubeconfig, ".", "`kubeconfig`")];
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
    cluster: { name: "in-cluster", server, caFile: `${SERVICE_ACCOUNT}/ca.crt`, skipTLSVerify: false },
    user: { name: "service-account", tokenFile },
  };
}

export function loadAccess({ kubeconfig, context }: Source): Access {
  const configs = readAll(kubeconfig);
  if (!configs.length && !context) return inCluster();

  function named<T extends { name: string }>(what: string, all: T[], name: string): T {
    const found = all.find((entry) => entry.name === name);
    if (found) return found;
    const names = all.map((entry) => entry.name).join(", ") || "none";
    throw new UserError(`The kubeconfig has no ${what} "${name}". It has: ${names}.`);
  }

  const name = context || configs.find((config) => config.current)?.current;
  if (!name) throw new UserError("The kubeconfig has no current context. Set one, or name the context to use.");
  const contexts = configs.flatMap((config) => config.contexts);
  const clusters = configs.flatMap((config) => config.clusters);
  const users = configs.flatMap((config) => config.users);
  const { cluster, user } = named("context", contexts, name);
  return { cluster: named("cluster", clusters, cluster), user: user ? named("user", users, user) : { name: "" } };
}

/** Whether the credential is a token written into the kubeconfig, which nothing can renew once it expires. */
export function hasStaticToken(source: Source): boolean {
  const { token, tokenFile } = loadAccess(source).user;
  return Boolean(token) && !tokenFile;
}
