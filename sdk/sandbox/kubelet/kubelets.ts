/** Gives each running machine a kubelet. They share one client, one node watch and one pod watch. */
import type { V1Node } from "@kubernetes/client-node";
import type { KubeClient } from "../../kubernetes/client.js";
import { inform } from "../../kubernetes/informer.js";
import type { ClusterIdentity } from "../control-plane/credentials.js";
import type { Instance } from "../google/instance.js";
import type { MachineStore } from "../google/machine-store.js";
import type { Delays } from "../timings.js";
import { Kubelet, type NodeState } from "./kubelet.js";
import { PodWorkers } from "./pod-workers.js";

/** Undefined unless the machine is running. */
export type KubeletOf = (instance: Instance) => Kubelet | undefined;

export async function startKubelets(
  client: KubeClient,
  identity: ClusterIdentity,
  store: MachineStore,
  delays: Delays,
): Promise<KubeletOf> {
  // Machines in different zones can have one name, and then serve one Node.
  const byName = new Map<string, Kubelet[]>();
  const named = (name: string) => byName.get(name) ?? [];
  const serving = (node: string) => named(node).find(({ inContact }) => inContact);
  const kubeletOf: KubeletOf = (instance) => named(instance.name).find((it) => it.instance === instance);

  const pods = new PodWorkers(client, delays, serving);
  await pods.start();
  const nodes = await inform<V1Node, NodeState>(client, {
    path: "/api/v1/nodes",
    convert: ({ metadata: { name = "", uid = "" } = {}, status }) => {
      const ready = status?.conditions?.some((it) => it.type === "Ready" && it.status === "True") ?? false;
      return { name, uid, ready };
    },
    onChange(node, before) {
      if (node && !(before && node.ready)) void serving(node.name)?.heartbeat();
    },
  });

  store.on("poweredOn", (instance) => {
    const kubelet = new Kubelet(instance, { client, identity, node: nodes.get, onContact: pods.resume.bind(pods) });
    byName.set(instance.name, [...named(instance.name), kubelet]);
    void kubelet.run((instance.startedAt ?? 0) + delays.boot - Date.now());
  });
  store.on("poweredOff", (instance) => {
    kubeletOf(instance)?.powerOff();
    const others = named(instance.name).filter((it) => it.instance !== instance);
    if (others.length > 0) byName.set(instance.name, others);
    else byName.delete(instance.name);
  });
  return kubeletOf;
}
