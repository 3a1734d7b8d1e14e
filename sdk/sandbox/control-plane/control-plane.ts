/** Starts etcd and the Kubernetes control plane, and sets the cluster up for joining as kubeadm would. */
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { KubeClient } from "../../kubernetes/client.js";
import { formatDuration, MINUTE } from "../../spec/duration.js";
import { messageOf } from "../../spec/errors.js";
import { type Layout, writeWhole } from "../directory.js";
import { argumentsFor, type Ports } from "./arguments.js";
import { AUDIT_POLICY } from "./audit.js";
import { type ClusterIdentity, renderKubeconfig, writeCredentials } from "./credentials.js";
import type { Programs } from "./programs.js";
import type { Supervisor } from "./supervisor.js";

/** A start takes seconds on an idle computer, and far longer on one that runs several sandboxes. */
const PATIENCE = 2 * MINUTE;
const RBAC = "rbac.authorization.k8s.io";

export interface ControlPlane {
  identity: ClusterIdentity;
  restartApiServer(): Promise<void>;
}

async function freePorts(): Promise<Ports> {
  // All are held at once, so that they differ.
  const servers = [0, 1, 2].map(() => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const [etcd = 0, etcdPeer = 0, apiServer = 0] = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return { etcd, etcdPeer, apiServer };
}

async function waitFor(what: string, probe: () => Promise<unknown>) {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      return void (await probe());
    } catch (cause) {
      const message = `${what} was not ready after ${formatDuration(PATIENCE)}: ${messageOf(cause)}`;
      if (Date.now() > deadline) throw new Error(message, { cause });
      await delay(100);
    }
  }
}

async function allowJoining(client: KubeClient, identity: ClusterIdentity) {
  async function grant(group: string, name: string, rule: object, namespace?: string) {
    const path = `/apis/${RBAC}/v1/${namespace ? `namespaces/${namespace}/` : "cluster"}`;
    await client.post(`${path}roles`, { metadata: { name }, rules: [{ apiGroups: [""], ...rule }] });
    await client.post(`${path}rolebindings`, {
      metadata: { name },
      roleRef: { apiGroup: RBAC, kind: namespace ? "Role" : "ClusterRole", name },
      subjects: [{ apiGroup: RBAC, kind: "Group", name: group }],
    });
  }
  await client.post("/api/v1/namespaces/kube-public/configmaps", {
    metadata: { name: "cluster-info" },
    data: { kubeconfig: renderKubeconfig(identity) },
  });
  const readClusterInfo = { resources: ["configmaps"], resourceNames: ["cluster-info"], verbs: ["get"] };
  await grant("system:unauthenticated", "sandbox:cluster-info", readClusterInfo, "kube-public");
  // A real kubelet first trades its token for a certificate. Ours registers with the token itself.
  await grant("system:bootstrappers", "sandbox:register-nodes", { resources: ["nodes"], verbs: ["create"] });
}

export async function startControlPlane(
  paths: Layout,
  programs: Programs,
  supervisor: Supervisor,
): Promise<ControlPlane> {
  const ports = await freePorts();
  const args = argumentsFor(paths, ports);
  const start = (name: keyof Programs) => supervisor.start(name, programs[name], args[name]);

  start("etcd");
  const identity = await writeCredentials(paths, `127.0.0.1:${ports.apiServer}`);
  writeWhole(paths.file("audit-policy.json"), JSON.stringify(AUDIT_POLICY));
  const client = new KubeClient({ kubeconfig: paths.kubeconfig("system:control-plane") });
  function startApiServer() {
    start("kube-apiserver");
    // The reply is not JSON, and only its status matters.
    return waitFor("kube-apiserver", () => client.stream("/readyz", {}));
  }

  await startApiServer();
  start("kube-scheduler");
  start("kube-controller-manager");
  // No pod can be created before its service account.
  await waitFor("kube-controller-manager", () => client.get("/api/v1/namespaces/default/serviceaccounts/default"));
  await allowJoining(client, identity);

  let restarting: Promise<void> | undefined;
  const restart = () => supervisor.stop("kube-apiserver").then(startApiServer);
  return { identity, restartApiServer: () => (restarting ??= restart().finally(() => (restarting = undefined))) };
}
