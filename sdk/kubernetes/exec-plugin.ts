/** Runs a credential plugin: https://kubernetes.io/docs/reference/config-api/client-authentication.v1/ */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { addAbortSignal } from "node:stream";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { formatDuration, MINUTE } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import type { ClusterEntry, Exec } from "./kubeconfig-entries.js";

/** Long enough to sign in through a browser that the plugin has opened. */
const TIME_LIMIT = 2 * MINUTE;

const statusSchema = z
  .object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  })
  .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData));

export interface Issued {
  token?: string;
  cert?: string;
  key?: string;
  /** By this machine's clock, which is the one that the plugin's own cache goes by. */
  expiresAt: number;
}

export interface PluginCall {
  cluster: ClusterEntry;
  /** The cluster's certificate authority, as PEM. */
  ca?: string;
  signal: AbortSignal;
  timeLimit?: number;
}

/** The plugin's own output is never part of it, because that may hold the credential. */
export const pluginError = (name: string, fault: string) =>
  new UserError(`The kubeconfig's credential plugin, ${name}, ${fault}`);

export const SEE_KUBECTL = "`kubectl version` shows its message.";

function environmentOf({ apiVersion, provideClusterInfo, env }: Exec, { cluster, ca }: PluginCall) {
  const about = {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"],
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"],
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    config: cluster.extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
  const spec = { interactive: false, cluster: provideClusterInfo ? about : undefined };
  return {
    ...process.env,
    ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
  };
}

async function outputOf(exec: Exec, call: PluginCall): Promise<string> {
  const { command, args, installHint = "" } = exec;
  const { timeLimit = TIME_LIMIT } = call;
  const timeout = AbortSignal.timeout(timeLimit);
  const signal = AbortSignal.any([call.signal, timeout]);
  try {
    const env = environmentOf(exec, call);
    const child = spawn(command, args, { env, stdio: ["ignore", "pipe", "ignore"], signal, killSignal: "SIGKILL" });
    // A process that the plugin has started can keep the pipe open after the plugin has been killed.
    const exit = once(child, "exit") as Promise<[number | null]>;
    const [[code], output] = await Promise.all([exit, text(addAbortSignal(signal, child.stdout))]);
    if (code === 0) return output;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") {
      throw pluginError(command, `is not installed. ${installHint}`.trim());
    }
    if (timeout.aborted) {
      const advice = "If it waits for you to sign in, run `kubectl version` first.";
      throw pluginError(command, `did not finish within ${formatDuration(timeLimit)}. ${advice}`);
    }
  }
  throw pluginError(command, `failed. ${SEE_KUBECTL}`);
}

export async function runPlugin(exec: Exec, call: PluginCall): Promise<Issued> {
  if (exec.interactiveMode === "Always") {
    throw pluginError(exec.command, "needs a terminal, and is given none. Set its interactiveMode to IfAvailable.");
  }
  const output = await outputOf(exec, call);
  try {
    const status = statusSchema.parse((JSON.parse(output) as { status?: unknown }).status);
    return {
      token: status.token || undefined,
      cert: status.clientCertificateData || undefined,
      key: status.clientKeyData || undefined,
      expiresAt: Date.parse(status.expirationTimestamp ?? "") || Infinity,
    };
  } catch {
    throw pluginError(exec.command, `printed no ExecCredential with a token or a certificate. ${SEE_KUBECTL}`);
  }
}
