/** A cluster of real nodes behind the emulated Compute Engine. One serves the whole process, and each test finds it empty. */
import { join } from "node:path";
import type { V1Node } from "@kubernetes/client-node";
import { loadMachines } from "../../../sdk/clouds/index.js";
import { ignoring, type KubeObject } from "../../../sdk/kubernetes/client.js";
import { issueJoinToken } from "../../../sdk/kubernetes/join.js";
import { pathOf } from "../../../sdk/kubernetes/kinds.js";
import { newToken } from "../../../sdk/sandbox/control-plane/credentials.js";
import { computeRoutes } from "../../../sdk/sandbox/google/compute-routes.js";
import { MachineStore } from "../../../sdk/sandbox/google/machine-store.js";
import { PROJECT } from "../../../sdk/sandbox/google/names.js";
import { Operations } from "../../../sdk/sandbox/google/operations.js";
import { CloudServer } from "../../../sdk/sandbox/google/server.js";
import { HOUR } from "../../../sdk/spec/duration.js";
import { NAMESPACE } from "../../../sdk/spec/names.js";
import { Command } from "../../support/command.js";
import { OWNER, requestFor } from "../../support/machines.js";
import { watchUntil } from "../../support/waiting.js";
import { isReady } from "../../support/workloads.js";
import { startControlPlane } from "./control-plane.js";
import { TOOLCHAIN } from "./install.js";
import { startMachines } from "./machines.js";
import { createNetwork, GATEWAY } from "./network.js";

/** Set by `enter.ts`. */
export const RIG_FOLDER = process.env.NODEPOOLS_RIG;

async function startRig(dir: string) {
  createNetwork();
  const { client, kubeconfig, version } = await startControlPlane(join(dir, "control-plane"));
  const store = new MachineStore({ operation: 50 });
  const diskOf = await startMachines(dir, store, kubeconfig);
  const accessToken = newToken();
  const server = new CloudServer(accessToken);
  server.add(computeRoutes(store, new Map(), new Operations()));
  const cloud = { kind: "gce", project: PROJECT, endpoint: await server.listen(GATEWAY), accessToken } as const;
  const flags = ["--kubeconfig", kubeconfig, "--cache-dir", join(dir, "kubectl")];
  return {
    ...{ dir, client, kubeconfig, version, cloud, store, server, diskOf },
    kubectl: (...args: string[]) => new Command(join(TOOLCHAIN, "bin/kubectl"), [...flags, ...args]).succeeds(),
    machines: async () => store.list().map((it) => store.describe(it)),
    history: async () => [...store.history],
  };
}

export type Rig = Awaited<ReturnType<typeof startRig>>;

async function empty({ client, store }: Rig) {
  await Promise.all(store.list().map((instance) => store.delete(instance)));
  const removeAll = (path: string, query = {}) => client.request("DELETE", path, { query }).catch(ignoring(404));
  for (const namespace of ["default", NAMESPACE]) {
    await removeAll(`/apis/autoscaling/v2/namespaces/${namespace}/horizontalpodautoscalers`);
    for (const resource of [
      "deployments",
      "statefulsets",
      "daemonsets",
      "poddisruptionbudgets",
      "leases",
      "secrets",
    ] as const)
      await removeAll(pathOf(resource, { namespace }));
    await removeAll(pathOf("services", { namespace }), { fieldSelector: "metadata.name!=kubernetes" });
    await removeAll(`/apis/apps/v1/namespaces/${namespace}/replicasets`);
    await removeAll(pathOf("pods", { namespace }), { gracePeriodSeconds: "0" });
  }
  for (const resource of ["nodepools", "nodes"] as const) await removeAll(pathOf(resource));
  await watchUntil(client, pathOf("pods"), {}, (pods: KubeObject[]) => !pods.length);
}

/** Creates a machine of no pool's through the driver, and resolves once its node is ready and has lost its first taint. */
export async function addMachine({ client, cloud, version }: Rig, name: string) {
  const request = { ...requestFor(name), join: await issueJoinToken(client, name, HOUR) };
  await (await loadMachines(cloud, OWNER)).create({ ...request, template: { ...request.template, version } });
  const isSettled = ([node]: V1Node[]) => node && isReady(node) && !node.spec?.taints?.length;
  await watchUntil(client, pathOf("nodes"), { fieldSelector: `metadata.name=${name}` }, isSettled);
}

let shared: Promise<Rig> | undefined;

export async function realRig(): Promise<Rig> {
  if (!RIG_FOLDER) throw new Error("Real nodes run only through tests/real/enter.ts, as in `npm run test:real`");
  const rig = await (shared ??= startRig(RIG_FOLDER));
  await empty(rig);
  return rig;
}
