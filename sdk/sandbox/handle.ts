/** Reaches a sandbox that is already running. */
import { readFileSync } from "node:fs";
import { UserError } from "../spec/errors.js";
import type { Controls, GkeSandboxInputs, Sandbox, SandboxInputs } from "./api.js";
import { readAuditLog } from "./control-plane/audit.js";
import { layout, readCloud, resolveDir } from "./directory.js";
import { CLUSTER, LOCATION } from "./google/names.js";
import { DAEMON, runningPid, stopSandbox } from "./processes.js";

/**
 * The `kubeconfig` and `cloud` of a running sandbox, to spread into a resource's arguments. `kind` chooses the
 * driver. Default: `gce`.
 *
 * @example new NodePool("web", { ...sandbox(), nodeLocations: ["us-central1-a"], ... })
 */
export function sandbox(options?: { dir?: string; kind?: "gce" }): SandboxInputs;
export function sandbox(options: { dir?: string; kind: "gke" }): GkeSandboxInputs;
export function sandbox(options?: { dir?: string; kind?: "gce" | "gke" }): SandboxInputs | GkeSandboxInputs;
export function sandbox(options: { dir?: string; kind?: string } = {}): SandboxInputs | GkeSandboxInputs {
  const { kind = "gce" } = options;
  if (kind !== "gce" && kind !== "gke") throw new UserError(`kind must be "gce" or "gke" (given: "${kind}").`);
  const dir = resolveDir(options.dir);
  const paths = layout(dir);
  const cloud = readCloud(paths);
  if (!cloud || !runningPid(paths, DAEMON)) {
    throw new UserError(
      `No sandbox is running in ${dir}. Start one with \`nodepools sandbox up\`, or set NODEPOOLS_SANDBOX to its folder.`,
    );
  }
  const kubeconfig = readFileSync(paths.kubeconfig("admin"), "utf8");
  if (kind === "gce") return { kubeconfig, cloud };
  return { kubeconfig, cloud: { ...cloud, kind, location: LOCATION, cluster: CLUSTER } };
}

/** A running sandbox, with the means to inspect it and to inject faults. */
export function openSandbox(folder?: string): Sandbox {
  const dir = resolveDir(folder);
  const paths = layout(dir);
  const { kubeconfig, cloud } = sandbox({ dir });

  const remote = <Name extends keyof Controls>(name: Name) =>
    (async (...args: unknown[]) => {
      const response = await fetch(new URL(`/sandbox/${name}`, cloud.endpoint), {
        method: "POST",
        headers: { authorization: `Bearer ${cloud.accessToken}` },
        // An array would turn an undefined argument into null, which has a meaning of its own.
        body: JSON.stringify({ ...args }),
      });
      const reply = (await response.json()) as { result?: unknown; error?: { message: string } };
      if (reply.error) throw new UserError(reply.error.message);
      return reply.result;
    }) as Controls[Name];

  return {
    dir,
    kubeconfig,
    cloud,
    kubeconfigPath: paths.kubeconfig("admin"),
    kubeconfigPathOf: paths.kubeconfig,
    env: { KUBECONFIG: paths.kubeconfig("admin"), NODEPOOLS_SANDBOX: dir },
    requests: (user) => readAuditLog(paths.audit, user),
    down: async () => void (await stopSandbox(paths)),
    machines: remote("machines"),
    history: remote("history"),
    stock: remote("stock"),
    quota: remote("quota"),
    reserve: remote("reserve"),
    instanceTemplate: remote("instanceTemplate"),
    foreignPool: async (...args) =>
      (await import("./foreign-pool.js")).addForeignPool(kubeconfig, remote("foreignPool"), ...args),
    callQuota: remote("callQuota"),
    loseReplies: remote("loseReplies"),
    preempt: remote("preempt"),
    partition: remote("partition"),
    restartApiServer: remote("restartApiServer"),
    timings: remote("timings"),
  };
}
